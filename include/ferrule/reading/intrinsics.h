// The simulator's stand-ins for CUDA's intrinsics, for a kernel that Clang cannot read without.
//
// Those that are plain arithmetic can be compiled. The others reach the simulator's variables and
// functions, so such a kernel can only be surveyed.

#pragma once

#include "ferrule/cudasim/atomics.h"
#include "ferrule/cudasim/maths.h"
#include "ferrule/cudasim/warp.h"

// As a local, it would be taken for a thread's own.
#define __shared__ thread_local  // NOLINT(bugprone-reserved-identifier)

// What is known of a launch proves some checks.
#define threadIdx (uint3{threadIdx.x % 1024, 0, 0})
#define blockDim (dim3(blockDim.x % 32 * 32 + 32))
#define gridDim (dim3(gridDim.x % 0x7fffffff + 1))
