// CUDA's two 16-bit floats and their pairs. `cuda_fp16.h` and `cuda_bf16.h` give them their names.
//
// Each operation computes in double and rounds once.

#pragma once

#include <type_traits>

// It would otherwise keep the name `half` from code that has not asked for Ferrule's types.
#pragma push_macro("CUDA_NO_HALF")
#include "ferrule/scalar/formats.h"
#pragma pop_macro("CUDA_NO_HALF")

#if defined(FERRULE_READING)
#define FERRULE_CUDASIM_TO_INTEGER(...)
#define FERRULE_CUDASIM_SHUFFLES(...)
#define FERRULE_CUDASIM_ATOMIC_ADD(...)
#else
#include "ferrule/cudasim/atomics.h"
#include "ferrule/cudasim/maths.h"
#include "ferrule/cudasim/warp.h"
#endif

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

namespace ferrule::cudasim {

/// Rounds up if `direction` is positive, and down if it is negative.
template <class H>
H round_toward(float x, float direction) {
  H near = x;
  const float rounded = near;
  const bool missed = direction > 0 ? rounded < x : direction < 0 && rounded > x;
  if (missed) near.__x += (direction > 0) == !(near.__x >> 15) ? 1 : -1;
  return near;
}

}  // namespace ferrule::cudasim

#define FERRULE_16_ARITHMETIC(H, H2, op, name)                                         \
  inline H operator op(const H& a, const H& b) { return double(a) op double(b); }      \
  inline H2 operator op(const H2& a, const H2& b) { return {a.x op b.x, a.y op b.y}; } \
  inline H& operator op##=(H& a, const H& b) { return a = a op b; }                    \
  inline H2& operator op##=(H2& a, const H2& b) { return a = a op b; }                 \
  inline H __h##name(H a, H b) { return a op b; }                                      \
  inline H __h##name##_rn(H a, H b) { return a op b; }                                 \
  inline H __h##name##_sat(H a, H b) { return __saturatef(a op b); }                   \
  inline H2 __h##name##2(H2 a, H2 b) { return a op b; }                                \
  inline H2 __h##name##2_rn(H2 a, H2 b) { return a op b; }

#define FERRULE_16_COMPARISON(H, H2, op, name)                                                    \
  inline bool operator op(const H& a, const H& b) { return float(a) op float(b); }                \
  inline bool __h##name(H a, H b) { return a op b && a == a && b == b; }                          \
  inline bool __h##name##u(H a, H b) { return a op b || !(a == a && b == b); }                    \
  inline H2 __h##name##2(H2 a, H2 b) { return {H(__h##name(a.x, b.x)), H(__h##name(a.y, b.y))}; } \
  inline bool __hb##name##2(H2 a, H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

#define FERRULE_16_FUNCTION(H, H2, name, function)      \
  inline H h##name(H a) { return function(double(a)); } \
  inline H2 h2##name(H2 a) { return {h##name(a.x), h##name(a.y)}; }

