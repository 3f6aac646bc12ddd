// CUDA's maths functions and intrinsics that the C library lacks.
//
// The fast intrinsics (`__expf`, ...) are as exact here as the functions that they approximate.

#pragma once

#include <math.h>
#include <stdlib.h>

#include <concepts>
#include <limits>

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

namespace ferrule::cudasim {

/// A float's conversion to an integer, which on a GPU saturates.
template <class Integer>
Integer saturate(double x) {
  using Limits = std::numeric_limits<Integer>;
  if (x != x) return sizeof(Integer) == 8 ? static_cast<Integer>(1ULL << 63) : 0;
  if (x <= static_cast<double>(Limits::min())) return Limits::min();
  return x >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Integer>(x);
}

/// The x for which erfc(x) = y, by Newton's method on the logarithm, which is concave.
inline double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
  if (y > 1) return -inverse_erfc(2 - y);
  long double x = sqrtl(-logl(y));
  for (int step = 0; step < 8; ++step) {
    x += logl(erfcl(x) / y) * erfcl(x) / (M_2_SQRTPI * expl(-x * x));
  }
  return static_cast<double>(x);
}

inline double inverse_erf(double y) {
  if (!(fabs(y) < 0.5)) return copysign(inverse_erfc(1 - fabs(y)), y);
  double x = y / M_2_SQRTPI;
  for (int step = 0; step < 5; ++step) x -= (erf(x) - y) / (M_2_SQRTPI * exp(-x * x));
  return x;
}

inline double scaled_erfc(double x) {
  if (x < 25) return static_cast<double>(expl(static_cast<long double>(x) * x) * erfcl(x));
  double sum = 1, term = 1;
  for (int k = 1; k < 10; ++k) sum += term *= (1 - 2 * k) / (2 * x * x);
  return sum * M_2_SQRTPI / 2 / x;
}

/// sin(pi x), exact at whole and half numbers.
inline double sin_pi(double x) {
  const double turn = remainder(x, 2);
  return sin(M_PI * (fabs(turn) > 0.5 ? copysign(1, turn) - turn : turn));
}

}  // namespace ferrule::cudasim

// The C library declares these names without exporting them.
#define __expf expf
#define __exp2f exp2f
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

// `noexcept`, to match the newer C libraries that declare some of them.
#define FERRULE_UNARY(name, value)                                                       \
  inline double name(double x) noexcept { return value; }                                \
  inline float name##f(float x) noexcept { return static_cast<float>(name(double{x})); } \
  float name(std::same_as<float> auto x) { return name##f(x); }
FERRULE_UNARY(rsqrt, 1 / sqrt(x))
FERRULE_UNARY(rcbrt, 1 / cbrt(x))
FERRULE_UNARY(sinpi, ::ferrule::cudasim::sin_pi(x))
FERRULE_UNARY(cospi, ::ferrule::cudasim::sin_pi(0.5 - fabs(remainder(x, 2))))
FERRULE_UNARY(erfinv, ::ferrule::cudasim::inverse_erf(x))
FERRULE_UNARY(erfcinv, ::ferrule::cudasim::inverse_erfc(x))
FERRULE_UNARY(erfcx, ::ferrule::cudasim::scaled_erfc(x))
FERRULE_UNARY(normcdf, erfc(-x* M_SQRT1_2) / 2)
FERRULE_UNARY(normcdfinv, -M_SQRT2* ::ferrule::cudasim::inverse_erfc(2 * x))
#undef FERRULE_UNARY

#define FERRULE_GEOMETRY(T, f)                                                       \
  inline T rhypot##f(T x, T y) { return 1 / hypot(x, y); }                           \
  inline T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); }                \
  inline T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); }              \
  inline T norm4d##f(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); } \
  inline T rnorm4d##f(T x, T y, T z, T w) { return 1 / norm4d##f(x, y, z, w); }      \
  inline void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
FERRULE_GEOMETRY(float, f)
FERRULE_GEOMETRY(double, )
#undef FERRULE_GEOMETRY

