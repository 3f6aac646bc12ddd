// The maths functions on `Active` numbers.
//
// Like the plain ones they are variadic, so that a user's own template of the same name wins.

#ifndef FERRULE_AUTODIFF_MATH_H_
#define FERRULE_AUTODIFF_MATH_H_

#include "ferrule/autodiff/active.h"
#include "ferrule/autodiff/rules.h"

namespace ferrule::detail::ad {

template <int Count, class... A>
concept Arguments = sizeof...(A) == Count&& Operands<A...>;

template <class Rule, class A>
FERRULE_FORCE_INLINE A apply_rule(const A& a) {
  auto y = Rule::value(a.value);
  return chain(y, Rule::slope(a.value, y), a);
}

template <class Rule, class A, class B, class R = Common<A, B>>
FERRULE_FORCE_INLINE R apply_rule(const A& left, const B& right) {
  auto a = value_as<R>(left), b = value_as<R>(right), y = Rule::value(a, b);
  return chain(y, Rule::first(a, b, y), left, Rule::second(a, b, y), right);
}

// The result of `floor` and its like. `int i = floor(x)` needs a plain number, and
// `helper(floor(x), x)` an active one, so a kernel that fails with one is built with the other.
#if defined(FERRULE_PLAIN_STEPS)
template <class A>
using Step = Plain<A>;
#else
template <class A>
using Step = A;
#endif

template <class A, class B>
FERRULE_FORCE_INLINE Common<A, B> raise(const A& a, const B& b) {
  if constexpr (IsActive<B>) {
    return apply_rule<rules::pow_rule>(a, b);
  } else {
    const typename A::Value exponent = static_cast<Plain<A>>(b);
    return chain(rules::fixed_power(a.value, +b),
                 product(exponent, rules::fixed_power(a.value, b - 1)), a);
  }
}

template <class R>
FERRULE_FORCE_INLINE R fuse(const R& a, const R& b, const R& c) {
  return {rules::fused(a.value, b.value, c.value), (a * b + c).derivative};
}

// clang-format off
#define FERRULE_FUNCTION_OF(count) \
  template <class... A> requires Arguments<count, A...> FERRULE_FORCE_INLINE
#define FERRULE_UNARY(name, ...)                                 \
  FERRULE_FUNCTION_OF(1) Common<A...> name(const A&... a) {      \
    return apply_rule<rules::name##_rule>(a...);                 \
  }
#define FERRULE_BINARY(name, ...)                                \
  FERRULE_FUNCTION_OF(2) Common<A...> name(const A&... a) {      \
    return apply_rule<rules::name##_rule>(a...);                 \
  }
#define FERRULE_STEP(name) \
  FERRULE_FUNCTION_OF(1) Step<Common<A...>> name(const A&... a) { return ferrule::name(plain(a)...); }
#define FERRULE_DISCRETE(name) \
  FERRULE_FUNCTION_OF(1) auto name(const A&... a) { return ferrule::name(plain(a)...); }

FERRULE_EACH_UNARY_RULE(FERRULE_UNARY)
FERRULE_EACH_BINARY_RULE(FERRULE_BINARY)
FERRULE_EACH_STEP(FERRULE_STEP)
FERRULE_EACH_DISCRETE(FERRULE_DISCRETE)

FERRULE_FUNCTION_OF(2) Common<A...> pow(const A&... a) { return ad::raise(a...); }
FERRULE_FUNCTION_OF(3) Common<A...> fma(const A&... a) { return fuse<Common<A...>>(a...); }

// A plain call would have gone to the user's function, which need not mean the same.
#define FERRULE_UNLESS_OWN(name)                                                             \
  static_assert(!ferrule_deference::name##_lookup::Takes<                                    \
                    FerruleGlobal<deference::Value<Plain<std::conditional_t<true, Common<A...>, A>>>>...>, \
                "your own " #name " does not take these arguments: make it a template, "     \
                "and pass each argument as a T")

FERRULE_FUNCTION_OF(3) Common<A...> clamp(const A&... a) {
  FERRULE_UNLESS_OWN(clamp);
  const Common<A...> v[] = {a...};
  return ad::min(ad::max(v[0], v[1]), v[2]);
}

FERRULE_FUNCTION_OF(3) Common<A...> lerp(const A&... a) {
#if !defined(__CUDACC__)  // CUDA includes <math.h>, whose `lerp` would pass for the user's.
  FERRULE_UNLESS_OWN(lerp);
#endif
  const Common<A...> v[] = {a...};
  return fuse(v[2], v[1], fuse(-v[2], v[0], v[0]));
}

template <class A, IsActive R, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE void sincos(A a, R* sine, R* cosine, None...) {
  *sine = ad::sin(R(a));
  *cosine = ad::cos(R(a));
}

template <IsActive A, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE A ldexp(const A& a, int exponent, None...) {
  return chain(rules::scaled(a.value, exponent), rules::scaled(typename A::Value(1), exponent), a);
}

template <IsActive A, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE A frexp(const A& a, int* exponent, None...) {
  ferrule::frexp(plain(a), exponent);
  return ad::ldexp(a, -*exponent);
}

template <IsActive A, class R, class... None> requires(sizeof...(None) == 0)
FERRULE_FORCE_INLINE A modf(A a, R* whole, None...) {
  const auto rounded = ferrule::trunc(plain(a));
  *whole = rounded;
  return ferrule::isinf(rounded) ? A(0) : a - rounded;
}
// clang-format on

#undef FERRULE_FUNCTION_OF
#undef FERRULE_UNARY
#undef FERRULE_BINARY
#undef FERRULE_STEP
#undef FERRULE_DISCRETE
#undef FERRULE_UNLESS_OWN

}  // namespace ferrule::detail::ad

// A qualified call gets no argument-dependent lookup, and `std::exp(x)` is a common habit.
#define FERRULE_USING(name, ...) using ::ferrule::detail::ad::name;
#define FERRULE_USING_EACH                \
  FERRULE_EACH_UNARY_RULE(FERRULE_USING)  \
  FERRULE_EACH_BINARY_RULE(FERRULE_USING) \
  FERRULE_EACH_STEP(FERRULE_USING)        \
  FERRULE_EACH_DISCRETE(FERRULE_USING)    \
  FERRULE_USING(pow)                      \
  FERRULE_USING(fma)                      \
  FERRULE_USING(lerp) FERRULE_USING(ldexp) FERRULE_USING(frexp) FERRULE_USING(modf)
namespace ferrule {
FERRULE_USING_EACH
FERRULE_USING(clamp)
FERRULE_USING(sincos)
}  // namespace ferrule
namespace std {  // NOLINT(cert-dcl58-cpp)
FERRULE_USING_EACH
}
#undef FERRULE_USING_EACH
#undef FERRULE_USING

#endif  // FERRULE_AUTODIFF_MATH_H_