#define FERRULE_16_INTEGER(H, name, integer, T)          \
  FERRULE_CUDASIM_TO_INTEGER(__##name##2##integer, H, T) \
  inline H __##integer##2##name##_rn(T x) { return x; }

/// Defines the type `H`, its pair `H2` and their functions. `name` is the type as CUDA spells it
/// inside the names of functions.
#define FERRULE_CUDASIM_FLOAT16(H, H2, name, Bits)                                               \
  struct H##_raw {                                                                               \
    unsigned short x;                                                                            \
  };                                                                                             \
  struct H {                                                                                     \
    using Format = ::ferrule::detail::Bits;                                                      \
    H() = default;                                                                               \
    constexpr H(H##_raw raw) : __x(raw.x) {}                                                     \
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>                        \
    constexpr H(T x) : __x(Format::round(::ferrule::detail::round_to_odd(x))) {}                 \
    constexpr operator float() const { return Format::widen(__x); }                              \
    constexpr operator H##_raw() const { return {__x}; }                                         \
    unsigned short __x;                                                                          \
  };                                                                                             \
  struct alignas(4) H2 {                                                                         \
    H2() = default;                                                                              \
    constexpr H2(const H& x, const H& y) : x(x), y(y) {}                                         \
    H x, y;                                                                                      \
  };                                                                                             \
  FERRULE_16_ARITHMETIC(H, H2, +, add)                                                           \
  FERRULE_16_ARITHMETIC(H, H2, -, sub)                                                           \
  FERRULE_16_ARITHMETIC(H, H2, *, mul)                                                           \
  FERRULE_16_ARITHMETIC(H, H2, /, div)                                                           \
  FERRULE_16_COMPARISON(H, H2, ==, eq)                                                           \
  FERRULE_16_COMPARISON(H, H2, !=, ne)                                                           \
  FERRULE_16_COMPARISON(H, H2, <, lt)                                                            \
  FERRULE_16_COMPARISON(H, H2, <=, le)                                                           \
  FERRULE_16_COMPARISON(H, H2, >, gt)                                                            \
  FERRULE_16_COMPARISON(H, H2, >=, ge)                                                           \
  FERRULE_16_FUNCTION(H, H2, sqrt, sqrt)                                                         \
  FERRULE_16_FUNCTION(H, H2, rsqrt, rsqrt)                                                       \
  FERRULE_16_FUNCTION(H, H2, rcp, 1 /)                                                           \
  FERRULE_16_FUNCTION(H, H2, exp, exp)                                                           \
  FERRULE_16_FUNCTION(H, H2, exp2, exp2)                                                         \
  FERRULE_16_FUNCTION(H, H2, exp10, exp10)                                                       \
  FERRULE_16_FUNCTION(H, H2, log, log)                                                           \
  FERRULE_16_FUNCTION(H, H2, log2, log2)                                                         \
  FERRULE_16_FUNCTION(H, H2, log10, log10)                                                       \
  FERRULE_16_FUNCTION(H, H2, sin, sin)                                                           \
  FERRULE_16_FUNCTION(H, H2, cos, cos)                                                           \
  FERRULE_16_FUNCTION(H, H2, tanh, tanh)                                                         \
  FERRULE_16_FUNCTION(H, H2, ceil, ceil)                                                         \
  FERRULE_16_FUNCTION(H, H2, floor, floor)                                                       \
  FERRULE_16_FUNCTION(H, H2, rint, rint)                                                         \
  FERRULE_16_FUNCTION(H, H2, trunc, trunc)                                                       \
  FERRULE_16_INTEGER(H, name, short, short)                                                      \
  FERRULE_16_INTEGER(H, name, ushort, unsigned short)                                            \
  FERRULE_16_INTEGER(H, name, int, int)                                                          \
  FERRULE_16_INTEGER(H, name, uint, unsigned)                                                    \
  FERRULE_16_INTEGER(H, name, ll, long long)                                                     \
  FERRULE_16_INTEGER(H, name, ull, unsigned long long)                                           \
  inline H operator+(const H& a) { return a; }                                                   \
  inline H operator-(const H& a) { return -float(a); }                                           \
  inline H2 operator-(const H2& a) { return {-a.x, -a.y}; }                                      \
  inline H& operator++(H& a) { return a += H(1); }                                               \
  inline H& operator--(H& a) { return a -= H(1); }                                               \
  inline bool operator==(const H2& a, const H2& b) { return __hbeq2(a, b); }                     \
  inline H __hneg(H a) { return -a; }                                                            \
  inline H __habs(H a) { return fabsf(a); }                                                      \
  inline H __hmin(H a, H b) { return fminf(a, b); }                                              \
  inline H __hmax(H a, H b) { return fmaxf(a, b); }                                              \
  inline H __hmin_nan(H a, H b) { return a == a && b == b ? __hmin(a, b) : H(NAN); }             \
  inline H __hmax_nan(H a, H b) { return a == a && b == b ? __hmax(a, b) : H(NAN); }             \
  inline H __hfma(H a, H b, H c) { return fma(double(a), double(b), double(c)); }                \
  inline H __hfma_sat(H a, H b, H c) { return __saturatef(__hfma(a, b, c)); }                    \
  inline H __hfma_relu(H a, H b, H c) { return __hmax_nan(__hfma(a, b, c), H(0)); }              \
  inline bool __hisnan(H a) { return a != a; }                                                   \
  inline int __hisinf(H a) { return (float(a) == INFINITY) - (float(a) == -INFINITY); }          \
  inline H2 __h2div(H2 a, H2 b) { return a / b; }                                                \
  inline H2 __hneg2(H2 a) { return -a; }                                                         \
  inline H2 __habs2(H2 a) { return {__habs(a.x), __habs(a.y)}; }                                 \
  inline H2 __hmin2(H2 a, H2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                 \
  inline H2 __hmax2(H2 a, H2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                 \
  inline H2 __hfma2(H2 a, H2 b, H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  inline H __float2##name(float x) { return x; }                                                 \
  inline H __float2##name##_rn(float x) { return x; }                                            \
  inline H __float2##name##_rz(float x) { return ::ferrule::cudasim::round_toward<H>(x, -x); }   \
  inline H __float2##name##_ru(float x) { return ::ferrule::cudasim::round_toward<H>(x, 1); }    \
  inline H __float2##name##_rd(float x) { return ::ferrule::cudasim::round_toward<H>(x, -1); }   \
  inline H __double2##name(double x) { return x; }                                               \
  inline float __##name##2float(H a) { return a; }                                               \
  inline H __ushort_as_##name(unsigned short bits) { return H##_raw{bits}; }                     \
  inline H __short_as_##name(short bits) { return __ushort_as_##name(bits); }                    \
  inline unsigned short __##name##_as_ushort(H a) { return a.__x; }                              \
  inline short __##name##_as_short(H a) { return a.__x; }                                        \
  inline H2 make_##name##2(H x, H y) { return {x, y}; }                                          \
  inline H2 __halves2##name##2(H x, H y) { return {x, y}; }                                      \
  inline H2 __##name##2##name##2(H a) { return {a, a}; }                                         \
  inline H2 __float2##name##2_rn(float x) { return {x, x}; }                                     \
  inline H2 __floats2##name##2_rn(float x, float y) { return {x, y}; }                           \
  inline H2 __float22##name##2_rn(float2 v) { return {v.x, v.y}; }                               \
  inline float2 __##name##22float2(H2 a) { return {a.x, a.y}; }                                  \
  inline float __low2float(H2 a) { return a.x; }                                                 \
  inline float __high2float(H2 a) { return a.y; }                                                \
  inline H __low2##name(H2 a) { return a.x; }                                                    \
  inline H __high2##name(H2 a) { return a.y; }                                                   \
  inline H2 __low2##name##2(H2 a) { return {a.x, a.x}; }                                         \
  inline H2 __high2##name##2(H2 a) { return {a.y, a.y}; }                                        \
  inline H2 __lows2##name##2(H2 a, H2 b) { return {a.x, b.x}; }                                  \
  inline H2 __highs2##name##2(H2 a, H2 b) { return {a.y, b.y}; }                                 \
  inline H2 __lowhigh2highlow(H2 a) { return {a.y, a.x}; }                                       \
  FERRULE_CUDASIM_SHUFFLES(H)                                                                    \
  FERRULE_CUDASIM_SHUFFLES(H2)                                                                   \
  FERRULE_CUDASIM_ATOMIC_ADD(H)                                                                  \
  FERRULE_CUDASIM_ATOMIC_ADD(H2)

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
