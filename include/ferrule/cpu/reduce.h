// Reductions that vectorise without -ffast-math: the order of the terms is spelled out.

#pragma once

#include <cstdint>

#include "ferrule/config.h"

namespace ferrule::detail::cpu {

// Several vectors' worth, so that one addition need not wait for the last. It is the same on every
// CPU, and so is the order of a sum.
inline constexpr int kReductionLanes = 32;

/// Combines `Count` values as a tree, until the first `Left` remain. Both are powers of two.
template <class Reduction, int Count, int Left = 1, class Value>
FERRULE_FORCE_INLINE Value fold(Value* values) {
  if constexpr (Count == Left) {
    return values[0];
  } else {
    // Left rolled, this becomes vector code; unrolled first, it often does not.
#pragma GCC unroll 1
    for (int i = 0; i < Count / 2; ++i) {
      values[i] = Reduction::combine(values[i], values[i + Count / 2]);
    }
    return fold<Reduction, Count / 2, Left>(values);
  }
}

/// Combines `f(0)` to `f(count - 1)`, calling `f` once for each: in wide blocks, then in narrow
/// ones, then one by one, so that a short row is vectorised too and pays for no idle lanes.
template <class Reduction, class F>
FERRULE_FORCE_INLINE auto reduce(std::int64_t count, F& f) {
  using Value = typename Reduction::Value;
  constexpr int kWide = kReductionLanes, kNarrow = 8;
  Value total = Reduction::identity();
  std::int64_t done = 0;
  if (count >= kNarrow) {
    // Through pointers, as GCC vectorises no loop in which it checks an array's index.
    Value narrow_lanes[kNarrow], *const narrow = narrow_lanes;
    for (Value& lane : narrow_lanes) lane = Reduction::identity();
    if (count >= kWide) {
      Value wide_lanes[kWide], *const wide = wide_lanes;
      for (Value& lane : wide_lanes) lane = Reduction::identity();
      for (; done <= count - kWide; done += kWide) {
        for (int i = 0; i < kWide; ++i) wide[i] = Reduction::combine(wide[i], Value(f(done + i)));
      }
      fold<Reduction, kWide, kNarrow>(wide);
#pragma GCC unroll 1
      for (int i = 0; i < kNarrow; ++i) narrow[i] = wide[i];
    }
    for (; done <= count - kNarrow; done += kNarrow) {
#pragma GCC unroll 1
      for (int i = 0; i < kNarrow; ++i) {
        narrow[i] = Reduction::combine(narrow[i], Value(f(done + i)));
      }
    }
    total = fold<Reduction, kNarrow>(narrow);
  }
  for (; done < count; ++done) total = Reduction::combine(total, Value(f(done)));
  return total;
}

}  // namespace ferrule::detail::cpu
