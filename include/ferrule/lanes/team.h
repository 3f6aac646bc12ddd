// A Team's loops by lanes, for lambdas that the compiler cannot vectorise.
//
// `f` is the twin of a lambda. The code around the loops runs for one invocation, in one lane.
// With FERRULE_TEAMS_OF_ONE, which is for short rows, each lane has an invocation instead.

#ifndef FERRULE_LANES_TEAM_H_
#define FERRULE_LANES_TEAM_H_

#include "ferrule/cpu/reduce.h"
#include "ferrule/lanes/functions.h"
#include "ferrule/reductions.h"

namespace ferrule::detail::lanes::team {

#if defined(FERRULE_TEAMS_OF_ONE)
template <class F>
FERRULE_FORCE_INLINE void for_each(const Mask& on, int64_t count, F f) {
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; ++i) f(on, 0, int64_t{i});
}

template <template <class> class Reduction, class F, class Combine>
FERRULE_FORCE_INLINE auto reduce(const Mask& on, int64_t count, F f, Combine combine) {
  using Chosen = Reduction<Compute<Scalar<decltype(f(on, 0, count))>>>;
  using T = typename Chosen::Value;
  Lanes<T> total = spread<T>(Chosen::identity());
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; ++i) set(total, combine(total, spread<T>(f(on, 0, int64_t{i}))));
  return total;
}
#else
FERRULE_FORCE_INLINE Mask lanes_before(int64_t left) {
  return first_lanes(left < kGang ? static_cast<int>(left) : kGang);
}

template <class F>
FERRULE_FORCE_INLINE void for_each(const Mask&, int64_t count, F f) {
  for (int64_t first = 0; first < count; first += kGang) {
    f(lanes_before(count - first), 0, Ramp<int64_t>{first});
  }
}

/// The terms fall into the same partial results as in the plain loop, on any machine.
template <template <class> class Reduction, class F, class Combine>
FERRULE_FORCE_INLINE auto reduce(const Mask&, int64_t count, F f, Combine combine) {
  using Chosen = Reduction<Compute<Scalar<decltype(f(Mask{}, 0, Ramp<int64_t>{}))>>>;
  using T = typename Chosen::Value;
  constexpr int kParts = cpu::kReductionLanes / kGang;
  Lanes<T> parts[kParts];
  for (Lanes<T>& part : parts) part = spread<T>(Chosen::identity());
  for (int64_t first = 0; first < count; first += kGang) {
    Mask on = lanes_before(count - first);
    Lanes<T>& part = parts[first / kGang % kParts];
    set(on, part, combine(part, spread<T>(f(on, 0, Ramp<int64_t>{first}))));
  }
  T values[cpu::kReductionLanes];
  for (int part = 0; part < kParts; ++part) {
    Spilled<T> spilled(parts[part]);
    for (int lane = 0; lane < kGang; ++lane) values[part * kGang + lane] = spilled[lane];
  }
  return cpu::fold<Chosen, cpu::kReductionLanes>(values);
}
#endif

template <class F>
FERRULE_FORCE_INLINE auto sum(const Mask& on, int64_t count, F f) {
  return reduce<Add>(on, count, f,
                     [](const auto& a, const auto& b) FERRULE_INLINED { return a + b; });
}

template <class F>
FERRULE_FORCE_INLINE auto max(const Mask& on, int64_t count, F f) {
  return reduce<Largest>(on, count, f, FERRULE_LANES_MATH(ferrule::max, max));
}

template <class F>
FERRULE_FORCE_INLINE auto min(const Mask& on, int64_t count, F f) {
  return reduce<Smallest>(on, count, f, FERRULE_LANES_MATH(ferrule::min, min));
}

}  // namespace ferrule::detail::lanes::team

#endif  // FERRULE_LANES_TEAM_H_
