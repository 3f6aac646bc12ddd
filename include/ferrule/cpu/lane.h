// Which part of a function's work this thread is doing. That decides where it adds to a Sum.

#pragma once

#include <utility>

#include "ferrule/abi.h"

namespace ferrule::detail::cpu {

inline constexpr int kMaxParts = 64;

struct Lane {
  const FerruleCall* call;  // Null on a thread that the user's code started.
  int part;                 // Zero outside `parallel_for`.
  bool in_loop;
};

inline thread_local Lane this_lane{};

/// Without `IsNeeded` it does nothing, as each use of a `thread_local` costs a call.
template <bool IsNeeded = true>
class LaneScope {
 public:
  explicit LaneScope(const Lane& lane) : outer_(IsNeeded ? std::exchange(this_lane, lane) : lane) {}
  LaneScope(const LaneScope&) = delete;
  LaneScope& operator=(const LaneScope&) = delete;
  ~LaneScope() {
    if (IsNeeded) this_lane = outer_;
  }

 private:
  Lane outer_;
};

}  // namespace ferrule::detail::cpu
