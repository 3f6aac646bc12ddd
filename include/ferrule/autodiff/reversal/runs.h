// Cuts a loop into runs in which its indices go up by one and its tests of them do not change, so
// that the reverse of a stencil vectorises whatever it does at the borders.

#ifndef FERRULE_AUTODIFF_REVERSAL_RUNS_H_
#define FERRULE_AUTODIFF_REVERSAL_RUNS_H_

#include <cstdint>

#include "ferrule/autodiff/reversal/loops.h"

namespace ferrule::detail::ad::reversal {

inline constexpr int kLongestRun = 512;

// The kernel divides by no zero, but a division may be moved out of the branch that sees to it.
FERRULE_FORCE_INLINE auto quotient(auto a, auto b) { return b == 0 ? 0 : a / b; }
FERRULE_FORCE_INLINE auto modulo(auto a, auto b) { return b == 0 ? 0 : a % b; }

/// How two integers compare. Their signs tell where an unsigned one has wrapped round.
FERRULE_FORCE_INLINE int side(std::int64_t a, std::int64_t b) {
  return (a >= b) + (a > b) + 4 * (a < 0) + 8 * (b < 0);
}

template <int Count>
struct Kinks {
  bool operator==(const Kinks&) const = default;
  std::int64_t values[Count];
};

FERRULE_FORCE_INLINE auto kinks(auto... values) {
  return Kinks<sizeof...(values)>{{static_cast<std::int64_t>(values)...}};
}

/// Kinks that are the same at two counts are the same between them.
template <class I, class Find>
[[gnu::noinline]] I end_of_run(Range<I> counts, Find find) {
  const auto first = find(counts.begin);
  I good = counts.begin, bad = counts.end;
  // Most runs reach the end, or stop just short of it, or are a border.
  for (int guess = 0; bad - good > 1; ++guess) {
    const I i = guess == 1 ? good + 1 : guess < 3 ? bad - 1 : good + (bad - good) / 2;
    (find(i) == first ? good : bad) = i;
  }
  return bad;
}

template <class I, class Find, class Body>
FERRULE_FORCE_INLINE void in_runs(Range<I> counts, Find find, Body body) {
  in_pieces<kLongestRun>(counts, [&](Range<I> piece) {
    while (piece.begin < piece.end) {
      const I end = end_of_run(piece, find);
      body(Range<I>{std::exchange(piece.begin, end), end});
    }
  });
}

/// A condition that is the same throughout a run. GCC vectorises no choice by a scalar `bool`.
class Test {
 public:
  FERRULE_FORCE_INLINE explicit Test(bool holds) : limit_(holds * kLongestRun) {}
  FERRULE_FORCE_INLINE bool operator()(std::int64_t i) const {
    return static_cast<int>(i) < limit_;
  }

 private:
  int limit_;
};

/// The elements of an array that a run visits. Outside the array, where a branch keeps the kernel
/// from using them, they are zeros.
template <class T, bool HasGradient>
struct Stretch {
  using F = Plain<T>;
  using Terms = Items<F, kLongestRun>;
  static constexpr Terms kZeros = {};

  FERRULE_FORCE_INLINE T value(std::int64_t i) const { return values[i]; }
  FERRULE_FORCE_INLINE static T no_adjoint() { return adjoint<T>(); }

  FERRULE_FORCE_INLINE void add(const Terms& terms, std::int64_t count) const {
    if (!HasGradient || !gradient) return;
    for (std::int64_t i = 0; i < count; ++i) gradient[i] += terms[i];
  }

  const F* values = kZeros;
  F* gradient = nullptr;
};

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_RUNS_H_
