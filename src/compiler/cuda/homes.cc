// Every thread of a group has its own copy of a local array, unless that is written in a shared
// loop or is long. It then lies in shared memory if there is room, and otherwise on the tape.

#include "compiler/cuda/steps.h"

namespace ferrule::compiler {
namespace {

// A kernel's static shared memory, less what its reductions take.
constexpr int64_t kSharedBytes = (48 << 10) - 2048;
// Past this, fewer blocks fit a processor than fill it.
constexpr int64_t kModestSharedBytes = 32 << 10;

class Placer {
 public:
  Placer(Module& module, Mapping& mapping)
      : module(module), mapping_(mapping), sites_(sites_of(module)) {}

  void run() {
    // Each block that keeps a sum ends in atomics, so there should be no more than a processor
    // holds.
    const bool keeps_sum = any_of(mapping_.kept, is_added_by_others);
    if (!mapping_.kept.empty())
      mapping_.resident = mapping_.registers > 48               ? 512
                          : keeps_sum || mapping_.registers > 8 ? 1024
                                                                : 2048;
    if (mapping_.group > 1) mapping_.block = block_size();
    for (const auto& [buffer, sites] : sites_) {
      if (buffer->space == Space::local && !mapping_.homes.contains(buffer))
        mapping_.homes[buffer] = home_of_local(buffer);
    }
    for (const auto& [buffer, sites] : sites_) {
      if (buffer->space == Space::argument) place_argument(buffer);
      const Home home = mapping_.homes.try_emplace(buffer, Home::thread).first->second;
      for (const Site& site : sites) {
        if (site.node->op != Op::accumulate) continue;
        const Node* loop = shared_loop_of(site);
        const bool contends = loop ? is_atomic(site.node, loop) : is_added_by_others(buffer);
        site.node->number = contends && home != Home::slices && home != Home::thread ? -1 : 0;
      }
    }
  }

 private:
  int64_t bytes(const Buffer* buffer) const {
    const auto size = fixed_size(module, *buffer);
    return size ? (*size * bytes_of(stored_type(buffer)) + 15) / 16 * 16 : INT32_MAX;
  }

  bool is_written_together(Buffer* buffer) const {
    return !buffer->per_step && any_of(sites_.at(buffer), [](const Site& site) {
      return site.node->writes() && shared_loop_of(site);
    });
  }

  int block_size() const {
    if (mapping_.group > 32) return mapping_.group;
    int64_t wanted = 0;
    for (const auto& [each, sites] : sites_) {
      if (each->space == Space::local && !mapping_.homes.contains(each) &&
          is_written_together(each))
        wanted += bytes(each);
    }
    if (wanted == 0 && mapping_.resident == 1024) return 2 * kUsualBlock;
    return wanted * kUsualBlock / mapping_.group <= kModestSharedBytes ? kUsualBlock : 32;
  }

  bool takes_shared_memory(int64_t size, int64_t limit) {
    if (shared_bytes_ + size > limit) return false;
    shared_bytes_ += size;
    return true;
  }

  int64_t groups() const { return mapping_.group > 1 ? mapping_.block / mapping_.group : 1; }

  Home home_of_local(Buffer* buffer) {
    const bool is_shared = is_written_together(buffer);
    const bool may_spill = mapping_.tape >= 0 && !buffer->per_step;
    const int64_t largest = mapping_.is_large ? kLargestOwnIfLarge : kLargestOwn;
    const bool is_long = !buffer->dims.empty() && bytes(buffer) > largest;
    const bool is_fixed = fixed_size(module, *buffer).has_value();
    if (!is_shared && is_fixed && !(may_spill && (is_long || bytes(buffer) > kLargestLocal)))
      return Home::thread;
    if (mapping_.group != 1 && !buffer->per_step &&
        takes_shared_memory(bytes(buffer) * groups(), kSharedBytes)) {
      return Home::block;
    }
    if (may_spill) return Home::workspace;
    throw Refusal("its tiles take all of a block's shared memory");
  }

  void place_argument(Buffer* buffer) {
    Home& home = mapping_.homes.try_emplace(buffer, Home::call).first->second;
    if (!mapping_.is_exact || buffer->parts > 1) return;
    if (buffer->role == Role::scratch) {
      if (mapping_.group == 1) {
        if (bytes(buffer) <= kLargestOwnIfLarge) home = Home::thread;
      } else if (home == Home::call &&
                 takes_shared_memory(bytes(buffer) * groups(), kModestSharedBytes)) {
        home = Home::block;
      }
      if (home != Home::call) buffer->space = Space::local;
    } else if (buffer->role == Role::sum && !buffer->dims.empty() && !buffer->is_exclusive &&
               mapping_.is_common(buffer) && takes_shared_memory(bytes(buffer), kSharedBytes)) {
      mapping_.added_in_block.insert(buffer);
      if (mapping_.resident == 0) mapping_.resident = 2048;
    }
  }

  Module& module;
  Mapping& mapping_;
  const Sites sites_;
  int64_t shared_bytes_ = mapping_.staged_bytes;
};

}  // namespace

void place_arrays(Module& module, Mapping& mapping) { Placer(module, mapping).run(); }

}  // namespace ferrule::compiler
