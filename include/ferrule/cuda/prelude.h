// Includes CUDA's runtime ahead of nvcc, with its `min` and `max` under other names.
//
// They drop a NaN and compare signed with unsigned as unsigned. They are no templates, so no
// overload of Ferrule's could win against them. `math/deference.h` gives the names to Ferrule's.

#pragma once

// The host's compiler gets this too, with a text in which all headers are already expanded.
#if defined(__CUDACC__) && defined(FERRULE_OWN_ORDER)

// What CUDA's headers take from the standard library must keep its names.
#include <math.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <new>
#include <utility>

#define min ferrule_cuda_min
#define max ferrule_cuda_max
#include <cuda_runtime.h>
#undef min
#undef max

#if defined(__CUDA_ARCH__)  // nvcc knew these two by their names.
extern "C" __device__ inline int ferrule_cuda_min(int a, int b) { return a < b ? a : b; }
extern "C" __device__ inline int ferrule_cuda_max(int a, int b) { return a > b ? a : b; }
#endif

#endif
