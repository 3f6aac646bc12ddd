// Keeps the standard library's constexpr functions from going wrong in device code.
//
// nvcc lets a kernel call them, but says nothing where they need what only the host has: it drops
// that step. Without this, `mode == "mean"` ends a kernel early and `std::copy` copies nothing.
// `std_complex.h` does the same for complex numbers, and `_native/dropped_calls.py` refuses the
// rest.

#pragma once

#if defined(__NVCC__) && defined(__CUDA_ARCH__)

#include <cstddef>

extern "C" {

__device__ inline std::size_t __builtin_strlen(const char* text) noexcept {
  std::size_t length = 0;
  while (text[length]) ++length;
  return length;
}

__device__ inline int __builtin_memcmp(const void* left, const void* right,
                                       std::size_t count) noexcept {
  const auto* const a = static_cast<const unsigned char*>(left);
  const auto* const b = static_cast<const unsigned char*>(right);
  for (std::size_t i = 0; i < count; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}

__device__ inline void* __builtin_memchr(const void* bytes, int wanted,
                                         std::size_t count) noexcept {
  auto* const first = static_cast<unsigned char*>(const_cast<void*>(bytes));
  for (std::size_t i = 0; i < count; ++i) {
    if (first[i] == static_cast<unsigned char>(wanted)) return first + i;
  }
  return nullptr;
}

__device__ inline void* __builtin_memmove(void* to, const void* from, std::size_t count) noexcept {
  auto* const target = static_cast<unsigned char*>(to);
  const auto* const source = static_cast<const unsigned char*>(from);
  if (target < source) {
    for (std::size_t i = 0; i < count; ++i) target[i] = source[i];
  } else {
    while (count-- > 0) target[count] = source[count];
  }
  return to;
}

// nvcc has the others itself. It turns `__popc` and `__clz` into those, so they must stay its own.
__device__ inline int __builtin_popcountl(unsigned long x) noexcept { return __popcll(x); }
__device__ inline int __builtin_clzl(unsigned long x) noexcept { return __clzll(x); }
__device__ inline int __builtin_ctz(unsigned x) noexcept { return __ffs(x) - 1; }
__device__ inline int __builtin_ctzl(unsigned long x) noexcept { return __ffsll(x) - 1; }
__device__ inline int __builtin_ctzll(unsigned long long x) noexcept { return __ffsll(x) - 1; }

}  // extern "C"

#endif
