// What generated code needs for variables, assignments, conditions and `require`.

#ifndef FERRULE_LANES_CONTROL_H_
#define FERRULE_LANES_CONTROL_H_

#include <string_view>

#include "ferrule/lanes/operators.h"
#include "ferrule/require.h"

namespace ferrule::detail::lanes {

/// A value that is copied and computed with to no other effect. The pass reads only the spelling of
/// a type, so this is where a pointer, a reference or a class behind an alias is refused.
template <class T>
concept Plain =
    !std::is_volatile_v<T> &&
    (Real<std::remove_cv_t<T>> || std::is_enum_v<T> || kIsRecord<std::remove_cv_t<T>> ||
     std::is_same_v<const T, const std::string_view> || std::is_same_v<const T, const char* const>);

template <class T>
struct Confirm {
  static_assert(Plain<std::remove_all_extents_t<T>>,
                "a value is neither a number nor a plain struct");
  using Type = T;
};

template <class T>
using Number = typename Confirm<T>::Type;

/// A variable of a namespace.
template <class T, class = Number<std::remove_reference_t<T>>>
FERRULE_FORCE_INLINE constexpr T&& constant(T&& value) {
  return static_cast<T&&>(value);
}

/// Hands a helper's return type to its twin.
template <class T>
struct Returns {
  using Type = T;
};

/// Keeps a gang's copies of a local array from overflowing the stack.
template <class A>
FERRULE_FORCE_INLINE void confirm_size(const A&) {
  static_assert(sizeof(A) <= (1 << 16), "a local array is too large to copy for each lane");
}

template <class A>
FERRULE_FORCE_INLINE Mask where(const Mask& on, const A& condition) {
  return {on.held & spread<bool>(condition).held};
}

template <class A>
FERRULE_FORCE_INLINE Mask unless(const Mask& on, const A& condition) {
  return {on.held & ~spread<bool>(condition).held};
}

template <class A, class B>
FERRULE_FORCE_INLINE Mask both(const A& a, const B& b) {
  return where(spread<bool>(a), b);
}

template <class A, class B>
FERRULE_FORCE_INLINE Mask either(const A& a, const B& b) {
  return {spread<bool>(a).held | spread<bool>(b).held};
}

template <class C, class A, class B>
FERRULE_FORCE_INLINE auto choose(const C& condition, const A& yes, const B& no) {
  using T = std::remove_cvref_t<decltype(true ? Scalar<A>() : Scalar<B>())>;
  if constexpr (Varying<C>) {
    return select(spread<bool>(condition), spread<T>(yes), spread<T>(no));
  } else {
    return condition ? spread<T>(yes) : spread<T>(no);
  }
}

/// An operand of `&&`, `||` or `?:` that must not run for the other lanes, whose values are junk.
template <class F>
FERRULE_FORCE_INLINE auto only(const Mask& on, F operand) {
  using Result = decltype(lanes_of(operand(on)));
  return any(on) ? lanes_of(operand(on)) : Result{};
}

template <class F, class G>
FERRULE_FORCE_INLINE auto choose_lazily(const Mask& on, const Mask& condition, F yes, G no) {
  auto first = only(where(on, condition), yes);
  return choose(condition, first, only(unless(on, condition), no));
}

template <class F>
FERRULE_FORCE_INLINE Mask both_lazily(const Mask& on, const Mask& first, F second) {
  return both(first, only(where(on, first), second));
}

template <class F>
FERRULE_FORCE_INLINE Mask either_lazily(const Mask& on, const Mask& first, F second) {
  return either(first, only(unless(on, first), second));
}

template <Plain T, class A>
FERRULE_FORCE_INLINE T set(T& variable, const A& value) {
  return variable = static_cast<T>(value);
}

template <class T, class A>
FERRULE_FORCE_INLINE Lanes<T> set(Lanes<T>& variable, const A& value) {
  return variable = spread<T>(value);
}

template <class T, class A>
FERRULE_FORCE_INLINE Lanes<T> set(const Mask& on, Lanes<T>& variable, const A& value) {
  return variable = select(on, spread<T>(value), variable);
}

/// `variable += term`. An integer adds zero in idle lanes, which is quicker than selecting.
template <class T, class A>
FERRULE_FORCE_INLINE Lanes<T> increase(const Mask& on, Lanes<T>& variable, const A& term) {
  if constexpr (Integer<T> && Direct<T> && Integer<Scalar<A>>) {
    return variable = variable + select(on, spread<T>(term), Lanes<T>{});
  } else {
    return set(on, variable, variable + term);
  }
}

/// A loop's test, hidden so that the loop is not unrolled. GCC 12 crashes on the pragma here.
FERRULE_FORCE_INLINE bool rolled(bool again) {
  asm("" : "+r"(again));
  return again;
}

/// For `x++`: `change` runs after `before` was copied.
template <class A, class F>
FERRULE_FORCE_INLINE A value_before(A before, F change) {
  change();
  return before;
}

template <class A>
FERRULE_FORCE_INLINE void require(const Mask& on, const A& condition, const char* message,
                                  const char* file, int line) {
  if constexpr (Varying<A>) {
    ferrule::require(!any(unless(on, condition)), message, file, line);
  } else {
    ferrule::require(condition, message, file, line);
  }
}

}  // namespace ferrule::detail::lanes

#define FERRULE_UNWRAP(...) __VA_ARGS__
#define FERRULE_SCALARS ::ferrule::detail::lanes::scalar(ferrule_a)...

/// Calls the twin of a helper. `copy` is the declaration that returns the twin, and `lookup` makes
/// it a rival of `name`: the two tie exactly when the user's call, `spelled`, reaches the helper.
#define FERRULE_LANES_CALL(lookup, spelled, name, copy)                                       \
  [](const ::ferrule::detail::lanes::Mask& ferrule_on, auto&&... ferrule_a) FERRULE_INLINED { \
    using ferrule_R = decltype(FERRULE_UNWRAP spelled(FERRULE_SCALARS));                      \
    {                                                                                         \
      FERRULE_UNWRAP lookup static_assert(                                                    \
          !requires { FERRULE_UNWRAP name(FERRULE_SCALARS); },                                \
          "a call reaches another overload than the helper");                                 \
    }                                                                                         \
    return decltype(FERRULE_UNWRAP copy(FERRULE_SCALARS)){}(                                  \
        ferrule_on, ::ferrule::detail::lanes::Returns<ferrule_R>{}, ferrule_a...);            \
  }

#endif  // FERRULE_LANES_CONTROL_H_
