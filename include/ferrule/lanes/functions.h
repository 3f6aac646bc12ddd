// The maths functions on lanes.
//
// `R` is the type of the user's own call on scalars. It says in which type to compute, whichever of
// Ferrule's, C's and the standard library's overloads that call would have reached.

#ifndef FERRULE_LANES_FUNCTIONS_H_
#define FERRULE_LANES_FUNCTIONS_H_

#include "ferrule/lanes/records.h"
#include "ferrule/math.h"

namespace ferrule::detail::lanes::functions {

#define FERRULE_ON_REGISTERS(name)                                                \
  template <class R, class A, class... Rest>                                      \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a, const Rest&... rest) {           \
    const auto f = [](auto... x) FERRULE_INLINED { return math::name(x...); };    \
    return {spread<Compute<R>>(a).held.map(f, spread<Compute<R>>(rest).held...)}; \
  }
FERRULE_EACH_UNARY(FERRULE_ON_REGISTERS)
FERRULE_OWN_BINARY(FERRULE_ON_REGISTERS)
FERRULE_NATIVE_BINARY(FERRULE_ON_REGISTERS)
FERRULE_LIBM_BINARY(FERRULE_ON_REGISTERS)
FERRULE_ON_REGISTERS(fma)
FERRULE_ON_REGISTERS(rsqrt)
FERRULE_ON_REGISTERS(lerp)
#undef FERRULE_ON_REGISTERS

#if defined(FERRULE_OWN_MATH)
/// It may be wrong only in saying yes, and takes one instruction for each register.
template <class F>
FERRULE_FORCE_INLINE bool may_be_huge(const Pack<F>& angles) {
  constexpr F kLimit = math::kHugeAngle<F> * math::kHugeAngle<F> / 2;
#if defined(FERRULE_MASK_REGISTERS)
  constexpr int kNotAtMost = 6;
  return compare<kNotAtMost>(angles.squares(), math::splat<Register<F>>(kLimit));
#else
  return math::any(!(angles.squares() <= kLimit));
#endif
}

// One test for huge angles serves the whole gang, so no branch parts its registers' work.
#define FERRULE_ON_GANG(name)                                                               \
  template <class R, class A>                                                               \
  requires Real<R> FERRULE_FORCE_INLINE Lanes<R> name(const A& a) {                         \
    using F = Compute<R>;                                                                   \
    auto x = spread<F>(a).held;                                                             \
    auto y = x.map([](auto v) FERRULE_INLINED { return math::quadrant(v).name(); });        \
    if (__builtin_expect(may_be_huge<F>(x), false)) {                                       \
      y = x.map([](auto u, auto v) FERRULE_INLINED { return math::huge_##name(u, v); }, y); \
    }                                                                                       \
    return {y};                                                                             \
  }
FERRULE_ON_GANG(sin)
FERRULE_ON_GANG(cos)
FERRULE_ON_GANG(tan)
#undef FERRULE_ON_GANG
#endif

template <class R, class A, class B>
FERRULE_FORCE_INLINE Lanes<R> pow(const A& a, const B& b) {
  using F = Compute<R>;
  auto x = spread<F>(a).held;
  const auto general = [](auto u, auto v) FERRULE_INLINED { return math::pow(u, v); };
  if constexpr (!Varying<B>) {
    auto y = static_cast<std::conditional_t<std::is_integral_v<B>, B, F>>(b);
    return {x.map([y](auto u) FERRULE_INLINED { return math::pow(u, y); })};
  } else if constexpr (Integer<Scalar<B>>) {
    // The sign is taken from the integer, as a large one turns even when it is converted.
    Lanes<F> size{fabs<F>(a).held.map(general, spread<F>(b).held)};
    return {choose(b & 1, copysign<F>(size, a), size).held};
  } else {
    return {x.map(general, spread<F>(b).held)};
  }
}

template <class R, class A>
FERRULE_FORCE_INLINE Lanes<R> exp10(const A& a) {
  return pow<R>(10, spread<Compute<R>>(a));
}

template <class R, class A>
FERRULE_FORCE_INLINE Lanes<R> abs(const A& a) {
  if constexpr (kIsComplex<Scalar<A>>) {
    return hypot<R>(a.re, a.im);
  } else if constexpr (Integer<R>) {
    Lanes<R> x = spread<R>(a);
    return select(x < 0, spread<R>(-x), x);
  } else {
    return fabs<R>(a);
  }
}

template <class R, class F>
FERRULE_FORCE_INLINE Lanes<R> real(const Lanes<Complex<F>>& z) {
  return z.re;
}

template <class R, class F>
FERRULE_FORCE_INLINE Lanes<R> imag(const Lanes<Complex<F>>& z) {
  return z.im;
}

template <class R, class F>
FERRULE_FORCE_INLINE Lanes<R> norm(const Lanes<Complex<F>>& z) {
  return z.re * z.re + z.im * z.im;
}

template <class R, class F>
FERRULE_FORCE_INLINE Lanes<R> arg(const Lanes<Complex<F>>& z) {
  return atan2<R>(z.im, z.re);
}

template <class R, class A>
FERRULE_FORCE_INLINE Lanes<R> conj(const A& a) {
  if constexpr (kIsComplex<R>) {
    return {a.re, -a.im};
  } else {
    return spread<R>(a);
  }
}

template <class R, class A, class B>
FERRULE_FORCE_INLINE Lanes<R> polar(const A& radius, const B& angle) {
  using F = Part<R>;
  return {spread<F>(radius) * cos<F>(angle), spread<F>(radius) * sin<F>(angle)};
}

/// Whether the function `name`, with the result `R`, has no form here.
template <class R>
constexpr bool is_by_lane(std::string_view name) {
  return kIsComplex<R> && name != "conj" && name != "polar";
}

#define FERRULE_TEST(name, test)                   \
  template <class R, class A>                      \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a) { \
    using F = CommonFloat<Scalar<A>>;              \
    static_assert(std::is_same_v<R, bool>);        \
    Lanes<F> x = spread<F>(a);                     \
    return test;                                   \
  }
FERRULE_TEST(isnan, x != x)
FERRULE_TEST(isinf, fabs<F>(x) == math::kInfinity<F>)
FERRULE_TEST(isfinite, fabs<F>(x) < math::kInfinity<F>)
FERRULE_TEST(signbit, copysign<F>(1, x) < 0)
#undef FERRULE_TEST

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_TO_INTEGER(name, rounding)                 \
  template <class R, class A>                              \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a) {         \
    return spread<R>(rounding<CommonFloat<Scalar<A>>>(a)); \
  }
