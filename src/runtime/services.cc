// What an op's code asks of the runtime. ferrule/abi.h documents each service.

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <new>

#include "runtime/call.h"
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "runtime/rescue.h"
#include "runtime/states.h"
#include "runtime/threads.h"

namespace ferrule::runtime {
namespace {

using Picoseconds = std::chrono::duration<double, std::pico>;

// A thread keeps an area between calls, as faulting its pages in again can cost as much as the
// work.
constexpr int64_t kLargestKeptArea = 128 << 20, kHugePage = 2 << 20;

constexpr int kMaxHeldAcrossMembers = 8;

Call& call_of(const FerruleCall* call) { return *static_cast<Call*>(call->runtime); }

int64_t thread_count(const FerruleCall* call) noexcept { return pool_size(call_of(call).frame); }

void parallel_for(const FerruleCall* call, int64_t count, int (*body)(void*, int64_t, int64_t),
                  void* context, int64_t* cost) noexcept {
  std::atomic<int64_t> next = 0, joined = 0;
  const auto left = [&] { return count - next.load(std::memory_order_relaxed); };
  const auto run = [&](int64_t begin, int64_t end) {
    if (!body(context, begin, end)) next.store(count, std::memory_order_relaxed);
  };
  const auto run_alone = [&](int64_t end) {
    const int64_t begin = count - left();
    next.store(end, std::memory_order_relaxed);
    if (begin < end) run(begin, end);
  };
  // A constructor holds the lock that a helper would need to make a state of its own.
  const int64_t threads = count < 2 || constructors_running > 0 ? 1 : thread_count(call);
  if (threads == 1) return run_alone(count);

  const auto start = Clock::now();
  const Picoseconds expected(static_cast<double>(__atomic_load_n(cost, __ATOMIC_RELAXED)) *
                             static_cast<double>(count));
  // Waking a thread costs more than a short loop. A sample shows whether it is still short.
  if (expected.count() > 0 && expected < kWorthSharing) {
    run_alone(divide_up(count, 16));
    if (left() > 0 && Clock::now() - start < kWorthSharing / 4) run_alone(count);
  }
  if (left() > 0) {
    const auto work = [&] {
      ++joined;
      for (int64_t begin = 0, end = 0; claim(next, count, threads, begin, end);) run(begin, end);
    };
    try {
      share_work(call_of(call).frame, std::min(threads, left()) - 1, {}, work);
    } catch (const std::bad_alloc&) {
      work();
    }
  }
  const int64_t workers = std::max<int64_t>(joined, 1);
  const Picoseconds each = Picoseconds(Clock::now() - start) * workers / count;
  __atomic_store_n(cost, 1 + static_cast<int64_t>(each.count()), __ATOMIC_RELAXED);
}

bool is_in_an_array(const Call& call, const FerruleCall& run, std::size_t i, std::uint64_t word) {
  const ArrayPlan& array = call.plan.arrays[i];
  const AddressRange buffer{call.buffer(i), array.bytes};
  if (buffer.holds(reinterpret_cast<std::uintptr_t>(run.data[i]))) return buffer.holds(word);
  // The runtime's own memory: a Scratch, a widened Sum, or a copy of an argument.
  const int64_t last = std::max<int64_t>(run.batch[0] - 1, 0) * run.strides[i * run.batch_rank];
  return AddressRange{run.data[i], (last + array.member_size) * array.width}.holds(word);
}

/// Whether `word` points into the arrays or the stack of `call`, whose code was given `run`. A
/// later call may find other contents at the same address.
///
/// Words have no types, so a pointer is found also inside a class, or as an integer.
bool is_transient(const Call& call, const FerruleCall& run, std::uint64_t word) {
  // This rules out nearly every length, hash and float, at little cost.
  if (word >> 16 == 0 || word >> 57 != 0) return false;
  for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
    if (is_in_an_array(call, run, i, word)) return true;
  }
  // A parameter with no dims lies on the caller's stack, to which a helper thread may refer.
  if (call.stack.holds(word) || this_threads_stack().holds(word)) return true;
  return AddressRange{run.workspace, run.workspace_bytes}.holds(word) ||
         AddressRange{run.statics, run.statics_bytes}.holds(word);
}

void* take_state(const FerruleCall* from, const std::uint64_t* key, int64_t key_words,
                 void (*make)(void*, FerruleState*), void* context) noexcept {
  Call& call = call_of(from);
  const std::span words(key, static_cast<std::size_t>(key_words));
  const bool transient =
      std::ranges::any_of(words, [&](auto word) { return is_transient(call, *from, word); });
  try {
    return call.code.states->take(
        call.states, {call.device, words, transient, make, context, call.code.library});
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

/// A batch whose members all want other states must not pin them all.
void end_member(const FerruleCall* from) noexcept {
  Call& call = call_of(from);
  int count = 0;
  for (const StateEntry* entry = call.states.held; entry; entry = entry->next_held) {
    if (entry->is_transient || ++count > kMaxHeldAcrossMembers)
      return call.code.states->release(call.states, call.stream);
  }
}

void* grow_area(int number, int64_t bytes, int64_t kept) noexcept {
  struct Area {
    std::unique_ptr<void, void (*)(void*)> start{nullptr, std::free};
    int64_t bytes = 0;
  };
  thread_local Area areas[FERRULE_AREAS];
  Area& area = areas[number];
  if (bytes == 0 && area.bytes > kLargestKeptArea) area = Area();
  if (bytes <= area.bytes) return area.start.get();
  const int64_t page = bytes < 2 * kHugePage ? kCacheLine : kHugePage;
  bytes = divide_up(whole_lines(bytes), page) * page;
  void* const larger = std::aligned_alloc(page, bytes);
  if (!larger) return nullptr;
  // Small pages take many times longer to fault in than a tape takes to write.
  if (page == kHugePage) madvise(larger, bytes, MADV_HUGEPAGE);
  if (kept > 0) std::memcpy(larger, area.start.get(), kept);
  area.start.reset(larger);
  area.bytes = bytes;
  return larger;
}

}  // namespace

const FerruleServices kServices = {thread_count,    parallel_for, take_state,           end_member,
                                   collect_failure, grow_area,    rescue_of_this_thread};

}  // namespace ferrule::runtime
