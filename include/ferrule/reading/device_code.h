// Lets Clang read a source as nvcc's pass for the device would, as far as it is ordinary C++.

#ifndef FERRULE_READING_DEVICE_CODE_H_
#define FERRULE_READING_DEVICE_CODE_H_

#include <cmath>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 750
#define __global__
#define __launch_bounds__(...)
#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline
// NOLINTEND(bugprone-reserved-identifier)

#endif  // FERRULE_READING_DEVICE_CODE_H_
