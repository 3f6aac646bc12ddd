// What a survey takes the names of a CUDA launch to mean.

#pragma once

// As a local, it would be taken for a thread's own.
#define __shared__ thread_local  // NOLINT(bugprone-reserved-identifier)

// What is known of a launch proves some checks.
#define threadIdx (uint3{threadIdx.x % 1024, 0, 0})
#define blockDim (dim3(blockDim.x % 32 * 32 + 32))
#define gridDim (dim3(gridDim.x % 0x7fffffff + 1))
