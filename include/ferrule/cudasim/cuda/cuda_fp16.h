// A stand-in for CUDA's half-precision header.

#pragma once

#include "ferrule/cudasim/floats16.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
FERRULE_CUDASIM_FLOAT16(__half, __half2, half, HalfFormat)

#if !defined(CUDA_NO_HALF)
using half = __half;
using half2 = __half2;
#endif
