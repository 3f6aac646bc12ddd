// A stand-in for CUDA's header of complex numbers.

#pragma once

#include "ferrule/cudasim/cuda/cuda_runtime.h"

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = cuFloatComplex;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_COMPLEX(C, T, f)                                                          \
  inline C make_##C(T real, T imaginary) { return {real, imaginary}; }                    \
  inline T cuCreal##f(C a) { return a.x; }                                                \
  inline T cuCimag##f(C a) { return a.y; }                                                \
  inline T cuCabs##f(C a) { return hypot(a.x, a.y); }                                     \
  inline C cuConj##f(C a) { return {a.x, -a.y}; }                                         \
  inline C cuCadd##f(C a, C b) { return {a.x + b.x, a.y + b.y}; }                         \
  inline C cuCsub##f(C a, C b) { return {a.x - b.x, a.y - b.y}; }                         \
  inline C cuCmul##f(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  inline C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }             \
  inline C cuCdiv##f(C a, C b) {                                                          \
    const T size = cuCabs##f(b);                                                          \
    return cuCmul##f({a.x / size, a.y / size}, {b.x / size, -b.y / size});                \
  }
FERRULE_COMPLEX(cuFloatComplex, float, f)
FERRULE_COMPLEX(cuDoubleComplex, double, )
#undef FERRULE_COMPLEX
// NOLINTEND(bugprone-macro-parentheses)

inline cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) {
  return {static_cast<float>(a.x), static_cast<float>(a.y)};
}