// NOLINTEND(bugprone-macro-parentheses)
FERRULE_TO_INTEGER(lround, round)
FERRULE_TO_INTEGER(llround, round)
FERRULE_TO_INTEGER(lrint, rint)
FERRULE_TO_INTEGER(llrint, rint)
#undef FERRULE_TO_INTEGER

template <class A, class B, class T>
concept Clampable = (std::is_same_v<A, Ramp<T>> ||
                     std::is_same_v<A, Clamped<T>>)&&Integer<B>&& std::is_same_v<Common<A, B>, T>;

/// The standard library's `min` and `max` return a reference, and treat a NaN in their own way.
template <bool Larger, class R, class A, class B>
FERRULE_FORCE_INLINE auto extreme(const A& a, const B& b) {
  using T = std::remove_cvref_t<R>;
  if constexpr (Clampable<A, B, T>) {
    const auto bound = [&](T x) { return Larger ? ferrule::max(x, T(b)) : ferrule::min(x, T(b)); };
    if constexpr (kIsRamp<A>) {
      using Limits = std::numeric_limits<T>;
      return Clamped<T>{a.first, bound(Limits::min()), bound(Limits::max())};
    } else {
      return Clamped<T>{a.first, bound(a.low), bound(a.high)};
    }
  } else if constexpr (Clampable<B, A, T>) {
    return extreme<Larger, R>(b, a);
  } else if constexpr (std::is_reference_v<R>) {
    return select(spread<bool>(Larger ? a < b : b < a), spread<T>(b), spread<T>(a));
  } else if constexpr (!Integer<T>) {
    const auto f = [](auto x, auto y)
                       FERRULE_INLINED { return Larger ? math::max(x, y) : math::min(x, y); };
    return Lanes<T>{spread<Compute<T>>(a).held.map(f, spread<Compute<T>>(b).held)};
  } else {
    auto x = to<T>(a);
    auto y = to<T>(b);
    static_assert(!std::is_same_v<Common<A, B>, uint64_t> ||
                      (std::is_unsigned_v<Scalar<A>> && std::is_unsigned_v<Scalar<B>>),
                  "min or max mixes a signed integer with a 64-bit unsigned one");
    return select(spread<bool>(Larger ? x < y : y < x), spread<T>(y), spread<T>(x));
  }
}

template <class R, class A, class B>
FERRULE_FORCE_INLINE auto min(const A& a, const B& b) {
  return extreme<false, R>(a, b);
}

template <class R, class A, class B>
FERRULE_FORCE_INLINE auto max(const A& a, const B& b) {
  return extreme<true, R>(a, b);
}

template <class R, class A, class Low, class High>
FERRULE_FORCE_INLINE auto clamp(const A& a, const Low& low, const High& high) {
  if constexpr (std::is_reference_v<R>) {
    return min<R>(max<R>(a, low), high);
  } else {
    return min<R>(max<decltype(ferrule::max(scalar(a), scalar(low)))>(a, low), high);
  }
}

}  // namespace ferrule::detail::lanes::functions

/// The lanes' form of the function that the user's code spells as `spelled`.
#define FERRULE_LANES_MATH(spelled, name)                                             \
  [](const auto&... ferrule_a) FERRULE_INLINED {                                      \
    using ferrule_R = decltype(spelled(FERRULE_SCALARS));                             \
    if constexpr (ferrule_lanes::functions::is_by_lane<ferrule_R>(#name)) {           \
      const auto ferrule_f = [](auto... ferrule_x) { return spelled(ferrule_x...); }; \
      return ferrule_lanes::each<ferrule_R>(ferrule_f, ferrule_a...);                 \
    } else {                                                                          \
      return ferrule_lanes::functions::name<ferrule_R>(ferrule_a...);                 \
    }                                                                                 \
  }

#endif  // FERRULE_LANES_FUNCTIONS_H_
