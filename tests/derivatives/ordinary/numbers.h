// Mixed precision, the C library's names, and `std::complex`.

#include <math.h>

#include <complex>
#include <numbers>

/// The rows are whole multiples of this step, so it gives its argument, with no slope.
inline T rounded(T v) { return std::round(v * 4096) / 4096; }

CASE(mixed_precision) {
  double sum = 0;
  for (int i = 0; i < n; ++i) sum += static_cast<Narrow>(x[i]) * 1e-60 * x[0];
  return sum * 1e60;
}

CASE(c_names) {
  const double v = x[0], w = 3 + x[1] / 4;
  double whole;
  int exponent;
  return ::sin(v) * ::pow(w, v) + ::atan2(v, w) + ::hypot(v, w) + ::fmax(v, x[2]) + ::cbrt(w) +
         ::modf(w, &whole) * ::frexp(w, &exponent) + ::scalbn(v, 2) + ::erf(v) + ::tgamma(w) +
         ::pow(w, 0.5) + ::pow(2.0, v) + ::pow(10.0, v / 4) + ::fmod(w, 0.7) + ::log1p(w);
}

CASE(standard_names) {
  const T v = x[0], w = 3 + x[1] / 4;
  return std::hypot(v, w, x[2]) + std::lerp(v, w, x[3]) + std::pow(v, 3) + std::pow(w, n) / 9999 +
         std::fma(v, w, v) * std::numbers::pi_v<T> + std::copysign(w, v) + std::abs(x[4]);
}

CASE(shortcuts_of_the_library) {
  const T one = 1 + x[0] - rounded(x[0]), zero = x[1] - rounded(x[1]);
  const std::complex<T> real(3 + x[2], zero);
  return std::lerp(x[3], x[4], one) + std::lerp(x[5] + zero, x[5], x[6]) +
         std::pow(real, T(1.5)).imag();
}

CASE(complex_arithmetic) {
  const std::complex<T> z(x[0], x[1]), w(x[2] + 4, x[3]);
  std::complex<T> all[8];
  for (int i = 0; i < n; ++i) all[i] = z * x[i] / w + std::conj(z) * w;
  return std::norm(all[slot(x[4], 8)]) + (T(1) / w).imag() + std::abs(z) * std::arg(w);
}

CASE(complex_functions) {
  const std::complex<T> z(x[0] / 4, x[1] / 4), w(x[2] + 4, x[3]);
  const auto sum = std::exp(z) * std::log(w) + std::sqrt(w) + std::pow(w, z) + std::pow(z, 3) +
                   std::tanh(z) + std::asin(z) + std::polar(w.real(), x[4]) + std::log10(w);
  return sum.real() + 2 * sum.imag();
}
