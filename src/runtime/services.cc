#include "runtime/services.h"

#include <atomic>
#include <cstring>
#include <new>

#include "runtime/addresses.h"
#include "runtime/call.h"
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "runtime/rescue.h"
#include "runtime/states.h"
#include "runtime/threads.h"

namespace ferrule::runtime {
namespace {

using std::int64_t;
using Picoseconds = std::chrono::duration<double, std::pico>;

constexpr auto kWorthSharing = std::chrono::microseconds(40);
// A thread keeps an area between calls, as faulting its pages in again can cost as much as the
// work.
constexpr int64_t kLargestKeptArea = 32 << 20;

Call& call_of(const FerruleCall* call) { return *static_cast<Call*>(call->runtime); }

int64_t thread_count(const FerruleCall* call) noexcept { return pool_size(call_of(call).frame); }

/// One `parallel_for`. Any number of threads may work on it.
class Loop {
 public:
  Loop(int64_t count, int (*body)(void*, int64_t, int64_t), void* context)
      : count_(count), body_(body), context_(context) {}

  /// Runs up to `end`, while no other thread has joined.
  void run_alone(int64_t end) {
    const int64_t begin = next_.load(std::memory_order_relaxed);
    next_.store(end, std::memory_order_relaxed);
    if (begin < end) run(begin, end);
  }

  void run_shared(int64_t threads) {
    for (int64_t begin = 0, end = 0; claim(next_, count_, threads, begin, end);) run(begin, end);
  }

  int64_t left() const { return count_ - next_.load(std::memory_order_relaxed); }

 private:
  void run(int64_t begin, int64_t end) {
    if (!body_(context_, begin, end)) next_.store(count_, std::memory_order_relaxed);
  }

  int64_t count_;
  int (*body_)(void*, int64_t, int64_t);
  void* context_;
  std::atomic<int64_t> next_ = 0;
};

void parallel_for(const FerruleCall* call, int64_t count, int (*body)(void*, int64_t, int64_t),
                  void* context, int64_t* cost) noexcept {
  Loop loop(count, body, context);
  // A constructor holds the lock that a helper would need to make a state of its own.
  const int64_t threads = count < 2 || is_constructing_state() ? 1 : thread_count(call);
  if (threads == 1) return loop.run_alone(count);

  const auto start = Clock::now();
  const Picoseconds expected(static_cast<double>(__atomic_load_n(cost, __ATOMIC_RELAXED)) *
                             static_cast<double>(count));
  // Waking a thread costs more than a short loop. A sample shows whether it is still short.
  if (expected.count() > 0 && expected < kWorthSharing) {
    loop.run_alone(divide_up(count, 16));
    if (loop.left() > 0 && Clock::now() - start < kWorthSharing / 4) loop.run_alone(count);
  }
  int64_t workers = 1;
  if (loop.left() > 0) {
    std::atomic<int64_t> joined = 0;
    const auto work = [&] {
      ++joined;
      loop.run_shared(threads);
    };
    try {
      share_work(call_of(call).frame, std::min(threads, loop.left()) - 1, {}, work);
    } catch (const std::bad_alloc&) {
      work();
    }
    workers = joined;
  }
  const Picoseconds each = Picoseconds(Clock::now() - start) * workers / count;
  __atomic_store_n(cost, 1 + static_cast<int64_t>(each.count()), __ATOMIC_RELAXED);
}

void* take_state(const FerruleCall* from, const std::uint64_t* key, int64_t key_words,
                 void (*make)(void*, FerruleState*), void* context) noexcept {
  Call& call = call_of(from);
  const std::span words(key, static_cast<std::size_t>(key_words));
  try {
    return call.states.take({call.device, words, has_transient_address(call, *from, words)},
                            call.stream, make, context);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void end_member(const FerruleCall* call) noexcept { call_of(call).states.end_member(); }

void* grow_area(int number, int64_t bytes, int64_t kept) noexcept {
  struct Area {
    std::unique_ptr<void, void (*)(void*)> start{nullptr, std::free};
    int64_t bytes = 0;
  };
  thread_local Area areas[FERRULE_AREAS];
  Area& area = areas[number];
  if (bytes == 0 && area.bytes > kLargestKeptArea) area = Area();
  if (bytes <= area.bytes) return area.start.get();
  void* const larger = std::aligned_alloc(kCacheLine, whole_lines(bytes));
  if (!larger) return nullptr;
  if (kept > 0) std::memcpy(larger, area.start.get(), kept);
  area.start.reset(larger);
  area.bytes = bytes;
  return larger;
}

}  // namespace

const FerruleServices kServices = {thread_count,    parallel_for, take_state,           end_member,
                                   collect_failure, grow_area,    rescue_of_this_thread};

}  // namespace ferrule::runtime
