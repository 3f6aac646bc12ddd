// Values with several parts, `Complex` and the user's plain structs: each part has its own lanes.
//
// A record's `Lanes` has `ferrule_zip(f, records...)`, which applies `f` to matching parts.

#ifndef FERRULE_LANES_RECORDS_H_
#define FERRULE_LANES_RECORDS_H_

#include "ferrule/lanes/control.h"

namespace ferrule::detail::lanes {

template <class F>
struct Lanes<Complex<F>> {
  Lanes<F> re, im;

  FERRULE_FORCE_INLINE Lanes<F> real() const { return re; }
  FERRULE_FORCE_INLINE Lanes<F> imag() const { return im; }

  FERRULE_FORCE_INLINE static Lanes ferrule_zip(auto f, const auto&... z) {
    return {f(z.re...), f(z.im...)};
  }
};

template <class F>
struct Spilled<Complex<F>> {
  FERRULE_FORCE_INLINE explicit Spilled(const Lanes<Complex<F>>& z) : re(z.re), im(z.im) {}
  FERRULE_FORCE_INLINE Complex<F> operator[](int lane) const { return {re[lane], im[lane]}; }

  Spilled<F> re, im;
};

template <class A, class B>
concept ComplexLanes = (Varying<A> || Varying<B>)&&ComplexOperands<Scalar<A>, Scalar<B>>;

/// An operand of `Z`'s arithmetic, in the form that the scalar code takes. A real one stays real.
template <class Z, class A>
FERRULE_FORCE_INLINE auto in_parts(const A& a) {
  if constexpr (kIsComplex<Scalar<A>>) {
    Lanes<Z> z = spread<Z>(a);
    return Complex<Lanes<Part<Z>>>(z.re, z.im);
  } else {
    return spread<Part<Z>>(a);
  }
}

#define FERRULE_OPERATOR(op, function)                                                        \
  template <class A, class B>                                                                 \
  requires ComplexLanes<A, B> FERRULE_FORCE_INLINE auto operator op(const A& a, const B& b) { \
    using Z = Common<A, B>;                                                                   \
    auto z = detail::function(in_parts<Z>(a), in_parts<Z>(b));                                \
    return Lanes<Z>{z.real(), z.imag()};                                                      \
  }
FERRULE_OPERATOR(+, add)
FERRULE_OPERATOR(-, subtract)
FERRULE_OPERATOR(*, multiply)
#undef FERRULE_OPERATOR

template <class A, class B>
requires ComplexLanes<A, B> FERRULE_FORCE_INLINE auto operator/(const A& a, const B& b) {
  using Z = Common<A, B>;
  if constexpr (kIsComplex<Scalar<B>>) {
    return each<Z>([](auto x, auto y) { return x / y; }, a, b);
  } else {
    auto z = detail::divide(in_parts<Z>(a), in_parts<Z>(b));
    return Lanes<Z>{z.real(), z.imag()};
  }
}

template <class F>
FERRULE_FORCE_INLINE Lanes<Complex<F>> operator-(const Lanes<Complex<F>>& z) {
  return {-z.re, -z.im};
}

/// Initialises one part of a record, whatever its type.
template <bool ByLanes, class A>
struct Into {
  const A& value;

  template <Plain T>
  requires(!ByLanes) FERRULE_FORCE_INLINE operator T() const { return static_cast<T>(value); }

  template <class T>
  requires ByLanes FERRULE_FORCE_INLINE operator Lanes<T>() const { return spread<T>(value); }
};

/// `T{parts...}`.
template <class T, class... A>
FERRULE_FORCE_INLINE auto make(const A&... parts) {
  using Own = std::remove_cv_t<T>;
  constexpr bool kByLanes = (Varying<A> || ...);
  static_assert(kIsRecord<Own>, "a number is made from several values");
  if constexpr (!kByLanes && kIsComplex<Own>) {
    return Own(static_cast<Part<Own>>(parts)...);
  } else {
    return std::conditional_t<kByLanes, Lanes<Own>, Own>{Into<kByLanes, A>{parts}...};
  }
}

template <class S, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <class... P, template <class...> class Template>
inline constexpr bool kIsInstance<Template<P...>, Template> = true;

}  // namespace ferrule::detail::lanes

/// Gives lanes to the structs `ferrule_S` that pass `test`. `fields` declares each with
/// FERRULE_FIELD, and `zipped` lists each with FERRULE_ZIP.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_LANES_RECORD(test, fields, zipped)                                        \
  namespace ferrule::detail::lanes {                                                      \
  template <class ferrule_S>                                                              \
  requires test inline constexpr bool kIsRecord<ferrule_S> =                              \
      std::is_aggregate_v<ferrule_S> && std::is_trivial_v<ferrule_S>;                     \
  template <class ferrule_S>                                                              \
  requires test struct Lanes<ferrule_S> {                                                 \
    fields FERRULE_FORCE_INLINE static Lanes ferrule_zip(auto f, const auto&... record) { \
      return {FERRULE_UNWRAP zipped};                                                     \
    }                                                                                     \
  };                                                                                      \
  }
#define FERRULE_FIELD(name) Lanes<decltype(ferrule_S::name)> name;
// NOLINTEND(bugprone-macro-parentheses)
#define FERRULE_ZIP(name) f(record.name...)

#endif  // FERRULE_LANES_RECORDS_H_
