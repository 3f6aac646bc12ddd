// Includes CUDA's runtime ahead of nvcc, with its `min` and `max` under other names.
//
// They drop a NaN and compare signed with unsigned as unsigned. They are no templates, so no
// overload of Ferrule's could win against them. `math/deference.h` gives the names to Ferrule's.

#pragma once

// The host's compiler gets this too, with a text in which all headers are already expanded.
#if defined(__CUDACC__) && defined(FERRULE_OWN_ORDER)

// libstdc++ throws through functions of the host's, whose calls nvcc would drop from device code.
// These become the device's too, and `traps.h` has them fail the call.
#if defined(__CUDA_ARCH__)
#define FERRULE_FAILS __attribute__((noreturn, host, device)) inline void
FERRULE_FAILS ferrule_throw(const char* what);
#define _GLIBCXX_THROW_OR_ABORT(exception) ferrule_throw(#exception)
#include <type_traits>
namespace std {
FERRULE_FAILS __throw_bad_optional_access();
FERRULE_FAILS __throw_bad_variant_access(conditional_t<(_GLIBCXX_RELEASE < 15), bool, unsigned>);
FERRULE_FAILS __throw_bad_variant_access(const char*);
FERRULE_FAILS __throw_out_of_range_fmt(const char*, auto...) { ferrule_throw("out_of_range"); }
}  // namespace std
#endif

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
