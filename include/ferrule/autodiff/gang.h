// Lets the masked twin of a kernel, from ferrule/lanes/, run on duals.
//
// A `Gang` is one float for each of several invocations, so an `Active` of gangs is their duals.
// What has no form here does not compile, and the kernel then runs one invocation at a time.

#ifndef FERRULE_AUTODIFF_GANG_H_
#define FERRULE_AUTODIFF_GANG_H_

#include "ferrule/autodiff/duals.h"
#include "ferrule/lanes/launch.h"

namespace ferrule::detail::ad {

template <class F>
struct Gang {
  using Flags = lanes::Truths;

  Gang() = default;
  FERRULE_FORCE_INLINE Gang(const lanes::Pack<F>& lanes) : pack(lanes) {}
  template <Real A>
  FERRULE_FORCE_INLINE Gang(A constant) : pack(lanes::Pack<F>::of(static_cast<F>(constant))) {}

  // clang-format off
#define FERRULE_FRIEND(Result, name, formula) \
  FERRULE_FORCE_INLINE friend Result name(const Gang& a, const Gang& b) { return formula; }
#define FERRULE_UNARY(name)                                                      \
  FERRULE_FORCE_INLINE friend Gang name(const Gang& a) {                         \
    return a.pack.map([](auto x) FERRULE_INLINED { return math::name(x); });     \
  }
#define FERRULE_BINARY(name) FERRULE_FRIEND(Gang, name, \
    a.pack.map([](auto x, auto y) FERRULE_INLINED { return math::name(x, y); }, b.pack))
  FERRULE_FRIEND(Gang, operator+, a.pack + b.pack)
  FERRULE_FRIEND(Gang, operator-, a.pack - b.pack)
  FERRULE_FRIEND(Gang, operator*, a.pack * b.pack)
  FERRULE_FRIEND(Gang, operator/, a.pack / b.pack)
  FERRULE_FRIEND(Flags, operator<, a.pack.below(b.pack))
  FERRULE_FRIEND(Flags, operator>, b.pack.below(a.pack))
  FERRULE_FRIEND(Flags, operator==, a.pack.equal(b.pack))
  FERRULE_FRIEND(Flags, operator!=, ~a.pack.equal(b.pack))
  FERRULE_EACH_UNARY(FERRULE_UNARY)
  FERRULE_UNARY(rsqrt)
  FERRULE_UNARY(abs)
  FERRULE_EACH_BINARY(FERRULE_BINARY)
  FERRULE_BINARY(min)
  FERRULE_BINARY(max)
#undef FERRULE_FRIEND
#undef FERRULE_UNARY
#undef FERRULE_BINARY
  // clang-format on

  FERRULE_FORCE_INLINE Gang operator-() const { return -pack; }

  template <Real B>
  FERRULE_FORCE_INLINE friend Gang pow(const Gang& a, B b) {
    return lanes::functions::pow<F>(lanes::Lanes<F>{a.pack}, b).held;
  }

  FERRULE_FORCE_INLINE friend Gang fma(const Gang& a, const Gang& b, const Gang& c) {
    return a.pack.map([](auto... x) FERRULE_INLINED { return math::fma(x...); }, b.pack, c.pack);
  }

  FERRULE_FORCE_INLINE friend Gang either(const Flags& flags, const Gang& yes, const Gang& no) {
    return pick(flags, yes.pack, no.pack);
  }

  /// As for a plain number, but in the width of the lanes.
  FERRULE_FORCE_INLINE friend Gang product(const Gang& a, const Gang& b) {
    const auto multiply = [](auto x, auto y) FERRULE_INLINED {
      return (decltype(x))((decltype(x != 0))(x * y) & (x != 0) & (y != 0));
    };
    return a.pack.map(multiply, b.pack);
  }

  lanes::Pack<F> pack;
};

/// What holds the lanes of a dual of `F` with `Count` tangents.
template <class F, int Count, class = Indices<Count>>
struct GangOfDuals;

template <class F, int Count, int... I>
struct GangOfDuals<F, Count, Sequence<I...>> {
  using Number = typename Duals<Gang<F>, Count>::template Lift<F>;

  template <IsActive T>
  FERRULE_FORCE_INLINE static GangOfDuals of(const T& uniform) {
    return {{uniform.value, {{uniform.derivative.along[I]...}}}};
  }

  FERRULE_FORCE_INLINE friend GangOfDuals pick(const lanes::Truths& flags, const GangOfDuals& yes,
                                               const GangOfDuals& no) {
    const Number &a = yes.number, &b = no.number;
    return {{either(flags, a.value, b.value),
             {{either(flags, a.derivative.along[I], b.derivative.along[I])...}}}};
  }

  Number number;
};

template <class F, int Count, class Directions, class S>
using DualOf = Active<F, Tangents<F, Duals<F, Count>, Directions>, S>;

}  // namespace ferrule::detail::ad

