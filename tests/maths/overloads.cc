// Overload resolution, as a user's source sees it under each mix of standard headers.

#if defined(WITH_MATH_FIRST)
#include <math.h>
#endif

#include <ferrule/math.h>

#if defined(WITH_CSTDLIB)
#include <cstdlib>
#endif
#if defined(WITH_CMATH)
#include <cmath>
#endif
#if defined(WITH_EVERYTHING)
#include <math.h>
#include <stdlib.h>

#include <algorithm>
#include <complex>
#endif
#if defined(WITH_STD)
using namespace std;
#endif

using namespace ferrule;

#define CHECK(...) \
  if (!(__VA_ARGS__)) return __LINE__

template <class Want, class T>
bool is(T got, double value) {
  return std::is_same_v<detail::Compute<T>, Want> && static_cast<double>(got) == value;
}

template <class... T>
bool abs_is_right() {
  return ((abs(static_cast<T>(-1.5)) == -static_cast<T>(-1.5)) && ...);
}

/// What people write in a kernel that is generic in its float type.
template <class T>
int generic_kernel(const T x, int64_t size) {
  T a = 0.5, b{2}, zero{};
  const float v = x;
  const double w = x;
  CHECK(v == -3 && w == -3 && static_cast<int>(x) == -3 && T(size) == 4 && !zero && b);
  CHECK((x > 0 ? x : 0) == 0 && (x > 0 ? x : 0.25f * x) == -0.75 && (x < 0 ? -x : x) == 3);
  CHECK((x > 0 ? x * x : 0) == 0 && (x > 0 ? T(0) : exp(zero) - 1) == 0);
  CHECK(x / size == -0.75 && size * x == -12 && 1 - x == 4 && x * 0.5 == -1.5);
  a += x;
  a *= 2;
  a = a - b;
  ++a;
  CHECK(a == -6);
  auto sum = x * x;
  sum += x;
  sum = sum + 0.5f;
  float total = 0;
  total += sum;
  sum = x;
  CHECK(total == 6.5f && sum == x);
  CHECK(max(x, 0) == 0 && min(x, b) == x && clamp(x, -1, 1) == -1 && pow(x, 2) == 9);
  CHECK(sqrt(b * b) == 2 && rsqrt(b + b) == 0.5 && !isnan(x) && signbit(x) && lround(x) == -3);
  CHECK(fma(x, b, 1) == -5 && ldexp(x, 2) == -12 && modf(x / 2, &a) == -0.5 && a == -1);
  sincos(zero, &a, &b);
  CHECK(a == 0 && b == 1);
  return 0;
}

/// A scalar class of someone else's, which converts to `double`.
template <class T>
struct Tagged {
  T value;
  operator double() const { return value; }
};
template <class T>
int sin(Tagged<T>) {
  return 7;
}

extern "C" int first_failure(float x, float nan) {
  CHECK(abs_is_right<int8_t, int16_t, int32_t, int64_t, long long>());
  CHECK(abs_is_right<float, double, long double, half, bfloat16>());
  CHECK(abs(~0U) == ~0U && abs(~uint64_t{0}) == ~uint64_t{0} && abs(uint8_t{200}) == 200);
  enum { kNegative = -2 };
  CHECK(abs(kNegative) == 2 && max(kNegative, x) == 2 && pow(x, kNegative) == 0.25);
  CHECK(abs(true) && abs(-(int64_t{1} << 40)) == int64_t{1} << 40);
  CHECK(is<float>(abs(Complex<float>(3, 4)), 5));

  CHECK(is<float>(exp(x - 2), 1) && is<double>(exp(x - 2.0), 1) && is<double>(sqrt(int64_t{9}), 3));
  CHECK(is<float>(pow(x, 2), 4) && is<float>(pow(2, x), 4) && is<double>(pow(x, 2.0), 4));
  CHECK(is<double>(atan2(x - 2, 1.0), 0) && is<float>(hypot(x + 1, 4), 5));
  CHECK(is<float>(fma(x, x, 1), 5) && is<float>(fmod(x + 5, 4), 3) && is<float>(exp10(x), 100));
  CHECK(is<float>(max(x, 0), 2) && is<double>(max(x, 0.0), 2) && is<double>(max(x, 2.1), 2.1));
  CHECK(is<double>(clamp(x, 0.0, 0.1), 0.1) && is<double>(clamp(x, 0.0, 1.0), 1));
  CHECK(is<int64_t>(min(3, int64_t{1} << 40), 3) && is<int64_t>(min(-1, 2U), -1));
  CHECK(is<int64_t>(min(~uint64_t{0}, -1), -1) && is<uint64_t>(max(-1, uint64_t{2}), 2));
  CHECK(is<int>(clamp(-5, 0, 9), 0) && is<int64_t>(clamp(-5, 0, uint64_t{9}), 0));
  CHECK(isnan(max(nan, 0)) && isnan(min(0, nan)) && isnan(clamp(nan, 0, 1)));
  CHECK(fmax(nan, x) == x && fmin(x, nan) == x && lerp(x, 6.0f, 0.25f) == 3);
#if !defined(WITH_STD)  // Where `std::max` is the better match.
  CHECK(isnan(max(x, nan)) && isnan(max(nan, x)) && isnan(min(x, nan)) && isnan(min(nan, x)));
#endif
  CHECK(sin(Tagged<float>{0}) == 7);
#if !defined(__clang__)
  static_assert(sqrt(4.0f) == 2 && exp(0.0) == 1 && log(1) == 0 && pow(2.0f, 3) == 8);
#endif
  static_assert(max(1, 2.5) == 2.5 && min(3, 4L) == 3 && half(0.5) + 1 == 1.5);
  static_assert(sizeof(half) == 2 && std::is_trivial_v<half> && std::is_trivial_v<bfloat16>);

#if defined(WITH_EVERYTHING)
  const std::complex<float> theirs = Complex<float>(1, 2) * x;
  const Complex<double> ours = theirs;
  CHECK(theirs == std::complex<float>(2, 4) && real(ours) == 2 && imag(ours * theirs) == 16);
  CHECK(std::exp(x) == expf(x) && std::exp(x) == ferrule::exp(x) &&
        std::max(half(1), half(x)) == 2);
#if !defined(__clang__)
  static_assert(std::exp(0.0f) == 1 && std::cos(0.0) == 1 && std::signbit(-0.0f));
#endif
  float (*const pointer)(float) = expf;
  CHECK(pointer(x - 2) == 1);
#endif

  if (const int line = generic_kernel<float>(-3, 4)) return line;
  if (const int line = generic_kernel<double>(-3, 4)) return line;
  if (const int line = generic_kernel<half>(-3, 4)) return line;
  return generic_kernel<bfloat16>(-3, 4);
}
