// The operations on one number in which the compiler's code is written, for any platform.
//
// Integers are unsigned, so that they wrap, and `sign` gives one its sign. lanes.h has the same
// names for vectors.

#pragma once

#include <cstdint>

#include "ferrule/math/generic.h"
#include "ferrule/scalar/formats.h"

namespace ferrule::detail::emitted {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using u128 = unsigned __int128;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using i128 = __int128;

template <class T>
concept Number = !math::Vector<T>;

FERRULE_FORCE_INLINE i8 sign(u8 x) { return static_cast<i8>(x); }
FERRULE_FORCE_INLINE i16 sign(u16 x) { return static_cast<i16>(x); }
FERRULE_FORCE_INLINE i32 sign(u32 x) { return static_cast<i32>(x); }
FERRULE_FORCE_INLINE i64 sign(u64 x) { return static_cast<i64>(x); }
FERRULE_FORCE_INLINE i128 sign(u128 x) { return static_cast<i128>(x); }

FERRULE_FORCE_INLINE bool mask(bool holds) { return holds; }
FERRULE_FORCE_INLINE bool opposite(bool holds) { return !holds; }
FERRULE_FORCE_INLINE bool unlikely(bool holds) { return __builtin_expect(holds, false); }
FERRULE_FORCE_INLINE void assume(bool holds) {
  if (!holds) __builtin_unreachable();
}

template <class T>
FERRULE_FORCE_INLINE T select(bool holds, T yes, T no) {
  return holds ? yes : no;
}
template <class T>
FERRULE_FORCE_INLINE T least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
FERRULE_FORCE_INLINE T most(T a, T b) {
  return a > b ? a : b;
}

template <class To, Number From>
FERRULE_FORCE_INLINE To convert(From x) {
  return static_cast<To>(x);
}

template <class Integer>
inline constexpr Integer kLeast = Integer(Integer(-1) < Integer(1)) << (8 * sizeof(Integer) - 1);
template <class Integer, class Float>
inline constexpr Float kBeyond = 2 * Float(~kLeast<Integer> / 2 + 1);

/// The bits of the `To` that is nearest to the whole part of a float, and zero for NaN.
template <class To, class Word, Number From>
FERRULE_FORCE_INLINE Word saturated(From x) {
  constexpr From kEnd = kBeyond<To, From>;
  return x < kEnd ? To(math::at_least(x, kLeast<To>)) : x >= kEnd ? ~kLeast<To> : 0;
}

template <class To, class From>
FERRULE_FORCE_INLINE To static_value(From x) {
  return static_cast<To>(static_cast<Compute<From>>(x));
}

template <i64 Divisor>
FERRULE_FORCE_INLINE u64 exact_div(u64 x) {
  if constexpr ((Divisor & (Divisor - 1)) == 0) x &= -Divisor;  // So that it shifts.
  return sign(x) / Divisor;
}

template <Number T>
FERRULE_FORCE_INLINE T popcount(T x) {
  return __builtin_popcountll(x);
}
template <Number T>
FERRULE_FORCE_INLINE T trailing_zeros(T x) {
  return popcount<T>(~x & (x - 1));
}
template <Number T>
FERRULE_FORCE_INLINE T leading_zeros(T x) {
#if defined(__NVCC__) && defined(__CUDA_ARCH__)
  return __clzll(x) - (64 - 8 * sizeof x);
#else
  return (x == 0 ? 64 : __builtin_clzll(x)) - (64 - 8 * sizeof x);
#endif
}

template <class Format>
FERRULE_FORCE_INLINE u16 pack(float x) {
  return Format::round(x);
}
template <class Format>
FERRULE_FORCE_INLINE u16 pack(double x) {
  return Format::round(round_to_odd(x));
}
template <class Format>
FERRULE_FORCE_INLINE float unpack(u16 bits) {
  return Format::widen(bits);
}

template <class T>
FERRULE_FORCE_INLINE T mul_add(T a, T b, T c) {
#if defined(FERRULE_OWN_MATH) || defined(__NVCC__)
  return math::fma(a, b, c);
#else
  return a * b + c;
#endif
}

/// Code that is built both with and without the guards of products hides these. Whole gangs get
/// their own code only in the one that usually runs.
inline constexpr bool kGuards = true, kIsHot = true;

template <bool Guards, class T>
FERRULE_FORCE_INLINE T scale(T a, T b) {
  if constexpr (!Guards) return a * b;
  return ((a != 0) & (b != 0)) ? a * b : T{};
}

template <bool Guards, class T>
FERRULE_FORCE_INLINE T scale_add(T a, T b, T c) {
  if constexpr (!Guards) return mul_add(a, b, c);
  return ((a != 0) & (b != 0)) ? mul_add(a, b, c) : c;
}

template <Number T>
FERRULE_FORCE_INLINE u32 exponent(T x) {
  int found = 0;
  libm::frexp(x, &found);
  return found;
}

struct Plus {
  template <class T>
  FERRULE_FORCE_INLINE static T combine(T a, T b) {
    return a + b;
  }
};

template <bool Larger>
struct Extreme {
  static constexpr bool kIsLarger = Larger;