inline void sincos(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
inline float fdividef(float x, float y) { return x / y; }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define FERRULE_ROUNDED(T, f)                        \
  inline T __##f##add_rn(T x, T y) { return x + y; } \
  inline T __##f##sub_rn(T x, T y) { return x - y; } \
  inline T __##f##mul_rn(T x, T y) { return x * y; } \
  inline T __##f##div_rn(T x, T y) { return x / y; } \
  inline T __##f##rcp_rn(T x) { return 1 / x; }      \
  inline T __##f##sqrt_rn(T x) { return sqrt(x); }
FERRULE_ROUNDED(float, f)
FERRULE_ROUNDED(double, d)
#undef FERRULE_ROUNDED

/// `from2to_rn` and the other three rounding modes, for a `From` that converts to a double.
#define FERRULE_CUDASIM_TO_INTEGER(name, From, To)                                           \
  inline To name##_rn(From x) { return ::ferrule::cudasim::saturate<To>(rint(double(x))); }  \
  inline To name##_rz(From x) { return ::ferrule::cudasim::saturate<To>(trunc(double(x))); } \
  inline To name##_ru(From x) { return ::ferrule::cudasim::saturate<To>(ceil(double(x))); }  \
  inline To name##_rd(From x) { return ::ferrule::cudasim::saturate<To>(floor(double(x))); }
#define FERRULE_INTEGER(name, T)                                          \
  FERRULE_CUDASIM_TO_INTEGER(__float2##name, float, T)                    \
  FERRULE_CUDASIM_TO_INTEGER(__double2##name, double, T)                  \
  inline float __##name##2float_rn(T x) { return static_cast<float>(x); } \
  inline double __##name##2double_rn(T x) { return static_cast<double>(x); }
FERRULE_INTEGER(int, int)
FERRULE_INTEGER(uint, unsigned)
FERRULE_INTEGER(ll, long long)
FERRULE_INTEGER(ull, unsigned long long)
#undef FERRULE_INTEGER

inline float __double2float_rn(double x) { return static_cast<float>(x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return static_cast<int>(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return static_cast<int>(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(static_cast<long long>(high) << 32 | static_cast<unsigned>(low));
}

#if defined(FERRULE_OWN_ORDER)  // As in ferrule/cuda/prelude.h.
#define min ferrule_cuda_min
#define max ferrule_cuda_max
#endif

#define FERRULE_EXTREMES(Result, A, B)                                  \
  inline Result min(A a, B b) { return (Result)b < (Result)a ? b : a; } \
  inline Result max(A a, B b) { return (Result)a < (Result)b ? b : a; }
#define FERRULE_INTEGER_EXTREMES(Signed, Unsigned) \
  FERRULE_EXTREMES(Signed, Signed, Signed)         \
  FERRULE_EXTREMES(Unsigned, Unsigned, Unsigned)   \
  FERRULE_EXTREMES(Unsigned, Signed, Unsigned)     \
  FERRULE_EXTREMES(Unsigned, Unsigned, Signed)
#define FERRULE_FLOAT_EXTREMES(A, B)               \
  inline auto min(A a, B b) { return fmin(a, b); } \
  inline auto max(A a, B b) { return fmax(a, b); }
FERRULE_INTEGER_EXTREMES(int, unsigned)
FERRULE_INTEGER_EXTREMES(long, unsigned long)
FERRULE_INTEGER_EXTREMES(long long, unsigned long long)
FERRULE_FLOAT_EXTREMES(float, float)
FERRULE_FLOAT_EXTREMES(double, double)
FERRULE_FLOAT_EXTREMES(float, double)
FERRULE_FLOAT_EXTREMES(double, float)
#undef FERRULE_FLOAT_EXTREMES
#undef FERRULE_INTEGER_EXTREMES
#undef FERRULE_EXTREMES

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }
inline unsigned __sad(int a, int b, unsigned c) { return c + max(a, b) - min(a, b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return c + max(a, b) - min(a, b); }
#undef min
#undef max

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed |= (x >> bit & 1) << (63 - bit);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mulhi(int a, int b) { return static_cast<long long>(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t{a} * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return __uint128_t{a} * b >> 64;
}
inline int __mul24(int a, int b) { return static_cast<long long>(a << 8 >> 8) * (b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ULL * high << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ULL * high << 32 | low) >> (shift & 31);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((1ULL * high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}
inline int __dp4a(int a, int b, int c) {
  for (int bit = 0; bit < 32; bit += 8) {
    c += static_cast<signed char>(a >> bit) * static_cast<signed char>(b >> bit);
  }
  return c;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) {
  for (int bit = 0; bit < 32; bit += 8) c += (a >> bit & 0xff) * (b >> bit & 0xff);
  return c;
}

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
