// The markers that declare ops and helpers, for a host compiler and for nvcc.

#pragma once

// The simulator has one side, and need not rewrite a header that says nothing of CUDA.
#if defined(__CUDACC__) && !defined(FERRULE_CUDASIM)
#define FERRULE_HOST_DEVICE __host__ __device__
#else
#define FERRULE_HOST_DEVICE
#endif

// Chooses a statement by where the code runs. The simulator compiles both sides as one.
#if defined(FERRULE_CUDASIM)
#define FERRULE_ON_DEVICE_ELSE(device, host) (::ferrule::cudasim::on_device() ? (device) : (host))
#elif defined(__CUDA_ARCH__)
#define FERRULE_ON_DEVICE_ELSE(device, host) device
#else
#define FERRULE_ON_DEVICE_ELSE(device, host) host
#endif

// FERRULE_READING is defined while Clang turns a kernel into the compiler's input. Views, sums and
// Teams are then calls of ferrule/reading/markers.h, and the compiler adds the checks.

namespace ferrule::detail {

/// False with the option `safe=False`.
#if defined(FERRULE_UNSAFE)
inline constexpr bool kIsSafe = false;
#else
inline constexpr bool kIsSafe = true;
#endif

/// From this size on glibc mostly maps new pages, and clearing would make spare ones real.
inline constexpr unsigned long kFresh = 32 << 20;

/// Of a block of the heap, which may be null.
inline void* cleared(void* block, unsigned long bytes) {
  return block ? __builtin_memset(block, 0, bytes) : block;
}

}  // namespace ferrule::detail

/// Marks a helper that kernels call, on any platform.
#define FERRULE_INLINE FERRULE_HOST_DEVICE inline

/// Marks the library's own small functions, which must vanish even where a caller is too large
/// for the inliner.
#define FERRULE_FORCE_INLINE FERRULE_HOST_DEVICE inline __attribute__((always_inline))

/// Declares an op that runs once for each batch member and index, in parallel.
#define FERRULE_KERNEL FERRULE_HOST_DEVICE inline

/// Declares an op that runs on the host, for each batch member in turn.
#define FERRULE_FUNCTION inline

/// Declares a function that is never dropped or merged, and runs in program order.
#define FERRULE_EFFECT inline

/// Declares a function that makes an object for other ops, of which Python gets a handle.
#define FERRULE_OBJECT inline
