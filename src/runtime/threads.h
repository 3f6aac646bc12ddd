// Sharing work with the threads of XLA's CPU pool.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "xla/ffi/api/c_api.h"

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

/// At least 1, also where the call has no pool.
std::int64_t pool_size(const XLA_FFI_CallFrame& frame);

/// Runs `work(context)` on this thread, and on up to `helpers` pool threads that start while it is
/// still running here, but no sooner than `delay` from now. Returns when all have returned.
///
/// `work` claims pieces from a shared counter until none is left, so it is right however many
/// threads come. Waiting for a thread that has not started would deadlock a busy pool.
void share_work(const XLA_FFI_CallFrame& frame, std::int64_t helpers, Clock::duration delay,
                void (*work)(void*) noexcept, void* context);

template <class Work>
void share_work(const XLA_FFI_CallFrame& frame, std::int64_t helpers, Clock::duration delay,
                Work work) {
  share_work(
      frame, helpers, delay, [](void* context) noexcept { (*static_cast<Work*>(context))(); },
      &work);
}

}  // namespace ferrule::runtime