  template <class T>
  FERRULE_FORCE_INLINE static T combine(T a, T b) {
    if constexpr (std::is_floating_point_v<math::Lane<T>>) {
      return Larger ? math::max(a, b) : math::min(a, b);
    } else {
      constexpr auto kSign = math::Lane<T>(math::Lane<T>(1) << (8 * sizeof(math::Lane<T>) - 1));
      const T x = a ^ kSign, y = b ^ kSign;  // These order as the signed values do.
      return (Larger ? most(x, y) : least(x, y)) ^ kSign;
    }
  }
};
using Least = Extreme<false>;
using Most = Extreme<true>;

/// One more step of a sum of `weight` over the steps at which `term` is extreme.
template <class Order, class W, class T>
FERRULE_FORCE_INLINE W tie(W sum, W weight, T extreme, T term) {
  const auto wins = Order::kIsLarger ? term > extreme : term < extreme;
  const auto for_weights = [&](auto test) -> decltype(sum < weight) {
    if constexpr (Number<T>) {
      return test;
    } else {
      return FERRULE_ON_VECTORS(test, __builtin_convertvector(test, decltype(sum < weight)));
    }
  };
  return for_weights(wins) ? weight : for_weights(term == extreme) ? sum + weight : sum;
}

namespace maths {

using namespace math;

template <class T, class N>
FERRULE_FORCE_INLINE T powi(T x, N n) {
  if constexpr (Number<N>) {
    return math::pow(x, sign(n));
  } else {
    return each_lane([](auto base, auto power) { return math::pow(base, sign(power)); }, x, n);
  }
}

template <class T, class N>
FERRULE_FORCE_INLINE T ldexp(T x, N n) {
  return each_lane([](auto value, u32 power) { return libm::ldexp(value, sign(power)); }, x, n);
}

/// The derivative of order `n + 1` of `lgamma`, by its recurrence and then its asymptotic series.
FERRULE_HOST_DEVICE inline double polygamma_of(double x, int n) {
  constexpr double kPi = 3.141592653589793;
  double factorial = 1, sum = 0, reflection = 0;
  const bool reflects = x < 0;
  if (reflects) {
    // Each derivative of a cotangent is a polynomial in it.
    const double c = 1 / libm::tan(kPi * (x - libm::rint(x))), s = 1 + c * c;
    const double slope = n == 0 ? c : n == 1 ? -s : n == 2 ? 2 * c * s : -2 * s * (1 + 3 * c * c);
    reflection = small_pow(kPi, n + 1) * slope;
    x = 1 - x;
  }
  for (int k = 2; k <= n; ++k) factorial *= k;
  for (; x < 20; x += 1) sum += factorial * small_pow(x, -n - 1);
  sum += factorial * small_pow(x, -n - 1) / 2;
  sum += n == 0 ? -libm::log(x) : factorial / n * small_pow(x, -n);
  const double bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};
  double term = factorial * (n + 1) / 2 * small_pow(x, -n - 2);
  for (int k = 1; k <= 6; ++k) {
    sum += bernoulli[k - 1] * term;
    term *= (2 * k + n) * (2 * k + n + 1.0) / ((2 * k + 1) * (2 * k + 2) * x * x);
  }
  return reflects ? -sum - reflection : n % 2 ? sum : -sum;
}

template <class T, class N>
FERRULE_FORCE_INLINE T polygamma(T x, N n) {
  return each_lane([](Lane<T> at, u32 order) { return Lane<T>(polygamma_of(at, sign(order))); }, x,
                   n);
}

}  // namespace maths
}  // namespace ferrule::detail::emitted
