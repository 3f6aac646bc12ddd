// Lets Clang read a source as nvcc's pass for the device would, as far as it is ordinary C++.
//
// CUDA's headers are read as by a host compiler: see python/ferrule/_source/device_code.py.

#pragma once

// As in scalar/formats.h.
#define CUDA_NO_HALF
struct __half2;
using half2 = __half2;

#include <cuda_runtime.h>

#include <cassert>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 750
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)

// Without its meaning it would make a thread's own variable, so it must stay an error.
#undef __shared__
