// Conversions and arithmetic of the 16-bit floats, and complex maths, over arrays.

#include <ferrule/math.h>

using namespace ferrule;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP(name, In, Out, value)                                         \
  extern "C" void name(const In* xs, const In* ys, Out* out, int64_t n) { \
    for (int64_t i = 0; i < n; ++i) {                                     \
      [[maybe_unused]] const In x = xs[i], y = ys[i];                     \
      out[i] = value;                                                     \
    }                                                                     \
  }

#define NARROW(T)                                                                          \
  MAP(T##_widen, T, float, x)                                                              \
  MAP(T##_from_float, float, T, x)                                                         \
  MAP(T##_from_double, double, T, x)                                                       \
  MAP(T##_from_int, int32_t, T, x)                                                         \
  MAP(T##_formula, T, T, (x + y) / y - x)                                                  \
  MAP(T##_less, T, bool, x < y)                                                            \
  MAP(T##_equal, T, bool, x == y)                                                          \
  MAP(T##_magnitude, T, T, -abs(x))                                                        \
  extern "C" void T##_limits(const float*, float* out, int64_t) {                          \
    using Limits = std::numeric_limits<T>;                                                 \
    const float values[] = {Limits::max(),        Limits::lowest(),  Limits::min(),        \
                            Limits::denorm_min(), Limits::epsilon(), Limits::infinity(),   \
                            Limits::quiet_NaN(),  Limits::digits,    Limits::max_exponent, \
                            Limits::min_exponent};                                         \
    __builtin_memcpy(out, values, sizeof values);                                          \
  }
NARROW(half)
NARROW(bfloat16)

#define COMPLEX(name, value)                               \
  MAP(name##_float, Complex<float>, Complex<float>, value) \
  MAP(name##_double, Complex<double>, Complex<double>, value)
// NOLINTEND(bugprone-macro-parentheses)
#define FUNCTION(name) COMPLEX(name, name(x))
COMPLEX(multiply, x* y)
COMPLEX(divide, x / y)
COMPLEX(mixed, (2 - x) * y.real() + 1 / y)
COMPLEX(power, pow(x, y))
COMPLEX(whole_power, pow(x, -3))
COMPLEX(polar, polar(x.real(), y.real()))
FUNCTION(abs)
FUNCTION(arg)
FUNCTION(norm)
FUNCTION(conj)
FUNCTION(exp)
FUNCTION(log)
FUNCTION(log10)
FUNCTION(sqrt)
FUNCTION(sin)
FUNCTION(cos)
FUNCTION(tan)
FUNCTION(sinh)
FUNCTION(cosh)
FUNCTION(tanh)
FUNCTION(asin)
FUNCTION(acos)
FUNCTION(atan)
FUNCTION(asinh)
FUNCTION(acosh)
FUNCTION(atanh)

#define POWER(name, exponent) MAP(pow_##name, float, float, pow(x, exponent))
POWER(0, 0)
POWER(3, 3)
POWER(minus_2, -2.0f)
POWER(13, 13)
POWER(root, 0.5f)
POWER(minus_root, -0.5f)
POWER(three_halves, 1.5f)
POWER(large_odd, (int64_t{1} << 40) + 1)
POWER(variable, static_cast<int>(y))
