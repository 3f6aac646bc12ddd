// `Complex<T>` and its arithmetic. Its maths functions are in math/complex.h.

#pragma once

#include "ferrule/scalar/traits.h"

namespace ferrule {
namespace detail {

/// `std::complex`, or a class like it, recognised without its header.
template <class Z>
concept ForeignComplex = !kIsComplex<Z> && requires(const Z z) {
  requires std::is_floating_point_v<typename Z::value_type>;
  Z(z.real(), z.imag());
};

}  // namespace detail

/// A complex number, laid out as `std::complex<T>`, for the host and the device.
template <class T>
class Complex {
 public:
  using value_type = T;

  FERRULE_FORCE_INLINE constexpr Complex() : real_(), imag_() {}
  FERRULE_FORCE_INLINE constexpr Complex(T real, T imag) : real_(real), imag_(imag) {}

  template <class A>
  requires detail::Real<A> || std::is_same_v<A, T> FERRULE_FORCE_INLINE constexpr Complex(A real)
      : real_(static_cast<T>(real)), imag_() {}

  template <class U>
  FERRULE_FORCE_INLINE constexpr Complex(const Complex<U>& z)
      : real_(static_cast<T>(z.real())), imag_(static_cast<T>(z.imag())) {}

  template <detail::ForeignComplex Z>
  constexpr Complex(const Z& z)
      : real_(static_cast<T>(z.real())), imag_(static_cast<T>(z.imag())) {}

  template <detail::ForeignComplex Z>
  requires std::is_same_v<typename Z::value_type, T>
  constexpr operator Z() const { return Z(real_, imag_); }

  FERRULE_FORCE_INLINE constexpr T real() const { return real_; }
  FERRULE_FORCE_INLINE constexpr T imag() const { return imag_; }
  FERRULE_FORCE_INLINE constexpr void real(T value) { real_ = value; }
  FERRULE_FORCE_INLINE constexpr void imag(T value) { imag_ = value; }

  // Found through their argument only: many programs have a type named `real`.
  FERRULE_FORCE_INLINE friend constexpr T real(const Complex& z) { return z.real_; }
  FERRULE_FORCE_INLINE friend constexpr T imag(const Complex& z) { return z.imag_; }

 private:
  T real_, imag_;
};

namespace detail {

template <class T>
struct PartOf : std::type_identity<T> {};
template <class Z>
requires kIsComplex<Z> || ForeignComplex<Z>
struct PartOf<Z> : std::type_identity<typename Z::value_type> {
};

/// The type of the real part of a real or complex `T`.
template <class T>
using Part = typename PartOf<T>::type;

template <class Z, class B>
concept OperandFor = kIsComplex<Z> &&
    (kIsComplex<B> || Real<B> || ForeignComplex<B> || std::is_same_v<B, Part<Z>>);

template <class A, class B>
concept ComplexOperands = OperandFor<A, B> || OperandFor<B, A>;

template <class A, class B>
using ComplexResult = Complex<decltype(Compute<Part<A>>() + Compute<Part<B>>())>;

/// Converts an operand to the precision of `Z`. A real one stays real: giving it an imaginary zero
/// would cost time, and turn infinities into NaN.
template <class Z, class A>
FERRULE_FORCE_INLINE constexpr auto operand(A a) {
  return static_cast<std::conditional_t<std::is_same_v<A, Part<A>>, Part<Z>, Z>>(a);
}

template <class A, class B>
FERRULE_FORCE_INLINE constexpr auto complex_add(A a, B b) {
  if constexpr (!kIsComplex<A>) {
    return B(a + b.real(), b.imag());
  } else if constexpr (!kIsComplex<B>) {
    return A(a.real() + b, a.imag());
  } else {
    return A(a.real() + b.real(), a.imag() + b.imag());
  }
}

template <class A, class B>
FERRULE_FORCE_INLINE constexpr auto complex_multiply(A a, B b) {
  if constexpr (!kIsComplex<A>) {
    return B(a * b.real(), a * b.imag());
  } else if constexpr (!kIsComplex<B>) {
    return A(a.real() * b, a.imag() * b);
  } else {
    return A(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
  }
}

/// Smith's method, which never squares the divisor, with selections in place of branches.
template <class A, class B>
FERRULE_FORCE_INLINE constexpr auto complex_divide(A a, B b) {
  if constexpr (!kIsComplex<B>) {
    return A(a.real() / b, a.imag() / b);
  } else {
    using T = Part<B>;
    const B top(a);
    const T c = b.real(), d = b.imag();
    const bool turn = (c < 0 ? -c : c) < (d < 0 ? -d : d);  // Then both are multiplied by -i.
    const T large = turn ? d : c, small = turn ? -c : d;
    const T x = turn ? top.imag() : top.real(), y = turn ? -top.real() : top.imag();
    const T ratio = small / (large == 0 ? T(1) : large);
    // Halving keeps the sums finite near the top of the range.
    const T scale = (large < 0 ? -large : large) > 1 ? T(0.5) : T(1);
    const T bottom = large * scale + small * scale * ratio;
    return B((x * scale + y * scale * ratio) / bottom, (y * scale - x * scale * ratio) / bottom);
  }
}

}  // namespace detail

template <class T>
FERRULE_FORCE_INLINE constexpr Complex<T> operator+(Complex<T> z) {
  return z;
}

template <class T>
FERRULE_FORCE_INLINE constexpr Complex<T> operator-(Complex<T> z) {
  return {-z.real(), -z.imag()};
}

#define FERRULE_ARITHMETIC(op, function, sign)                                                  \
  template <class A, class B>                                                                   \
  requires detail::ComplexOperands<A, B> FERRULE_FORCE_INLINE constexpr auto operator op(A a,   \
                                                                                         B b) { \
    using Z = detail::ComplexResult<A, B>;                                                      \
    return detail::function(detail::operand<Z>(a), sign detail::operand<Z>(b));                 \
  }                                                                                             \
  template <class T, class B>                                                                   \
  requires detail::OperandFor<Complex<T>, B> FERRULE_FORCE_INLINE constexpr Complex<T>&         \
  operator op##=(Complex<T>& a, B b) {                                                          \
    return a = a op b;                                                                          \
  }
FERRULE_ARITHMETIC(+, complex_add, )
FERRULE_ARITHMETIC(-, complex_add, -)
FERRULE_ARITHMETIC(*, complex_multiply, )
FERRULE_ARITHMETIC(/, complex_divide, )
#undef FERRULE_ARITHMETIC

template <class T, class B>
requires detail::OperandFor<Complex<T>, B> FERRULE_FORCE_INLINE constexpr bool operator==(
    Complex<T> a, B b) {
  const detail::ComplexResult<T, B> z(b);
  return a.real() == z.real() && a.imag() == z.imag();
}

}  // namespace ferrule
