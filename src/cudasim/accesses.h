// Judges each access to memory while observing: by whom, to what, and on which stream.

#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>

#include "cudasim/fiber.h"
#include "cudasim/grid.h"
#include "cudasim/memory.h"
#include "cudasim/races.h"
#include "cudasim/tracer.h"

namespace ferrule::cudasim {

struct Watched {
  /// The pages of libraries' own data, which holds device code's constants and static variables.
  std::set<const void*> images;
  /// What kernels have allocated, as disjoint ranges: the start of each, by its end.
  std::map<const char*, const char*> heap;
  /// What this call has reported, by kind, code and region. A backtrace is too slow to repeat.
  std::set<std::tuple<const char*, const void*, const Region*>> reported;
  /// The code that has accessed the end of each device variable. These have no gaps around them,
  /// but code that goes on from there has overrun.
  std::set<std::pair<const void*, const Region*>> at_ends;
  /// A read of unwritten shared memory. It is a fault only if the value is used.
  std::optional<Finding> shared_read;
};

inline Watched& watched = *new Watched;

inline std::string actor() {
  if (self.in_kernel) return describe_running();
  return races ? records[races->work.id].description : "host code";
}

inline Finding finding(const char* kind, const Region& region, const Access& access,
                       const char* remark) {
  return {kind, actor() + access.verb() + region.describe(access.address, access.bytes) + remark,
          caller(self.in_kernel ? running.site : Site{}), &region};
}

inline void flag(const char* kind, const Region& region, const Access& access,
                 const char* remark = "") {
  const void* code = access.code ? access.code : &records[races->work.id];
  if (watched.reported.emplace(kind, code, &region).second) {
    report(finding(kind, region, access, remark));
  }
}

/// A kernel's access to memory that the device does not know.
inline void check_unknown(const Access& access) {
  // Some of the words of the kernel's parameters are pointers.
  const std::span words(static_cast<const void**>(fiber::parameter_space()),
                        running.kernel->parameter_bytes / sizeof(void*));
  const bool was_passed = std::ranges::find(words, access.address) != words.end();
  const auto block = watched.heap.upper_bound(access.address);
  if (block != watched.heap.end() && block->second <= access.address) return;
  const auto address = reinterpret_cast<std::uintptr_t>(access.address);
  const std::uintptr_t size = sysconf(_SC_PAGESIZE);
  void* page = reinterpret_cast<void*>(address / size * size);
  if (Dl_info in; !was_passed && (watched.images.contains(page) || dladdr(access.address, &in))) {
    watched.images.insert(page);
    return;
  }
  const bool is_mapped = msync(page, 1, MS_ASYNC) == 0;
  const auto [kind, what] = is_mapped ? std::pair{"host-access", "host memory that is not pinned"}
                            : address < kSlack
                                ? std::pair{"crash", "through a null pointer"}
                                : std::pair{"out-of-bounds", "an address that is in no allocation"};
  fault(cudaErrorIllegalAddress, {kind, actor() + access.verb() + what, caller(running.site)});
}

/// Reports an access that is stale or out of bounds, and makes it harmless or ends the kernel.
inline bool is_stray(Region& region, const Access& access) {
  if (!region.dead && region.holds(access.address, access.bytes)) return false;
  const char* kind = region.dead ? "stale-pointer" : "out-of-bounds";
  const std::ptrdiff_t start = region.offset(access.address) + static_cast<std::ptrdiff_t>(kSlack);
  const bool harmless =
      region.gap && start >= 0 && start + access.bytes <= region.capacity + 2 * kSlack;
  if (!harmless && self.in_kernel)
    fault(cudaErrorIllegalAddress, finding(kind, region, access, ""));
  flag(kind, region, access);
  make_readable(region);
  return true;
}

/// The compiler leaves a few writes uninstrumented, so the bytes have the last word.
inline bool is_untouched(const Region& region, const Access& access) {
  const std::size_t offset = region.offset(access.address);
  if (region.original)
    return std::memcmp(access.address, region.original + offset, access.bytes) == 0;
  const auto* poison = reinterpret_cast<const char*>(&kPoison);
  for (std::size_t i = 0; i < access.bytes; ++i) {
    if (access.address[i] != poison[(offset + i) % 2]) return false;
  }
  return true;
}

inline void check_unwritten(const Region& region, const Access& access) {
  // Copying a workspace whole, padding and all, is harmless.
  if (!access.code && region.space != Space::kResult) return;
  const bool may_be_unused = region.space == Space::kShared && !access.writes;
  if ((may_be_unused && watched.shared_read) || !is_untouched(region, access)) return;
  if (may_be_unused) {
    watched.shared_read =
        finding("output-read", region, access,
                ", which its block has not written, and the value reaches a result");
  } else {
    flag("output-read", region, access, ", which nothing has written");
  }
}

/// Notes the running work's first use of `region`.
inline void check_stream(Region& region) {
  const Work& work = races->work;
  if (region.users.size() <= work.epoch.lane) region.users.resize(work.epoch.lane + 1);
  if (std::exchange(region.users[work.epoch.lane], work.id) == work.id) return;
  if (work.clock.covers(region.born)) return;
  const Record& record = records[work.id];
  report({"wrong-stream",
          record.description + " uses " + region.name + " without waiting for " +
              (region.is_xlas() ? "XLA's stream" : "the stream that allocates it"),
          record.place, &region});
}

/// An access by queued work, within a live region.
inline void check_work(Region& region, const Access& access) {
  if (region.space != Space::kShared) check_stream(region);
  if (region.space == Space::kOperand) {
    if (access.writes) flag("input-modified", region, access);
    // It is reported, so the comparison at the call's end has nothing to add.
    region.initialised &= !access.writes;
    return;
  }
  const bool written = races->record(region, access);
  if (access.reads && !written && !region.initialised) check_unwritten(region, access);
}

inline void check_kernel(const Access& access) {
  if (fiber::owns(access.address) || !races || !races->kernel) return;
  Region* region = find_region(access.address);
  if (tracer && region) {
    if (region->space == Space::kShared) return;
    Tracer::Use use = access.writes ? Tracer::Use::kStore : Tracer::Use::kLoad;
    if (access.mode >= Access::Mode::kAtomic) use = Tracer::Use::kAtomic;
    return tracer->access(progress.thread, access.code, access.address, access.bytes, use);
  }
  if (!region) {
    region = watched.at_ends.empty() ? nullptr : find_region(access.address - 1);
    if (!region || !watched.at_ends.contains({access.code, region})) return check_unknown(access);
  } else if (region->space == Space::kVariable &&
             !region->holds(access.address, access.bytes + 1)) {
    watched.at_ends.emplace(access.code, region);
  }
  if (!is_stray(*region, access)) check_work(*region, access);
}

inline void check_host(const Access& access) {
  const Lock lock(device().mutex);
  Region* region = find_region(access.address);
  if (!region || is_stray(*region, access)) return;
  if (!region->host_may_touch()) {
    flag("host-access", *region, access, ", which is device memory");
    region->initialised =
        region->space != Space::kOperand || (region->initialised && !access.writes);
  } else if (self.in_host_function) {
    check_work(*region, access);
  } else if (access.mode == Access::Mode::kPlain) {
    const std::uint32_t work = pending_work(*region, access);
    if (!work || !watched.reported.emplace("host-access", access.code, region).second) return;
    Finding early = finding("host-access", *region, access, " without waiting for ");
    early.seen += records[work].description;
    early.other = records[work].place;
    report(early);
  }
}

inline bool holds_poison(const Region& region) {
  for (std::size_t offset = 0; offset + 4 <= region.bytes; offset += 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, region.data + offset, 4);
    const bool is_poison = (word & 0x7fffffff) == kPoison * 0x10001U;
    if (is_poison && std::memcmp(&word, region.original + offset, 4) != 0) return true;
  }
  return false;
}

