// Keeps the host code of a CUDA function away from the elements of its arrays.

#pragma once

#include "ferrule/config.h"
#include "ferrule/cpu/failure.h"

#define FERRULE_HOST_ACCESS_MESSAGE                                                      \
  "host code uses an element of an array that is in device memory; pass the array to a " \
  "kernel, or copy it from data() with cudaMemcpyAsync (a helper for both sides must be inline)"

namespace ferrule::detail::cuda {

#if defined(FERRULE_CUDASIM)
// Host and device code are one compilation here, so the fault shows only when it runs.
[[noreturn]] inline void refuse_host_access() {
  throw cpu::Failure().add(FERRULE_HOST_ACCESS_MESSAGE);
}
#elif !defined(__CUDA_ARCH__)
// The host's compiler refuses a call that it would emit. That spares helpers that only kernels use,
// and catches those that host code uses, which nvcc's own check would let pass.
__attribute__((error(FERRULE_HOST_ACCESS_MESSAGE))) void refuse_host_access();
#endif

}  // namespace ferrule::detail::cuda
