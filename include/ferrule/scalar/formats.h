// The two 16-bit float formats, and their conversions from and to `float`.
//
// The conversions have no branches, so that loops over them vectorise. They compute on normal
// floats only, so they are right on threads that flush subnormals.

#pragma once

#include "ferrule/scalar/traits.h"

// CUDA's own types, for conversions. cuda_fp16.h would also claim the name `half`, which would
// make every use of that name ambiguous.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __nv_bfloat16;
#if defined(__CUDACC__) && !defined(CUDA_NO_HALF)
#define CUDA_NO_HALF
struct __half2;
using half2 = __half2;
#endif
// NOLINTEND(bugprone-reserved-identifier)

namespace ferrule::detail {

/// IEEE 754 binary16.
struct HalfFormat {
  using Cuda = ::__half;
  static constexpr int kDigits = 11;
  static constexpr int kMaxExponent = 16;

  FERRULE_FORCE_INLINE static constexpr float widen(uint16_t bits) {
#if defined(__CUDA_ARCH__) && defined(__NVCC__)
    if (float value; !__builtin_is_constant_evaluated()) {
      asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
      return value;
    }
#endif
    const int32_t shifted = (bits & 0x7fff) << 13;
    const int32_t normal = shifted + (shifted >= (31 << 23) ? 224 << 23 : 112 << 23);
    const auto subnormal = bit_cast<int32_t>(bit_cast<float>(shifted + (113 << 23)) - 0x1p-14f);
    const uint32_t magnitude = shifted < (1 << 23) ? subnormal : normal;
    return bit_cast<float>(magnitude | (uint32_t{bits} & 0x8000) << 16);
  }

  FERRULE_FORCE_INLINE static constexpr uint16_t round(float value) {
#if defined(__CUDA_ARCH__) && defined(__NVCC__)
    if (uint16_t bits; !__builtin_is_constant_evaluated()) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
      return bits;
    }
#endif
    const auto bits = bit_cast<uint32_t>(value);
    const auto magnitude = static_cast<int32_t>(bits & 0x7fffffff);
    const int32_t capped = magnitude < (143 << 23) ? magnitude : 143 << 23;  // 65536 is infinite.
    const int32_t exponent = (capped > (113 << 23) ? capped : 113 << 23) & 0x7f800000;
    // Adding 2^13 times the value's power of two leaves its rounded digits in the lowest bits.
    const auto sum =
        bit_cast<int32_t>(bit_cast<float>(capped) + bit_cast<float>(exponent + (13 << 23)));
    const int32_t rounded = (sum & 0xfff) + (exponent >> 13) - (113 << 10);
    const int32_t nan = magnitude > 0x7f800000 ? 0x200 : 0;
    return static_cast<uint16_t>(rounded | nan | (bits >> 16 & 0x8000));
  }
};

/// The upper half of a `float`.
struct BrainFormat {
  using Cuda = ::__nv_bfloat16;
  static constexpr int kDigits = 8;
  static constexpr int kMaxExponent = 128;

  FERRULE_FORCE_INLINE static constexpr float widen(uint16_t bits) {
    return bit_cast<float>(uint32_t{bits} << 16);
  }

  FERRULE_FORCE_INLINE static constexpr uint16_t round(float value) {
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return static_cast<uint16_t>((value != value ? bits | 0x400000 : rounded) >> 16);
  }
};

/// Narrows to the neighbour whose last bit is odd, which a second rounding treats as it would
/// have treated `value` itself.
FERRULE_FORCE_INLINE constexpr float round_to_odd(double value) {
  constexpr uint64_t kDropped = (uint64_t{1} << 29) - 1;
  const auto bits = bit_cast<uint64_t>(value);
  return static_cast<float>(bit_cast<double>((bits | ((bits & kDropped) + kDropped)) & ~kDropped));
}

}  // namespace ferrule::detail