/// While it lives, accesses belong to `work`.
struct Watch {
  explicit Watch(Work queued, const Kernel* kernel = nullptr) : work(std::move(queued)) {
    if (!work.id) return;
    races = new Races(work, kernel && kernel->instrumented ? kernel : nullptr);
    if (kernel && !kernel->instrumented) {
      report({"unchecked", kernel->name + std::string(" was built without instrumentation"),
              records[work.id].place});
    }
  }
  Watch(const Watch&) = delete;
  ~Watch() { delete std::exchange(races, nullptr); }

  const Work work;
};

/// An access by instrumented code, on the host or in a kernel, which is about to happen.
inline void check_access(const Access& access) {
  if (access.bytes == 0) return;
  if (self.in_kernel) {
    check_kernel(access);
  } else if (self.call) {
    check_host(access);
  }
}

/// An access by a copy or fill, within `region`.
inline void check_transfer(Region& region, const char* address, std::size_t bytes, bool writes) {
  if (tracer) return tracer->transfer(bytes);
  if (races) check_work(region, {address, bytes, !writes, writes});
}

/// Reports the work on `region` that `clock` does not cover.
inline void check_finished(const Region& region, const Clock& clock, const char* why) {
  for (const std::uint32_t user : region.users) {
    const Record& record = records[user];
    if (clock.covers(record.epoch)) continue;
    report({"wrong-stream", record.description + " uses " + region.name + ", and " + why,
            record.place, &region});
  }
}

/// The checks that wait for a call's end.
inline void check_call(const Call& call, const Clock& end) {
  std::optional<Finding> shared_read = std::exchange(watched.shared_read, std::nullopt);
  watched.reported.clear();
  for (const Region* region : call.regions) {
    check_finished(*region, end, "XLA's stream does not wait for it");
    if (!region->original) continue;
    if (region->space == Space::kResult) {
      if (shared_read && holds_poison(*region)) {
        shared_read->region = region;
        report(*shared_read);
      }
    } else if (region->initialised && region->bytes &&
               std::memcmp(region->data, region->original, region->bytes) != 0) {
      report({"input-modified", region->name + " is changed by the call", {}, region});
    }
  }
}

/// A kernel has allocated this memory.
inline void note_device_heap(void* address, std::size_t bytes) {
  if (!observing || !self.in_kernel || !address) return;
  const char* start = static_cast<char*>(address);
  watched.heap.erase(watched.heap.upper_bound(start), watched.heap.upper_bound(start + bytes));
  watched.heap.emplace(start + bytes, start);
}

}  // namespace ferrule::cudasim
