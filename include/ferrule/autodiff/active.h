// The class that stands in for a kernel's float type while it is differentiated.
//
// An `Active` is a value and a derivative part `D`, which is all that differs between the methods.
// A default `D` is that of a constant, and `D::chain(p, a)` and `D::chain(p, a, q, b)` apply the
// chain rule for the partial derivatives `p` and `q`. Higher orders nest: the value is an `Active`.

#ifndef FERRULE_AUTODIFF_ACTIVE_H_
#define FERRULE_AUTODIFF_ACTIVE_H_

#include <limits>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/scalar.h"

namespace ferrule::detail::ad {

template <class V, class D, class Declared>
struct Active;

template <class T>
inline constexpr bool kIsActive = false;
template <class V, class D, class Declared>
inline constexpr bool kIsActive<Active<V, D, Declared>> = true;

template <class T>
concept IsActive = kIsActive<T>;

/// The number inside every level of nesting.
template <class T>
FERRULE_FORCE_INLINE constexpr auto plain(const T& x) {
  if constexpr (IsActive<T>) {
    return plain(x.value);
  } else {
    return x;
  }
}

template <class T>
using Plain = decltype(plain(T()));

/// GCC 12 keeps a `const` struct in memory, unless it has a mutable member. Each level of nesting
/// has a type of its own, or they could not all take up no space.
template <class Owner>
struct Splittable {};

/// `Declared` is the type that the kernel was called with. It decides only `numeric_limits`.
template <class V, class D, class Declared>
struct Active {
  using Value = V;
  using Derivative = D;
  static constexpr int kDeclaredBytes = sizeof(Declared);

  constexpr Active() = default;
  FERRULE_FORCE_INLINE constexpr Active(const V& v, const D& d) : value(v), derivative(d) {}

  template <Real A>
  FERRULE_FORCE_INLINE constexpr Active(A constant) : value(static_cast<Plain<V>>(constant)) {}

  template <class Other>
  FERRULE_FORCE_INLINE constexpr Active(const Active<V, D, Other>& other)
      : value(other.value), derivative(other.derivative) {}

  // Explicit, so that a derivative is never dropped by accident.
  template <class A>
  requires std::is_arithmetic_v<A> FERRULE_FORCE_INLINE constexpr explicit operator A() const {
    return static_cast<A>(plain(value));
  }

  V value{};
  D derivative{};
  [[no_unique_address]] mutable Splittable<Active> splittable;
};

template <class... A>
concept Operands = (IsActive<A> || ...) && ((IsActive<A> || Real<A>)&&...);

template <class T>
inline constexpr int kDeclaredBytes = 0;
template <IsActive T>
inline constexpr int kDeclaredBytes<T> = T::kDeclaredBytes;

template <class A, class... Rest>
struct Widest {
  using Type = A;
};
template <class A, class B, class... Rest>
struct Widest<A, B, Rest...>
    : Widest<std::conditional_t<(kDeclaredBytes<A> >= kDeclaredBytes<B>), A, B>, Rest...> {};

/// The type of a result of the operands `A`.
template <class... A>
using Common = typename Widest<A...>::Type;

/// An operand's value, as that of an `R`.
template <class R, class A>
FERRULE_FORCE_INLINE constexpr typename R::Value value_as(const A& a) {
  if constexpr (IsActive<A>) {
    return a.value;
  } else {
    return static_cast<Plain<R>>(a);
  }
}

/// Partial derivatives that need no multiplication.
template <int Sign>
struct Unit {};

/// A partial derivative that is finite wherever the result is.
template <class V>
struct Factor {
  V value;
};

template <class V>
FERRULE_FORCE_INLINE constexpr Factor<V> factor(const V& value) {
  return {value};
}

/// The derivative of a constant. It is negative because the compiler may drop `x + -0.0`.
template <class V>
FERRULE_FORCE_INLINE constexpr V zero() {
  if constexpr (IsActive<V>) {
    return {zero<typename V::Value>(), {}};
  } else {
    return V(-0.0);
  }
}

/// `value` or `zero()`. It uses bits, as the compiler would turn a condition into branches.
template <class F>
FERRULE_FORCE_INLINE constexpr F keep_if(bool condition, F value) {
  using Bits = std::conditional_t<sizeof(F) == 4, std::uint32_t, std::uint64_t>;
  const Bits keep = -static_cast<Bits>(condition);
  return bit_cast<F>((bit_cast<Bits>(value) & keep) | (bit_cast<Bits>(zero<F>()) & ~keep));
}

/// A product in which zero wins over infinity and NaN: what nothing depends on, or what depends on
/// nothing, adds nothing to a derivative.
template <class V>
FERRULE_FORCE_INLINE constexpr V product(const V& a, const V& b) {
  if constexpr (IsActive<V>) {
    return {product(a.value, b.value),
            V::Derivative::chain(b.value, a.derivative, a.value, b.derivative)};
  } else {
    return keep_if((a != 0) & (b != 0), a * b);
  }
}

template <int Sign, class V>
FERRULE_FORCE_INLINE constexpr V product(Unit<Sign>, const V& b) {
  if constexpr (Sign > 0) {
    return b;
  } else {
    return -b;
  }
}

template <class V>
FERRULE_FORCE_INLINE constexpr V product(const Factor<V>& a, const V& b) {
  return product(a.value, b);
}

/// The result `y` of a function of `a` and `b`, whose partial derivatives are `p` and `q`.
template <class A, class B, class P, class Q, class R = Common<A, B>>
FERRULE_FORCE_INLINE constexpr R chain(const typename R::Value& y, const P& p, const A& a,
                                       const Q& q, const B& b) {
  using D = typename R::Derivative;
  if constexpr (!IsActive<A>) {
    return {y, D::chain(q, b.derivative)};
  } else if constexpr (!IsActive<B>) {
    return {y, D::chain(p, a.derivative)};
  } else {
    return {y, D::chain(p, a.derivative, q, b.derivative)};
  }
}

template <class A, class P>
FERRULE_FORCE_INLINE constexpr A chain(const typename A::Value& y, const P& p, const A& a) {
  return {y, A::Derivative::chain(p, a.derivative)};
}

// clang-format off
#define FERRULE_ARITHMETIC(op, by_a, by_b)                                       \
  template <class A, class B> requires Operands<A, B>                            \
  FERRULE_FORCE_INLINE constexpr Common<A, B> operator op(const A& left, const B& right) { \
    auto a = value_as<Common<A, B>>(left), b = value_as<Common<A, B>>(right);       \
    auto y = a op b;                                                             \
    return chain(y, by_a, left, by_b, right);                                    \
  }                                                                              \
  template <IsActive A, class B> requires Operands<A, B>                         \
  FERRULE_FORCE_INLINE constexpr A& operator op##=(A& left, const B& right) {    \
    return left = left op right;                                                 \
  }
