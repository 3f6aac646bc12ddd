// What a Team's calls compute, on any platform.

#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/math.h"
#include "ferrule/scalar.h"

namespace ferrule::detail {

/// The type in which the values of `f(i)` are combined.
template <class F>
using Term = Compute<std::remove_cvref_t<std::invoke_result_t<F&, std::int64_t>>>;

template <class T>
struct Add {
  /// Narrow integers and bool are summed as `int`, as in C++'s own arithmetic.
  using Value = std::conditional_t<std::is_integral_v<T> && sizeof(T) < sizeof(int), int, T>;
  FERRULE_FORCE_INLINE static Value identity() { return Value{}; }
  FERRULE_FORCE_INLINE static Value combine(const Value& a, const Value& b) { return a + b; }
};

/// The largest term, or else the smallest.
template <bool Largest, class T>
struct Extreme {
  using Value = T;
  using Limits = std::numeric_limits<T>;
  static_assert(Limits::is_specialized, "a Team's max and min take real numbers");
  static constexpr T kLowest = Limits::has_infinity ? T(-Limits::infinity()) : Limits::lowest();
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kIdentity = Largest ? kLowest : kHighest;
  FERRULE_FORCE_INLINE static T identity() { return kIdentity; }
  FERRULE_FORCE_INLINE static T combine(T a, T b) { return Largest ? max(a, b) : min(a, b); }
};

/// What a `Sum` does with its terms.
template <bool Raises, class T>
using Combining = std::conditional_t<Raises, Extreme<true, T>, Add<T>>;

/// The calls of a platform's `Team` that follow from its `for_each` and `reduce<Reduction>`.
template <class Team>
class TeamCalls {
 public:
  /// Calls `f()` on one thread of the team.
  template <class F>
  FERRULE_FORCE_INLINE void once(F&& f) const {
    team().for_each(1, [&](std::int64_t) { f(); });
  }

  /// The sum of `f(i)` over [0, count).
  template <class F>
  FERRULE_FORCE_INLINE auto sum(std::int64_t count, F&& f) const {
    return team().template reduce<Add<Term<F>>>(count, f);
  }

  /// The largest `f(i)`: NaN if any is, and the type's lowest value or -inf if there is none.
  template <class F>
  FERRULE_FORCE_INLINE auto max(std::int64_t count, F&& f) const {
    return team().template reduce<Extreme<true, Term<F>>>(count, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE auto min(std::int64_t count, F&& f) const {
    return team().template reduce<Extreme<false, Term<F>>>(count, f);
  }

 private:
  FERRULE_FORCE_INLINE const Team& team() const { return static_cast<const Team&>(*this); }
};

}  // namespace ferrule::detail
