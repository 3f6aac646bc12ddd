// A stand-in for CUDA's half-precision header.

#ifndef FERRULE_CUDASIM_CUDA_CUDA_FP16_H_
#define FERRULE_CUDASIM_CUDA_CUDA_FP16_H_

#include "ferrule/cudasim/floats16.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
FERRULE_CUDASIM_FLOAT16(__half, __half2, half, 10)

#if !defined(CUDA_NO_HALF)
using half = __half;
using half2 = __half2;
#endif

#endif  // FERRULE_CUDASIM_CUDA_CUDA_FP16_H_
