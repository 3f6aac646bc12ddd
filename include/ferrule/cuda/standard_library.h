// Keeps the standard library's constexpr functions from going wrong in device code.
//
// nvcc lets a kernel call them, but says nothing where they need what only the host has: it drops
// that step. Without this, `mode == "mean"` ends a kernel early, `std::copy` copies nothing, and
// the product of two `std::complex` is the first of them.

#ifndef FERRULE_CUDA_STANDARD_LIBRARY_H_
#define FERRULE_CUDA_STANDARD_LIBRARY_H_

#if defined(__NVCC__) && defined(__CUDA_ARCH__)

#include <cstddef>
#include <type_traits>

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

}  // extern "C"

// The arithmetic of libstdc++'s `std::complex` cannot be mended. These overloads are preferred to
// its own and are for the host alone, so a kernel that uses one does not compile.
#if defined(__GLIBCXX__)
namespace std {

template <class T>
class complex;

#define FERRULE_HOST_ONLY_OPERATOR(op)               \
  template <class T>                                 \
  requires is_floating_point_v<T> complex<T>         \
  operator op(const complex<T>&, const complex<T>&); \
  template <class T>                                 \
  requires is_floating_point_v<T> complex<T>         \
  operator op(const complex<T>&, const T&);          \
  template <class T>                                 \
  requires is_floating_point_v<T> complex<T>         \
  operator op(const T&, const complex<T>&);
FERRULE_HOST_ONLY_OPERATOR(+)
FERRULE_HOST_ONLY_OPERATOR(-)
FERRULE_HOST_ONLY_OPERATOR(*)
FERRULE_HOST_ONLY_OPERATOR(/)
#undef FERRULE_HOST_ONLY_OPERATOR

}  // namespace std
#endif

#endif

#endif  // FERRULE_CUDA_STANDARD_LIBRARY_H_