namespace ferrule::detail::lanes {

template <class F, int Count, class Directions, class S>
struct Lanes<ad::DualOf<F, Count, Directions, S>> {
  using Holder = ad::GangOfDuals<F, Count>;
  Holder held;
};

template <class T>
requires ad::IsActive<std::remove_cv_t<std::remove_all_extents_t<T>>>
struct Confirm<T> {
  using Type = T;
};

template <ad::IsActive T, class A>
FERRULE_FORCE_INLINE T set(T& variable, const A& value) {
  return variable = static_cast<T>(value);
}

// clang-format off
template <class To, class From> requires ad::IsActive<To> || ad::IsActive<From>
FERRULE_FORCE_INLINE Lanes<To> convert(const Lanes<From>& a) {
  if constexpr (!ad::IsActive<To>) {
    return convert<To>(Lanes<ad::Plain<From>>{a.held.number.value.pack});
  } else if constexpr (ad::IsActive<From>) {
    return {a.held};
  } else {
    return {{{convert<ad::Plain<To>>(a).held, {}}}};
  }
}

template <class A, class B>
concept DualOperands = (Varying<A> || Varying<B>) && ad::Operands<Scalar<A>, Scalar<B>>;

/// An operand of a function whose result is an `R`. A uniform plain number stays what it is.
template <class R, class A>
FERRULE_FORCE_INLINE auto dual(const A& a) {
  if constexpr (Real<A>) {
    return a;
  } else {
    return spread<R>(a).held.number;
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_ARITHMETIC(op)                                                      \
  template <class A, class B> requires DualOperands<A, B>                           \
  FERRULE_FORCE_INLINE auto operator op(const A& a, const B& b) {                   \
    using R = ad::Common<Scalar<A>, Scalar<B>>;                                     \
    return Lanes<R>{{dual<R>(a) op dual<R>(b)}};                                    \
  }
FERRULE_ARITHMETIC(+)
FERRULE_ARITHMETIC(-)
FERRULE_ARITHMETIC(*)
FERRULE_ARITHMETIC(/)
#undef FERRULE_ARITHMETIC

template <ad::IsActive T>
FERRULE_FORCE_INLINE Lanes<T> operator-(const Lanes<T>& a) {
  return {{-a.held.number}};
}

template <class A>
using Undifferentiated = ad::Plain<Scalar<A>>;

#define FERRULE_COMPARISON(op)                                                      \
  template <class A, class B> requires DualOperands<A, B>                           \
  FERRULE_FORCE_INLINE Mask operator op(const A& a, const B& b) {                   \
    return lanes::operator op(to<Undifferentiated<A>>(a), to<Undifferentiated<B>>(b)); \
  }
FERRULE_COMPARISON(==)
FERRULE_COMPARISON(!=)
FERRULE_COMPARISON(<)
FERRULE_COMPARISON(<=)
FERRULE_COMPARISON(>)
FERRULE_COMPARISON(>=)
#undef FERRULE_COMPARISON

// Each has the same parameters as the plain function, and wins by its constraint.
namespace functions {

#define FERRULE_ANY(name)                                                           \
  template <ad::IsActive R, class A, class... Rest>                                 \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a, const Rest&... rest) {             \
    return {{ad::name(dual<R>(a), dual<R>(rest)...)}};                              \
  }
#define FERRULE_STEP(name)                                                          \
  template <ad::IsActive R, class A, class... Rest>                                 \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a, const Rest&...) {                  \
    return spread<R>(name<ad::Plain<R>>(a));                                        \
  }
#define FERRULE_TWO(name)                                                           \
  template <ad::IsActive R, class A, class B>                                       \
  FERRULE_FORCE_INLINE Lanes<R> name(const A& a, const B& b) {                      \
    return {{ad::name(dual<R>(a), dual<R>(b))}};                                    \
  }
FERRULE_ANY(sin) FERRULE_ANY(cos) FERRULE_ANY(tan) FERRULE_ANY(asin) FERRULE_ANY(acos)
FERRULE_ANY(atan) FERRULE_ANY(sinh) FERRULE_ANY(cosh) FERRULE_ANY(tanh) FERRULE_ANY(asinh)
FERRULE_ANY(acosh) FERRULE_ANY(atanh) FERRULE_ANY(exp) FERRULE_ANY(exp2) FERRULE_ANY(expm1)
FERRULE_ANY(log) FERRULE_ANY(log2) FERRULE_ANY(log10) FERRULE_ANY(log1p) FERRULE_ANY(sqrt)
FERRULE_ANY(rsqrt) FERRULE_ANY(cbrt) FERRULE_ANY(erf) FERRULE_ANY(erfc) FERRULE_ANY(fabs)
FERRULE_ANY(atan2) FERRULE_ANY(hypot) FERRULE_ANY(fmod) FERRULE_ANY(fmin) FERRULE_ANY(fmax)
FERRULE_ANY(fma)
FERRULE_EACH_STEP(FERRULE_STEP)
FERRULE_TWO(pow) FERRULE_TWO(min) FERRULE_TWO(max)
#undef FERRULE_ANY
#undef FERRULE_STEP
#undef FERRULE_TWO
// NOLINTEND(bugprone-macro-parentheses)

template <ad::IsActive R, class A>
FERRULE_FORCE_INLINE Lanes<R> abs(const A& a) { return {{ad::abs(dual<R>(a))}}; }

template <ad::IsActive R, class A, class Low, class High>
FERRULE_FORCE_INLINE Lanes<R> clamp(const A& a, const Low& low, const High& high) {
  return min<R>(max<R>(spread<R>(a), low), high);
}
// clang-format on

}  // namespace functions
}  // namespace ferrule::detail::lanes

#endif  // FERRULE_AUTODIFF_GANG_H_
