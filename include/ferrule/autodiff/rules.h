// The derivative of each maths function, in terms of its arguments and its result `y`.
//
// `V` is a float, or a class whose maths is found by argument-dependent lookup, so each rule serves
// every order. Where a derivative jumps, these choose as `jax.numpy` does.

#ifndef FERRULE_AUTODIFF_RULES_H_
#define FERRULE_AUTODIFF_RULES_H_

#include "ferrule/autodiff/active.h"
#include "ferrule/math.h"

namespace ferrule::detail::rules {

using ad::plain;
using ad::product;

inline constexpr double kPi = 3.141592653589793, kLog2 = 0.6931471805599453,
                        kLog10 = 2.302585092994046, kTwoOverRootPi = 1.1283791670955126;

template <class V>
FERRULE_FORCE_INLINE V constant(double value) {
  return static_cast<ad::Plain<V>>(value);
}

template <class V>
FERRULE_INLINE V digamma(V x) {
  V sum = 0;
  if (x < 0) {
    sum = -constant<V>(kPi) / tan(constant<V>(kPi) * (x - rint(plain(x))));
    x = 1 - x;
  }
  for (; x < 16; x += 1) sum -= 1 / x;
  const V z = 1 / (x * x);
  const V series = z * (1 - z * (1 - z * (10 - z * (constant<V>(10.5) - z * 210 / 11)) / 21) / 10);
  return sum + log(x) - 1 / (2 * x) - series / 12;
}

// clang-format off
#define FERRULE_EACH_UNARY_RULE(X)                    \
  X(sin, cos(x))                                      \
  X(cos, -sin(x))                                     \
  X(tan, 1 + y * y)                                   \
  X(asin, rsqrt((1 - x) * (1 + x)))                   \
  X(acos, -rsqrt((1 - x) * (1 + x)))                  \
  X(atan, 1 / (1 + x * x))                            \
  X(sinh, cosh(x))                                    \
  X(cosh, sinh(x))                                    \
  X(tanh, (1 - y) * (1 + y))                          \
  X(asinh, 1 / hypot(x, 1))                           \
  X(acosh, rsqrt(x - 1) * rsqrt(x + 1))               \
  X(atanh, 1 / ((1 - x) * (1 + x)))                   \
  X(exp, y)                                           \
  X(exp2, y * constant<V>(kLog2))                     \
  X(exp10, y * constant<V>(kLog10))                   \
  X(expm1, exp(x))                                    \
  X(log, 1 / x)                                       \
  X(log2, constant<V>(1 / kLog2) / x)                 \
  X(log10, constant<V>(1 / kLog10) / x)               \
  X(log1p, 1 / (1 + x))                               \
  X(sqrt, constant<V>(0.5) / y)                       \
  X(rsqrt, constant<V>(-0.5) * y * y * y)             \
  X(cbrt, 1 / (3 * y * y))                            \
  X(erf, constant<V>(kTwoOverRootPi) * exp(-x * x))   \
  X(erfc, constant<V>(-kTwoOverRootPi) * exp(-x * x)) \
  X(lgamma, digamma(x))                               \
  X(tgamma, y * digamma(x))                           \
  X(fabs, either(x < 0, V(-1), V(1)))                 \
  X(abs, either(x < 0, V(-1), V(1)))

#define FERRULE_EACH_BINARY_RULE(X)                                                      \
  X(atan2, b / hypot(a, b) / hypot(a, b), -a / hypot(a, b) / hypot(a, b))                \
  X(hypot, either(y == 0, V(0.5), a / y), either(y == 0, V(0.5), b / y))                 \
  X(fmod, V(1), V(-rint(plain((a - y) / b))))                                            \
  X(remainder, V(1), V(-rint(plain((a - y) / b))))                                       \
  X(fdim, V(a > b ? 1 : 0), V(a > b ? -1 : 0))                                           \
  X(copysign, V(signbit(a) == signbit(b) ? 1 : -1), V(0))                                \
  X(nextafter, V(1), V(0))                                                               \
  X(min, share<V>(a < b) + share<V>(a == b) / 2, share<V>(b < a) + share<V>(a == b) / 2) \
  X(max, share<V>(a > b) + share<V>(a == b) / 2, share<V>(b > a) + share<V>(a == b) / 2) \
  X(fmin, share<V>((a < b) | (b != b)), 1 - share<V>((a < b) | (b != b)))                \
  X(fmax, share<V>((a > b) | (b != b)), 1 - share<V>((a > b) | (b != b)))

/// The functions that are constant between their jumps, and those that give no float.
#define FERRULE_EACH_STEP(X) X(floor) X(ceil) X(trunc) X(round) X(rint) X(nearbyint) X(logb)
#define FERRULE_EACH_DISCRETE(X) \
  X(isnan) X(isinf) X(isfinite) X(signbit) X(lround) X(llround) X(lrint) X(llrint)

template <class V>
FERRULE_FORCE_INLINE V either(bool condition, const V& yes, const V& no) {
  const V first = yes, second = no;  // Values rather than addresses, which would not vectorise.
  return condition ? first : second;
}

template <class V>
FERRULE_FORCE_INLINE V share(const auto& wins) {
  return either(wins, V(1), V(0));
}

#define FERRULE_UNARY(name, by_x)                                                     \
  struct name##_rule {                                                                \
    template <class V>                                                                \
    FERRULE_FORCE_INLINE static V value(const V& x) { return name(x); }               \
    template <class V>                                                                \
    FERRULE_FORCE_INLINE static V slope([[maybe_unused]] const V& x,                  \
                                        [[maybe_unused]] const V& y) { return by_x; } \
  };
#define FERRULE_SLOPE(name, formula)                                                             \
    template <class V>                                                                           \
    FERRULE_FORCE_INLINE static V name([[maybe_unused]] const V& a, [[maybe_unused]] const V& b, \
                                       [[maybe_unused]] const V& y) { return formula; }
#define FERRULE_BINARY(name, by_a, by_b)                                               \
  struct name##_rule {                                                                 \
    template <class V>                                                                 \
    FERRULE_FORCE_INLINE static V value(const V& a, const V& b) { return name(a, b); } \
    FERRULE_SLOPE(first, by_a)                                                         \
    FERRULE_SLOPE(second, by_b)                                                        \
  };
FERRULE_EACH_UNARY_RULE(FERRULE_UNARY)
FERRULE_EACH_BINARY_RULE(FERRULE_BINARY)
FERRULE_BINARY(pow, product(b, pow(a, b - 1)), product(y, log(either(a == 0, V(1), a))))
#undef FERRULE_UNARY
#undef FERRULE_SLOPE
#undef FERRULE_BINARY
// clang-format on

/// With the exponent left in its own type, a small constant one still multiplies.
template <class V, class B>
FERRULE_FORCE_INLINE V fixed_power(const V& a, B b) {
  if constexpr (std::is_integral_v<B> || !Real<ad::Plain<V>>) {
    return pow(a, b);
  } else {
    return pow(a, static_cast<ad::Plain<V>>(b));
  }
}

template <class V>
FERRULE_FORCE_INLINE V fused(const V& a, const V& b, const V& c) {
  return fma(a, b, c);
}

template <class V>
FERRULE_FORCE_INLINE V scaled(const V& a, int exponent) {
  return ldexp(a, exponent);
}

}  // namespace ferrule::detail::rules

#endif  // FERRULE_AUTODIFF_RULES_H_
