// The maths functions of `Complex<T>`. Branch cuts are those of C++, with signed zeros.
//
// A formula that chooses its way by a value has the wrong derivative where the choice changes. Each
// such formula is therefore `like` a smooth one, which is computed only for a derivative.

#pragma once

#include "ferrule/math/functions.h"
#include "ferrule/scalar/complex.h"

namespace ferrule {
namespace detail {

template <class T>
FERRULE_FORCE_INLINE constexpr Complex<T> times_i(Complex<T> z) {
  return {-z.imag(), z.real()};
}

/// A product in which an exact zero outweighs an overflow: `exp` of a real number stays real.
template <class T>
FERRULE_FORCE_INLINE T scale_by(T value, T factor) {
  return math::like(math::select(value == 0, value, value * factor), value * factor);
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> like(Complex<T> z, Complex<T> other) {
  return {math::like(z.real(), other.real()), math::like(z.imag(), other.imag())};
}

}  // namespace detail

template <class T>
FERRULE_FORCE_INLINE constexpr Complex<T> conj(Complex<T> z) {
  return {z.real(), -z.imag()};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> stop_gradient(Complex<T> z) {
  return detail::like(z, Complex<T>());
}

/// The square of the magnitude.
template <class T>
FERRULE_FORCE_INLINE constexpr T norm(Complex<T> z) {
  return z.real() * z.real() + z.imag() * z.imag();
}

template <class T>
FERRULE_FORCE_INLINE T abs(Complex<T> z) {
  const T size = hypot(z.real(), z.imag());
  return detail::math::like(size, size == 0 ? T(0) : size);  // JAX gives it no slope at zero.
}

template <class T>
FERRULE_FORCE_INLINE T arg(Complex<T> z) {
  return atan2(z.imag(), z.real());
}

template <class T>
FERRULE_FORCE_INLINE bool isnan(Complex<T> z) {
  return isnan(z.real()) || isnan(z.imag());
}

template <class T>
FERRULE_FORCE_INLINE bool isinf(Complex<T> z) {
  return isinf(z.real()) || isinf(z.imag());
}

template <class T>
FERRULE_FORCE_INLINE bool isfinite(Complex<T> z) {
  return isfinite(z.real()) && isfinite(z.imag());
}

// clang-format off
/// For kernels that take real and complex types alike.
template <class... A> requires detail::Reals<1, A...>
FERRULE_FORCE_INLINE constexpr auto conj(A... a) {
  return (a, ...);
}

template <class A, class... B> requires detail::Reals<2, A, B...>
FERRULE_FORCE_INLINE auto polar(A radius, B... angle) {
  const auto r = detail::promote<A, B...>(radius), t = detail::promote<A, B...>(angle...);
  return Complex(r * cos(t), r * sin(t));
}
// clang-format on

template <class T>
FERRULE_FORCE_INLINE Complex<T> exp(Complex<T> z) {
  const T radius = exp(z.real());
  return {radius * cos(z.imag()), detail::scale_by(sin(z.imag()), radius)};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> log(Complex<T> z) {
  const T large = fmax(fabs(z.real()), fabs(z.imag())),
          small = fmin(fabs(z.real()), fabs(z.imag()));
  // Near the unit circle, the rounding of the magnitude would be all that its logarithm shows.
  const T near = log1p(fma(small, small, (large - 1) * (large + 1))) / 2;
  const bool is_near = large > T(0.5) && large < 2 && !isnan(z);
  const T far = log(abs(z));
  return {detail::math::like(detail::math::select(is_near, near, far), far), arg(z)};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> log2(Complex<T> z) {
  return log(z) * T(1.4426950408889634);
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> log10(Complex<T> z) {
  return log(z) * T(0.4342944819032518);
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> sqrt(Complex<T> z) {
  using detail::math::select;
  const T x = fabs(z.real()), y = fabs(z.imag());
  const T scale = x + y > 1 ? T(0.25) : T(4);  // Keeps the sum below from overflowing.
  const T root = sqrt((x * scale + hypot(x * scale, y * scale)) / 2) * (x + y > 1 ? T(2) : T(0.5));
  const T large = select(isinf(y), y, root);
  const T small = select(y == 0 || isinf(y), y, y / (2 * root));
  const bool left = z.real() < 0;
  const Complex<T> result(left ? small : large, copysign(left ? large : small, z.imag()));
#if defined(FERRULE_READING)
  return detail::like(result, polar(sqrt(abs(z)), arg(z) / 2));
#else
  return result;
#endif
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> rsqrt(Complex<T> z) {
  return 1 / sqrt(z);
}

/// A whole exponent multiplies, so that `pow(z, 2)` is `z * z`.
template <class A, class B>
requires detail::ComplexOperands<A, B> FERRULE_FORCE_INLINE auto pow(A a, B b) {
  using Z = detail::ComplexResult<A, B>;
  if constexpr (std::is_integral_v<B>) {
    const bool negative = static_cast<double>(b) < 0;
    const auto count = negative ? 0 - static_cast<uint64_t>(b) : static_cast<uint64_t>(b);
    Z result = count & 1 ? a : Z(1);
    for (uint64_t rest = count >> 1; rest != 0; rest >>= 1) {
      a *= a;
      if (rest & 1) result *= a;
    }
    return negative ? 1 / result : result;
  } else {
    const Z base(a), exponent(b), general = exp(detail::operand<Z>(b) * log(base));
    if (exponent == 0) return detail::like(Z(1), general);
    if (base != 0 || !(exponent.real() > 0)) return general;
    Z power = base;
    for (int whole = 1; whole <= 4; ++whole, power *= base) {  // To the highest derivative.
      if (exponent == whole) return detail::like(Z(0), power);
    }
    return Z(0);
  }
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> sinh(Complex<T> z) {
  return {sinh(z.real()) * cos(z.imag()), detail::scale_by(sin(z.imag()), cosh(z.real()))};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> cosh(Complex<T> z) {
  const T sine = sin(z.imag()), sign = copysign(T(1), z.real());
  const T imag = detail::scale_by(sine * sign, sinh(fabs(z.real())));
  return {cosh(z.real()) * cos(z.imag()), detail::math::like(imag, sine * sinh(z.real()))};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> tanh(Complex<T> z) {
  // Past 40, the result is within a rounding of one, and the squares below would overflow.
  const T x = detail::math::min(detail::math::max(z.real(), T(-40)), T(40));
  const T s = sinh(x), c = cos(z.imag()), bottom = s * s + c * c;
  return {s * cosh(x) / bottom, sin(z.imag()) * c / bottom};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> cos(Complex<T> z) {
  return cosh(detail::times_i(z));
}

// The inverse functions use Kahan's identities, which do not cancel.

template <class T>
FERRULE_FORCE_INLINE Complex<T> asin(Complex<T> z) {
  const Complex<T> a = sqrt(1 - z), b = sqrt(1 + z);
  return {atan2(z.real(), (a * b).real()), asinh((conj(a) * b).imag())};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> acos(Complex<T> z) {
  const Complex<T> a = sqrt(1 - z), b = sqrt(1 + z);
  return {2 * atan2(a.real(), b.real()), asinh((conj(b) * a).imag())};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> acosh(Complex<T> z) {
  const Complex<T> a = sqrt(z - 1), b = sqrt(z + 1);
  return {asinh((conj(a) * b).real()), 2 * atan2(a.imag(), b.real())};
}

template <class T>
FERRULE_FORCE_INLINE Complex<T> atanh(Complex<T> z) {
  const T x = fabs(z.real()), y = z.imag(), distance = hypot(1 - x, y);
  const T real = copysign(log1p(x / distance * 4 / distance) / 4, z.real());
  return {detail::math::like(real, log(abs(1 + z) / abs(1 - z)) / 2),
          atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

/// Defines `name(z)` as `other(i z) / i`.
#define FERRULE_TURNED(name, other)                      \
  template <class T>                                     \
  FERRULE_FORCE_INLINE Complex<T> name(Complex<T> z) {   \
    const Complex<T> turned = other(detail::times_i(z)); \
    return {turned.imag(), -turned.real()};              \
  }
FERRULE_TURNED(sin, sinh)
FERRULE_TURNED(tan, tanh)
FERRULE_TURNED(asinh, asin)
FERRULE_TURNED(atan, atanh)
#undef FERRULE_TURNED

}  // namespace ferrule