FERRULE_ARITHMETIC(+, Unit<1>(), Unit<1>())
FERRULE_ARITHMETIC(-, Unit<1>(), Unit<-1>())
FERRULE_ARITHMETIC(*, factor(b), factor(a))
FERRULE_ARITHMETIC(/, 1 / b, -y * (1 / b))
#undef FERRULE_ARITHMETIC

#define FERRULE_COMPARISON(op)                                                   \
  template <class A, class B> requires Operands<A, B>                            \
  FERRULE_FORCE_INLINE constexpr bool operator op(const A& a, const B& b) {      \
    return plain(a) op plain(b);                                                 \
  }
FERRULE_COMPARISON(==)
FERRULE_COMPARISON(!=)
FERRULE_COMPARISON(<)
FERRULE_COMPARISON(<=)
FERRULE_COMPARISON(>)
FERRULE_COMPARISON(>=)
#undef FERRULE_COMPARISON

#define FERRULE_STEP(op, step)                                                   \
  template <IsActive A>                                                          \
  FERRULE_FORCE_INLINE constexpr A& operator op(A& a) { return a += (step); }    \
  template <IsActive A>                                                          \
  FERRULE_FORCE_INLINE constexpr A operator op(A& a, int) {                      \
    const A before = a;                                                          \
    a += (step);                                                                 \
    return before;                                                               \
  }
FERRULE_STEP(++, 1)
FERRULE_STEP(--, -1)
#undef FERRULE_STEP
// clang-format on

template <IsActive A>
FERRULE_FORCE_INLINE constexpr A operator+(const A& a) {
  return a;
}

template <IsActive A>
FERRULE_FORCE_INLINE constexpr A operator-(const A& a) {
  return chain(-a.value, Unit<-1>(), a);
}

}  // namespace ferrule::detail::ad

template <class V, class D, class Declared>
struct std::numeric_limits<ferrule::detail::ad::Active<V, D, Declared>>
    : std::numeric_limits<Declared> {
#define FERRULE_LIMIT(name)                                                            \
  FERRULE_INLINE static constexpr ferrule::detail::ad::Active<V, D, Declared> name() { \
    return std::numeric_limits<Declared>::name();                                      \
  }
  FERRULE_LIMIT(min)
  FERRULE_LIMIT(max)
  FERRULE_LIMIT(lowest)
  FERRULE_LIMIT(epsilon)
  FERRULE_LIMIT(round_error)
  FERRULE_LIMIT(infinity)
  FERRULE_LIMIT(quiet_NaN)
  FERRULE_LIMIT(signaling_NaN)
  FERRULE_LIMIT(denorm_min)
#undef FERRULE_LIMIT
};

#endif  // FERRULE_AUTODIFF_ACTIVE_H_
