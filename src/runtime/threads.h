// Sharing work with the threads of XLA's CPU pool.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>

#include "xla/frame.h"

namespace ferrule::runtime {

using Clock = std::chrono::steady_clock;

inline constexpr Clock::duration kWorthSharing = std::chrono::microseconds(40);

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0); }

/// Takes the next range of [0, count): large ones first, then ever smaller ones, so that the
/// threads end together even if the cost of invocations varies.
inline bool claim(std::atomic<std::int64_t>& next, std::int64_t count, std::int64_t threads,
                  std::int64_t& begin, std::int64_t& end) {
  const std::int64_t largest = divide_up(count, 8 * threads),
                     smallest = divide_up(count, 128 * threads);
  begin = next.load(std::memory_order_relaxed);
  do {
    if (begin >= count) return false;
    const std::int64_t share = std::clamp((count - begin) / (4 * threads), smallest, largest);
    end = begin + std::min(share, count - begin);
  } while (!next.compare_exchange_weak(begin, end, std::memory_order_relaxed));
  return true;
}

// The last piece of work usually ends sooner than a sleeping thread wakes.
inline constexpr auto kSpinBeforeSleeping = std::chrono::microseconds(200);

/// Shared with the helpers, which may start long after the call has returned.
class Job {
 public:
  Job(void (*work)(void*) noexcept, void* context, Clock::time_point start)
      : work_(work), context_(context), start_(start) {}

  void help() {
    while (Clock::now() < start_ && !(state_.load(std::memory_order_relaxed) & kClosed)) {
      std::this_thread::yield();
    }
    int state = state_.load(std::memory_order_relaxed);
    do {
      if (state & kClosed) return;
    } while (!state_.compare_exchange_weak(state, state + kHelper, std::memory_order_acquire));
    work_(context_);
    if (state_.fetch_sub(kHelper, std::memory_order_release) == kClosed + kHelper) {
      state_.notify_one();
    }
  }

  /// Admits no more helpers, and waits for those at work.
  void close() {
    int state = state_.fetch_or(kClosed, std::memory_order_acquire) | kClosed;
    if (state == kClosed) return;
    const auto patience = Clock::now() + kSpinBeforeSleeping;
    while ((state = state_.load(std::memory_order_acquire)) != kClosed) {
      if (Clock::now() > patience) state_.wait(state, std::memory_order_relaxed);
    }
  }

 private:
  static constexpr int kClosed = 1, kHelper = 2;

  void (*work_)(void*) noexcept;
  void* context_;
  Clock::time_point start_;
  std::atomic<int> state_ = 0;
};

inline bool schedule(const XLA_FFI_CallFrame& frame, const std::shared_ptr<Job>& job) {
  using Handle = std::shared_ptr<Job>;
  auto* const handle = new (std::nothrow) Handle(job);
  if (!handle) return false;
  const auto help = [](void* data) {
    (*std::unique_ptr<Handle>(static_cast<Handle*>(data)))->help();
  };
  if (xla::attempt(frame.api, frame.api->XLA_FFI_ThreadPool_Schedule, frame.ctx, +help, handle))
    return true;
  delete handle;
  return false;
}

/// At least 1, also where the call has no pool.
inline std::int64_t pool_size(const XLA_FFI_CallFrame& frame) {
  std::int64_t threads = 1;
  xla::attempt(frame.api, frame.api->XLA_FFI_ThreadPool_NumThreads, frame.ctx, &threads);
  return std::max<std::int64_t>(threads, 1);
}

/// Runs `work()` on this thread, and on up to `helpers` pool threads that start while it is
/// still running here, but no sooner than `delay` from now. Returns when all have returned.
///
/// `work` claims pieces from a shared counter until none is left, so it is right however many
/// threads come. Waiting for a thread that has not started would deadlock a busy pool.
template <class Work>
void share_work(const XLA_FFI_CallFrame& frame, std::int64_t helpers, Clock::duration delay,
                Work work) {
  const auto run = [](void* context) noexcept { (*static_cast<Work*>(context))(); };
  if (helpers <= 0) return run(&work);
  const auto job = std::make_shared<Job>(run, &work, Clock::now() + delay);
  while (helpers-- > 0 && schedule(frame, job)) {
  }
  run(&work);
  job->close();
}

}  // namespace ferrule::runtime
