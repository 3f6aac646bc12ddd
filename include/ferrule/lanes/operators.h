// C++'s operators on lanes. Each asks the compiler what type the scalar expression has.
//
// None of them can trap, whatever an idle lane holds, so none takes a mask.

#ifndef FERRULE_LANES_OPERATORS_H_
#define FERRULE_LANES_OPERATORS_H_

#include <limits>

#include "ferrule/lanes/value.h"

namespace ferrule::detail::lanes {

template <class A, class B>
concept Operands = (Varying<A> || Varying<B>)&&Real<Scalar<A>>&& Real<Scalar<B>>;

template <class A>
concept RealLanes = Varying<A> && Real<Scalar<A>>;

/// The result of the usual arithmetic conversions.
template <class A, class B>
using Common = decltype(Scalar<A>() + Scalar<B>());

/// Whether `A`, as a `T`, is a ramp that adding a `B` only moves.
template <class A, class B, class T>
concept Slides = kIsRamp<A> && !Varying<B> && Counter<T> && sizeof(T) == sizeof(A);

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE auto operator+(const A& a, const B& b) {
  using T = Common<A, B>;
  if constexpr (Slides<A, B, T>) {
    return Ramp<T>{static_cast<T>(static_cast<uint64_t>(a.first) + static_cast<uint64_t>(b))};
  } else if constexpr (Slides<B, A, T>) {
    return b + a;
  } else {
    return Lanes<T>{spread<T>(a).held + spread<T>(b).held};
  }
}

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE auto operator-(const A& a, const B& b) {
  using T = Common<A, B>;
  if constexpr (Slides<A, B, T>) {
    return Ramp<T>{static_cast<T>(static_cast<uint64_t>(a.first) - static_cast<uint64_t>(b))};
  } else {
    if constexpr (std::is_same_v<A, Clamped<T>> && std::is_same_v<B, Clamped<T>>) {
      // The width of a window, away from the borders.
      if (__builtin_expect(a.is_ramp() && b.is_ramp(), true)) {
        return spread<T>(static_cast<uint64_t>(a.first) - static_cast<uint64_t>(b.first));
      }
    }
    return Lanes<T>{spread<T>(a).held - spread<T>(b).held};
  }
}

#define FERRULE_OPERATOR(op)                                                              \
  template <class A, class B>                                                             \
  requires Operands<A, B> FERRULE_FORCE_INLINE auto operator op(const A& a, const B& b) { \
    using T = Common<A, B>;                                                               \
    return Lanes<T>{spread<T>(a).held op spread<T>(b).held};                              \
  }
FERRULE_OPERATOR(*)
FERRULE_OPERATOR(&)
FERRULE_OPERATOR(|)
FERRULE_OPERATOR(^)
#undef FERRULE_OPERATOR

#define FERRULE_SHIFT(op)                                                                 \
  template <class A, class B>                                                             \
  requires Operands<A, B> FERRULE_FORCE_INLINE auto operator op(const A& a, const B& b) { \
    using T = decltype(+Scalar<A>());                                                     \
    return Lanes<T>{spread<T>(a).held op shift_count<T>(b)};                              \
  }

template <class T, class B>
FERRULE_FORCE_INLINE auto shift_count(const B& b) {
  constexpr int kLargest = 8 * sizeof(T) - 1;
  if constexpr (Varying<B>) {
    return (spread<T>(b) & kLargest).held;
  } else {
    return static_cast<int>(b) & kLargest;
  }
}
FERRULE_SHIFT(<<)
FERRULE_SHIFT(>>)
#undef FERRULE_SHIFT

/// Leaves out the two divisions that trap.
template <class T>
FERRULE_FORCE_INLINE T quotient_of(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1)) return static_cast<T>(0 - static_cast<uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

template <class T>
[[gnu::noinline, gnu::const]] Lanes<T> divide_large(Lanes<T> a, Lanes<T> b) {
  // A short quotient, as of modular products, is within one of what doubles give.
  Lanes<double> rough{convert<double>(a).held / convert<double>(b).held};
  Truths small = ((a.held.high | b.held.high) >> 30).equal({});
  if (all({small & rough.held.below(Pack<double>::of(INT32_MAX))})) {
    Lanes<int64_t> quotient = convert<int64_t>(convert<int32_t>(rough)), by = convert<int64_t>(b);
    Lanes<int64_t> rest = convert<int64_t>(a) - quotient * by;
    return convert<T>(quotient + (rest >> 63) - ((by - 1 - rest) >> 63));
  }
  Spilled<T> x(a), y(b);
  return generate<T>([&](int lane) { return quotient_of(x[lane], y[lane]); });
}

/// A `double` holds the quotient of 32-bit integers closely enough to truncate it.
template <class T>
FERRULE_FORCE_INLINE Lanes<T> divide_integers(const Lanes<T>& a, const Lanes<T>& b) {
  if constexpr (Long<T>) {
    // The one quotient of short integers that is not short has the most negative dividend.
    if (!(a.held.is_short() && (!std::is_signed_v<T> || (-a.held).is_short()) &&
          b.held.is_short())) {
      return divide_large(a, b);
    }
    return convert<T>(divide_integers(convert<int32_t>(a), convert<int32_t>(b)));
  } else {
    return convert<T>(Lanes<double>{convert<double>(a).held / convert<double>(b).held});
  }
}

/// The compiler turns division by a constant into multiplication.
template <class T>
FERRULE_FORCE_INLINE Lanes<T> divide_by_constant(const Lanes<T>& a, T b) {
  if constexpr (!Long<T>) {
    return {a.held / lanes_of(b).held};
  } else if ((b & (b - 1)) == 0) {
    Lanes<T> rounded = std::is_signed_v<T> ? a + (a >> 63 & (b - 1)) : a;
    return rounded >> __builtin_ctzll(b);
  } else {
    if (b <= INT32_MAX && a.held.is_short()) {
      return convert<T>(divide_by_constant(convert<int32_t>(a), static_cast<int32_t>(b)));
    }
    Spilled<T> x(a);
    return generate<T>([&](int lane) { return x[lane] / b; });
  }
}

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE auto operator/(const A& a, const B& b) {
  using T = Common<A, B>;
  if constexpr (!Integer<T>) {
    return Lanes<T>{spread<T>(a).held / spread<T>(b).held};
  } else {
    if constexpr (!Varying<B>) {
      const T divisor = b;
      if (__builtin_constant_p(divisor) && divisor > 0) {
        return divide_by_constant(spread<T>(a), divisor);
      }
    }
    return divide_integers(spread<T>(a), spread<T>(b));
  }
}

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE auto operator%(const A& a, const B& b) {
  using T = Common<A, B>;
  Lanes<T> x = spread<T>(a);
  if constexpr (!Varying<B>) {
    const T divisor = b;
    if (__builtin_constant_p(divisor) && divisor > 0 && (divisor & (divisor - 1)) == 0) {
      if constexpr (std::is_unsigned_v<T>) return x & (divisor - 1);
      Lanes<T> bias = x >> (8 * sizeof(T) - 1) & (divisor - 1);
      return ((x + bias) & (divisor - 1)) - bias;
    }
  }
  return x - x / b * b;
}

/// A periodic coordinate.
template <class T, class B>
requires Operands<Ramp<T>, B> && Slides<Ramp<T>, B, Common<T, B>> FERRULE_FORCE_INLINE auto
operator%(const Ramp<T>& a, const B& b) {
  const Common<T, B> period = b;
  Wrapped<Common<T, B>> wrapped{a.first, period, -1};
  if (a.first >= 0 && a.first <= std::numeric_limits<T>::max() - kGang && period > kGang) {
    wrapped.first = a.first < period            ? a.first
                    : a.first - period < period ? a.first - period
                                                : a.first % period;
  }
  return wrapped;
}

#define FERRULE_UNARY(op)                             \
  template <RealLanes A>                              \
  FERRULE_FORCE_INLINE auto operator op(const A& a) { \
    using T = decltype(op Scalar<A>());               \
    return Lanes<T>{op spread<T>(a).held};            \
  }
FERRULE_UNARY(-)
FERRULE_UNARY(~)
#undef FERRULE_UNARY

template <Varying A>
FERRULE_FORCE_INLINE auto operator+(const A& a) {
  return to<decltype(+Scalar<A>())>(a);
}

template <Varying A>
FERRULE_FORCE_INLINE Mask operator!(const A& a) {
  return {~spread<bool>(a).held};
}

/// Whether `a` is a 64-bit ramp and `b` a bound for it, which one scalar subtraction compares.
template <class A, class B>
concept Bounds = Slides<A, B, Common<A, B>> && Long<Scalar<A>>;

/// The number of lanes in which `a` is below `b`, or with `OrEqual`, at most `b`.
template <bool OrEqual, class T>
FERRULE_FORCE_INLINE int64_t lanes_below(const Ramp<T>& a, T b) {
  const uint64_t ahead = static_cast<uint64_t>(b) - static_cast<uint64_t>(a.first);
  return b < a.first ? 0 : ahead < kGang ? static_cast<int64_t>(ahead) + OrEqual : kGang;
}

/// Whether `a < b`, or with `OrEqual`, `a <= b`, in every lane, as far as one scalar test can tell.
template <bool OrEqual, class A, class B>
FERRULE_FORCE_INLINE bool surely_below(const A& a, const B& b) {
  if constexpr (kIsRamp<A> && std::is_integral_v<B>) {
    // A short ramp that would wrap fails the test.
    constexpr int64_t kTop = std::numeric_limits<Scalar<A>>::max() - 1;
    const auto bound = static_cast<int64_t>(b);
    return Counter<Common<A, B>> && a.first < start_limit((bound < kTop ? bound : kTop) + OrEqual);
  } else if constexpr (kIsRamp<B> && std::is_integral_v<A>) {
    const auto bound = static_cast<int64_t>(a);
    return Counter<Common<A, B>> && (OrEqual ? bound <= b.first : bound < b.first) &&
           (Long<Scalar<B>> || b.first <= INT32_MAX - kGang);
  } else {
    return false;
  }
}

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE Mask operator==(const A& a, const B& b) {
  if constexpr (Bounds<A, B> || Bounds<B, A>) {
    return {(a <= b).held & (b <= a).held};
  } else {
    return {spread<Common<A, B>>(a).held.equal(spread<Common<A, B>>(b).held)};
  }
}

#define FERRULE_COMPARISON(op, test, or_equal)                                            \
  template <class A, class B>                                                             \
  requires Operands<A, B> FERRULE_FORCE_INLINE Mask operator op(const A& a, const B& b) { \
    using T = Common<A, B>;                                                               \
    if constexpr (Bounds<A, B>) {                                                         \
      return first_lanes(lanes_below<or_equal, Scalar<A>>(a, b));                         \
    } else if constexpr (Bounds<B, A>) {                                                  \
      return lanes_from(lanes_below<!(or_equal), Scalar<B>>(b, a));                       \
    } else {                                                                              \
      return {spread<T>(a).held.test(spread<T>(b).held)};                                 \
    }                                                                                     \
  }
FERRULE_COMPARISON(<, below, false)
FERRULE_COMPARISON(<=, at_most, true)
#undef FERRULE_COMPARISON

template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE Mask operator!=(const A& a, const B& b) {
  return !lanes::operator==(a, b);
}
template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE Mask operator>(const A& a, const B& b) {
  return b < a;
}
template <class A, class B>
requires Operands<A, B> FERRULE_FORCE_INLINE Mask operator>=(const A& a, const B& b) {
  return b <= a;
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_OPERATORS_H_
