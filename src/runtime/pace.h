// Whether a call is worth waking other threads for.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "runtime/threads.h"

namespace ferrule::runtime {

// Shapes do not tell what an invocation costs, so each call site remembers how long its work took.
// That decides only who runs the pieces of a call, never what they compute. Concurrent calls may
// lose each other's updates, which is harmless.
class Pace {
 public:
  struct Advice {
    bool share;
    bool measure;
    Clock::duration delay;  // How long helpers leave the work to the caller.
  };

  Advice advise() {
    const Clock::duration last(last_.load(kRelaxed)), before(before_.load(kRelaxed));
    // Nothing is known of a first call: helpers stand by, and join if it turns out to be long.
    if (last == kUnknown) return {true, true, kFirstDelay};
    // The shorter of two, as one call may have been held up by cold caches or another process.
    if (std::min(last, before) >= kWorthSharing) {
      return {true, true,
              before == kUnknown && last < kFirstDelay ? kFirstDelay : Clock::duration()};
    }
    const std::uint32_t calls = calls_.load(kRelaxed) + 1;
    calls_.store(calls, kRelaxed);
    return {false, last >= kWorthMeasuring || calls % kSampleEvery == 0, {}};
  }

  /// `busy` is the time of all threads together.
  void record(Clock::duration busy) {
    before_.store(last_.load(kRelaxed), kRelaxed);
    last_.store(busy.count(), kRelaxed);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr Clock::duration kUnknown = Clock::duration::max();
  static constexpr Clock::duration kFirstDelay = std::chrono::milliseconds(1);
  // Below this, reading the clock would be a large part of the call.
  static constexpr Clock::duration kWorthMeasuring = std::chrono::microseconds(1);
  static constexpr std::uint32_t kSampleEvery = 16;

  std::atomic<Clock::rep> last_ = kUnknown.count(), before_ = kUnknown.count();
  std::atomic<std::uint32_t> calls_ = 0;
};

}  // namespace ferrule::runtime
