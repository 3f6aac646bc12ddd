// g++ takes `constexpr double k = std::sqrt(2.0)`, and Clang does not. For a source that needs it,
// these overloads win over the library's. In a constant they compute in `long double`, and round.
// It includes nothing, so that it can also stand before text that is already preprocessed.

#pragma once

namespace ferrule::detail::constant {

using Long = long double;

inline constexpr Long kHalfPi = 1.570796326794896619231321691639751442L;
inline constexpr Long kLogOfTwo = 0.693147180559945309417232121458176568L;

/// Nothing defines it, and no constant can call it.
Long out_of_range();

constexpr Long trunc(Long x) { return static_cast<long long>(x); }
constexpr Long floor(Long x) { return trunc(x) - (trunc(x) > x); }
constexpr Long ceil(Long x) { return -floor(-x); }
constexpr Long round(Long x) { return trunc(x + (x < 0 ? -0.5L : 0.5L)); }
constexpr Long fabs(Long x) { return x < 0 ? -x : x; }

/// The sum of `sign^k x^(first + 2k) / (first + 2k)!`, for `x` of at most about one.
constexpr Long series(Long x, int first, int sign) {
  Long sum = 1;
  for (int k = 40 + first; k > 1; k -= 2) sum = 1 + sign * sum * x * x / (k * (k - 1));
  return first ? x * sum : sum;
}

/// `atanh` or, with a negative `sign`, `atan`, for `x` of at most a half.
constexpr Long inverse_series(Long x, int sign) {
  Long sum = 0;
  for (int k = 121; k > 0; k -= 2) sum = Long(1) / k + sign * sum * x * x;
  return x * sum;
}

constexpr Long sqrt(Long x) {
  if (x <= 0) return x == 0 ? x : out_of_range();
  for (Long root = x + 1;; root = (root + x / root) / 2) {
    if ((root + x / root) / 2 >= root) return root;
  }
}

constexpr Long exp2(Long x) {
  const Long rest = (x - round(x)) * kLogOfTwo;
  Long power = series(rest, 0, 1) + series(rest, 1, 1);
  for (Long k = fabs(round(x)); k > 0; --k) power *= x < 0 ? 0.5L : 2;
  return power;
}

constexpr Long log2(Long x) {
  if (x <= 0) return out_of_range();
  int whole = 0;
  for (; x > 1.5L; x /= 2) ++whole;
  for (; x < 0.75L; x *= 2) --whole;
  return whole + 2 * inverse_series((x - 1) / (x + 1), 1) / kLogOfTwo;
}

constexpr Long pow(Long x, Long y) {
  if (y != trunc(y)) return x == 0 && y > 0 ? 0 : exp2(y * log2(x));
  if (y <= 0) return y == 0 ? 1 : 1 / pow(x, -y);
  const Long half = pow(x, trunc(y / 2));
  return half * half * (trunc(y / 2) == y / 2 ? 1 : x);
}

/// The sine of `x` and `more` right angles. Each part of a right angle multiplies exactly.
constexpr Long turned_sine(Long x, int more) {
  if (fabs(x) > 1e6L) return out_of_range();
  const Long turns = round(x / kHalfPi);
  const Long rest =
      x - turns * 0x1.921fb544p0L - turns * 0x1.0b4611a6p-34L - turns * 0x1.3198a2e037073448p-69L;
  const int quarter = (static_cast<int>(turns) + more) & 3;
  return (quarter < 2 ? 1 : -1) * series(rest, 1 - quarter % 2, -1);
}

constexpr Long atan2(Long y, Long x) {
  if (__builtin_signbit(y)) return -atan2(-y, x);
  if (__builtin_signbit(x)) return 2 * kHalfPi - atan2(y, -x);
  if (y > x / 2) return 2 * atan2(y, x + sqrt(x * x + y * y));
  return y == 0 ? 0 : inverse_series(y / x, -1);
}

constexpr Long exp(Long x) { return exp2(x / kLogOfTwo); }
constexpr Long log(Long x) { return log2(x) * kLogOfTwo; }
constexpr Long log10(Long x) { return log2(x) / log2(10); }
constexpr Long cbrt(Long x) { return x < 0 ? -cbrt(-x) : pow(x, Long(1) / 3); }
constexpr Long sin(Long x) { return turned_sine(x, 0); }
constexpr Long cos(Long x) { return turned_sine(x, 1); }
constexpr Long tan(Long x) { return sin(x) / cos(x); }
constexpr Long atan(Long x) { return atan2(x, 1); }
constexpr Long asin(Long x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
constexpr Long acos(Long x) { return atan2(sqrt((1 - x) * (1 + x)), x); }
constexpr Long sinh(Long x) { return fabs(x) < 1 ? series(x, 1, 1) : (exp(x) - exp(-x)) / 2; }
constexpr Long cosh(Long x) { return (exp(x) + exp(-x)) / 2; }
constexpr Long tanh(Long x) { return sinh(x) / cosh(x); }

}  // namespace ferrule::detail::constant

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_OVERLOAD(F, called, name, suffix, params, ...)                \
  constexpr F called params noexcept __attribute__((enable_if(true, ""))) {   \
    return __builtin_is_constant_evaluated()                                  \
               ? static_cast<F>(ferrule::detail::constant::name(__VA_ARGS__)) \
               : __builtin_##name##suffix(__VA_ARGS__);                       \
  }
#define FERRULE_UNARY(name)                                                   \
  FERRULE_OVERLOAD(double, name, name, , (double x), x)                       \
  FERRULE_OVERLOAD(float, name##f, name, f, (float x), x)                     \
  namespace std {                                                             \
  FERRULE_OVERLOAD(float, name, name, f, (float x), x)                        \
  template <class A>                                                          \
  requires(__is_integral(A)) FERRULE_OVERLOAD(double, name, name, , (A x), x) \
  }
#define FERRULE_BINARY(name)                                          \
  FERRULE_OVERLOAD(double, name, name, , (double x, double y), x, y)  \
  FERRULE_OVERLOAD(float, name##f, name, f, (float x, float y), x, y) \
  namespace std {                                                     \
  FERRULE_OVERLOAD(float, name, name, f, (float x, float y), x, y)    \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FERRULE_UNARY(trunc) FERRULE_UNARY(floor) FERRULE_UNARY(ceil) FERRULE_UNARY(round)
FERRULE_UNARY(fabs) FERRULE_UNARY(sqrt) FERRULE_UNARY(cbrt) FERRULE_UNARY(exp) FERRULE_UNARY(exp2)
FERRULE_UNARY(log) FERRULE_UNARY(log2) FERRULE_UNARY(log10) FERRULE_UNARY(sin) FERRULE_UNARY(cos)
FERRULE_UNARY(tan) FERRULE_UNARY(asin) FERRULE_UNARY(acos) FERRULE_UNARY(atan) FERRULE_UNARY(sinh)
FERRULE_UNARY(cosh) FERRULE_UNARY(tanh) FERRULE_BINARY(pow) FERRULE_BINARY(atan2)
#undef FERRULE_BINARY
#undef FERRULE_UNARY
#undef FERRULE_OVERLOAD
