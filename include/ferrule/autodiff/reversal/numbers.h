// The numbers of a kernel that has been rewritten as its gradient, and their adjoints.
//
// `T` is still a class, so that the compiler tells which variables have a derivative, but it holds
// only the value. The generated code keeps an adjoint beside each variable that may be a `T`.

#ifndef FERRULE_AUTODIFF_REVERSAL_NUMBERS_H_
#define FERRULE_AUTODIFF_REVERSAL_NUMBERS_H_

#include <tuple>
#include <type_traits>
#include <utility>

#include "ferrule/autodiff/tangents.h"
#include "ferrule/autodiff/team.h"

namespace ferrule::detail::ad::reversal {

struct Untraced {
  FERRULE_FORCE_INLINE static constexpr Untraced chain(const auto&...) { return {}; }
};

template <class F, class Declared>
using Lift = Active<F, Untraced, Declared>;

/// The type of a variable. A struct or a reference would carry a derivative past its adjoint.
template <class T>
requires(!std::is_reference_v<T> && (IsActive<std::remove_cv_t<T>> || !std::is_class_v<T> ||
                                     Real<std::remove_cv_t<T>>)) using Object = std::remove_cv_t<T>;

template <class T>
using Total = Promoted<Compute<T>>;

// How a copy of a helper's head reports its template arguments.
template <class... T>
using Arguments = std::type_identity<std::tuple<T...>>;
template <int Position, class List>
using Argument = std::tuple_element_t<Position, typename List::type>;
template <auto Value>
using Known = std::integral_constant<decltype(Value), Value>;
template <class T, int Count>
using Items = T[Count];  // NOLINT(modernize-avoid-c-arrays)

/// For a helper that is not inlined. One that writes through `U&&` or an alias will not compile.
template <class X>
FERRULE_FORCE_INLINE const X& read_only(const X& x) {
  return x;
}

/// The adjoint of what turns out to be no `T`.
struct Nothing {};

template <class T>
FERRULE_FORCE_INLINE auto adjoint() {
  if constexpr (IsActive<T>) {
    return T(zero<Plain<T>>());
  } else {
    return Nothing();
  }
}

template <class A>
FERRULE_FORCE_INLINE A take(A& held) {
  return std::exchange(held, adjoint<A>());
}

template <class A, class B>
FERRULE_FORCE_INLINE void add(A& total, const B& term) {
  if constexpr (IsActive<A> && IsActive<B>) total.value += term.value;
}

template <class A, class B>
FERRULE_FORCE_INLINE void subtract(A& total, const B& term) {
  if constexpr (IsActive<A> && IsActive<B>) total.value -= term.value;
}

/// In a `Serial` loop a branch, which is rarely taken, beats the masks that let `product`
/// vectorise.
template <bool Serial = false, class A, class Factor, class B>
FERRULE_FORCE_INLINE void add_product(A& total, const Factor& factor, const B& term) {
  if constexpr (IsActive<A> && IsActive<B>) {
    const auto a = value_as<A>(factor), b = term.value;
    if (Serial && __builtin_expect(a * b == a * b, true)) {
      total.value += a * b;
    } else {
      total.value += product(a, b);
    }
  }
}

template <class X, class A>
struct Operand {
  X value;
  A* adjoint;
};

template <class X, class A>
FERRULE_FORCE_INLINE Operand<X, A> operand(const X& value, A& adjoint) {
  return {value, &adjoint};
}

template <class X>
FERRULE_FORCE_INLINE Operand<X, Nothing> operand(const X& value) {
  return {value, nullptr};
}

/// `x` as a dual with `Count` tangents, of which that along `direction` is one.
template <int Count, class X>
FERRULE_FORCE_INLINE X seeded(const X& x, int) {
  return x;
}

template <int Count, class F, class Declared>
FERRULE_FORCE_INLINE auto seeded(const Lift<F, Declared>& x, int direction) {
  using Slopes = Tangents<F, Untraced, Indices<Count>>;
  return Active<F, Slopes, Declared>(x.value, Slopes::unit(direction));
}

/// The chain rule for any function, whose slopes are found by forward mode.
template <bool Serial = false, class A, class Function, class... X, class... B>
FERRULE_FORCE_INLINE void pull_back(const A& result, Function f, const Operand<X, B>&... operands) {
  if constexpr (IsActive<A>) {
    [&]<int... I>(Sequence<I...>) {
      const auto slopes =
          f(seeded<sizeof...(I)>(operands.value, IsActive<B> ? I : -1)...).derivative;
      ((IsActive<B> ? add_product<Serial>(*operands.adjoint, slopes.along[I], result) : void()),
       ...);
    }
    (Indices<sizeof...(X)>());
  }
}

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_NUMBERS_H_
