// Reductions that vectorise without -ffast-math: the order of the terms is spelled out.

#ifndef FERRULE_CPU_REDUCE_H_
#define FERRULE_CPU_REDUCE_H_

#include <cstdint>

#include "ferrule/config.h"

namespace ferrule::detail::cpu {

// Several vectors' worth, so that one addition need not wait for the last. It is the same on every
// CPU, and so is the order of a sum.
inline constexpr int kReductionLanes = 32;

/// Combines `Count` values, a power of two, as a tree. Overwrites them.
template <class Reduction, int Count, class Value>
FERRULE_FORCE_INLINE Value fold(Value* values) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    // Left rolled, this becomes vector code; unrolled first, it often does not.
#pragma GCC unroll 1
    for (int i = 0; i < Count / 2; ++i) {
      values[i] = Reduction::combine(values[i], values[i + Count / 2]);
    }
    return fold<Reduction, Count / 2>(values);
  }
}

/// Combines `f(0)` to `f(count - 1)`, calling `f` once for each.
template <class Reduction, class F>
FERRULE_FORCE_INLINE auto reduce(std::int64_t count, F& f) {
  using Value = typename Reduction::Value;
  constexpr int kLanes = kReductionLanes;
  if (count <= 4) {
    Value total = Reduction::identity();
    for (std::int64_t i = 0; i < count; ++i) total = Reduction::combine(total, Value(f(i)));
    return total;
  }
  Value lanes[kLanes];
  for (Value& lane : lanes) lane = Reduction::identity();
  const std::int64_t whole = count - count % kLanes;
  for (std::int64_t first = 0; first < whole; first += kLanes) {
    for (int i = 0; i < kLanes; ++i) lanes[i] = Reduction::combine(lanes[i], Value(f(first + i)));
  }
#pragma GCC unroll 1
  for (std::int64_t i = 0; i < count - whole; ++i) {
    lanes[i] = Reduction::combine(lanes[i], Value(f(whole + i)));
  }
  return fold<Reduction, kLanes>(lanes);
}

}  // namespace ferrule::detail::cpu

#endif  // FERRULE_CPU_REDUCE_H_
