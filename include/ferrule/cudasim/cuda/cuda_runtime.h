// The simulator's stand-in for CUDA's main header. Like nvcc, a simulated build includes it first.

#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier)

// Host and device code are one compilation, which takes the device's side of every `#if`: taking
// the host's would silently empty a kernel whose body is under `#if __CUDA_ARCH__ >= ...`.
// Where Clang reads a kernel for the compiler, it takes only the types and the API from here.
#if !defined(FERRULE_READING)
#define FERRULE_CUDASIM 1
#define __CUDACC__ 1
#define __CUDA_ARCH__ 800
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#endif
#define CUDART_VERSION 13000
#define CUDA_VERSION CUDART_VERSION

// These survive the preprocessor, for the source rewriter.
#define __global__ __global__
#define __device__ __device__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__

#define __host__
#define __grid_constant__
#define __maxnreg__(count)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CUDART_CB
#ifndef __clang__
#define __builtin_assume(condition) static_cast<void>(0)
#endif

// NOLINTEND(bugprone-reserved-identifier)

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "ferrule/cudasim/runtime.h"

#if !defined(FERRULE_READING)
#include "ferrule/cudasim/atomics.h"
#include "ferrule/cudasim/launch.h"
#include "ferrule/cudasim/maths.h"
#include "ferrule/cudasim/warp.h"
#endif
