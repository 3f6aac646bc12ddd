// The machine's vector registers, and the number of lanes in a gang.
//
// The glue defines FERRULE_LANE_BYTES, the size of a register, and FERRULE_GANG, a number of lanes.

#ifndef FERRULE_LANES_REGISTERS_H_
#define FERRULE_LANES_REGISTERS_H_

#include <cstdint>
#include <type_traits>
#include <utility>

#include "ferrule/config.h"
#include "ferrule/math/lanes.h"

#if !defined(FERRULE_GANG)
#define FERRULE_LANE_BYTES 16
#define FERRULE_GANG 8
#endif

namespace ferrule::detail::lanes {

inline constexpr int kGang = FERRULE_GANG;
inline constexpr int kBytes = FERRULE_LANE_BYTES;

/// Whether no loop exits on data, so that a load never waits long for its mask.
#if defined(FERRULE_EARLY_MASKS)
inline constexpr bool kEarlyMasks = true;
#else
inline constexpr bool kEarlyMasks = false;
#endif

template <class E, int Bytes>
struct VectorOf {
  typedef E Type __attribute__((vector_size(Bytes)));
};
template <class E, int Bytes = kBytes>
using Register = typename VectorOf<E, Bytes>::Type;

template <int Count>
using Upto = std::make_integer_sequence<int, Count>;

/// Moves between a register of 32-bit lanes and the two that hold the same lanes in 64 bits.
template <class = Upto<kBytes / 4>, class = Upto<kBytes / 8>>
struct Shuffle;

template <int... L, int... H>
struct Shuffle<std::integer_sequence<int, L...>, std::integer_sequence<int, H...>> {
  static constexpr int kWidth = sizeof...(L);
  using Ints = Register<int32_t>;

  FERRULE_FORCE_INLINE static Ints count_from(int first) { return Ints{(first + L)...}; }

  template <class V, class E>
  FERRULE_FORCE_INLINE static V splat(E value) {
    if constexpr (sizeof(E) == 4) {
      return V{(void(L), value)...};
    } else {
      return V{(void(H), value)...};
    }
  }

  template <class E, class T>
  FERRULE_FORCE_INLINE static Register<E> gather(const T* from, const uint32_t* offsets) {
    if constexpr (sizeof(E) == 4) {
      return Register<E>{static_cast<E>(from[offsets[L]])...};
    } else {
      return Register<E>{static_cast<E>(from[offsets[H]])...};
    }
  }

  template <class V>
  FERRULE_FORCE_INLINE static auto join(V a, V b) {
    return __builtin_shufflevector(a, b, L...);
  }

  template <int Word>
  FERRULE_FORCE_INLINE static Ints words(Ints a, Ints b) {
    using Floats = Register<float>;  // x86 has the better two-register shuffles for these.
    return (Ints)__builtin_shufflevector((Floats)a, (Floats)b, (2 * L + Word)...);
  }

  template <int Half>
  FERRULE_FORCE_INLINE static Ints zip(Ints a, Ints b) {
    return __builtin_shufflevector(a, b, (Half * kWidth / 2 + L / 2 + L % 2 * kWidth)...);
  }

  // GCC widens a whole register well, and half of one badly.
  template <int Half, class E, class V>
  FERRULE_FORCE_INLINE static Register<E> widen(V v) {
    const auto whole = __builtin_convertvector(v, Register<E, 2 * kBytes>);
    return __builtin_shufflevector(whole, whole, (Half * kWidth / 2 + H)...);
  }
};

}  // namespace ferrule::detail::lanes

namespace ferrule_lanes = ::ferrule::detail::lanes;

/// Follows the parameters of a lambda, which a register must not be passed to through memory.
#define FERRULE_INLINED __attribute__((always_inline))

#endif  // FERRULE_LANES_REGISTERS_H_
