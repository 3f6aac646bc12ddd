// Whether something holds, in each lane of a gang.

#ifndef FERRULE_LANES_TRUTHS_H_
#define FERRULE_LANES_TRUTHS_H_

#include "ferrule/lanes/registers.h"

// Clang finds AVX-512's mask registers by itself. GCC would convert at every use.
#if defined(__AVX512DQ__) && FERRULE_LANE_BYTES == 64 && !defined(__clang__)
#define FERRULE_MASK_REGISTERS
#endif

namespace ferrule::detail::lanes {

template <class E, class = Upto<kGang * sizeof(E) / kBytes>, class = Upto<kGang * 4 / kBytes>>
struct Pack;

/// 32-bit integers. As truths, they are all ones in the lanes where something holds, or else zero.
using Flags = Pack<int32_t>;

#if !defined(FERRULE_MASK_REGISTERS)
using Truths = Flags;
#else
template <class = Upto<kGang / 16>>
struct MaskRegisters;

/// A bit for each lane. It stands in for `Flags`, and converts to and from them.
using Truths = MaskRegisters<>;

template <int... N>
struct MaskRegisters<std::integer_sequence<int, N...>> {
  using Ints = Pack<int32_t, Upto<sizeof...(N)>>;

  uint16_t r[sizeof...(N)];

  MaskRegisters() = default;
  FERRULE_FORCE_INLINE explicit MaskRegisters(decltype(N)... bits)
      : r{static_cast<uint16_t>(bits)...} {}
  FERRULE_FORCE_INLINE MaskRegisters(const Ints& flags)
      : r{__builtin_ia32_cvtd2mask512(flags.r[N])...} {}
  FERRULE_FORCE_INLINE operator Ints() const { return {{__builtin_ia32_cvtmask2d512(r[N])...}}; }

  FERRULE_FORCE_INLINE static MaskRegisters of(int flag) {
    return MaskRegisters((void(N), flag)...);
  }
  FERRULE_FORCE_INLINE static MaskRegisters load(const void* from) { return Ints::load(from); }
  FERRULE_FORCE_INLINE void store(void* to) const { Ints(*this).store(to); }

  /// From a comparison of each register, whose lanes have 32 or 64 bits.
  template <class... Bits>
  FERRULE_FORCE_INLINE static MaskRegisters joined(Bits... bits) {
    if constexpr (sizeof...(Bits) == sizeof...(N)) {
      return MaskRegisters(bits...);
    } else {
      const uint8_t halves[] = {bits...};
      return MaskRegisters(__builtin_ia32_kunpckhi(halves[2 * N + 1], halves[2 * N])...);
    }
  }

  /// The bits for register `Part` of a pack of `E`.
  template <class E, int Part>
  FERRULE_FORCE_INLINE auto part() const {
    if constexpr (sizeof(E) == 4) {
      return r[Part];
    } else {
      return static_cast<uint8_t>(Part % 2 ? __builtin_ia32_kshiftrihi(r[Part / 2], 8)
                                           : r[Part / 2]);
    }
  }

  FERRULE_FORCE_INLINE bool any() const {
    return !__builtin_ia32_kortestzhi((0 | ... | (N % 2 ? 0 : r[N])),
                                      (0 | ... | (N % 2 ? r[N] : 0)));
  }

  FERRULE_FORCE_INLINE MaskRegisters operator~() const { return MaskRegisters(~r[N]...); }
  FERRULE_FORCE_INLINE MaskRegisters operator&(const MaskRegisters& b) const {
    return MaskRegisters((r[N] & b.r[N])...);
  }
  FERRULE_FORCE_INLINE MaskRegisters operator|(const MaskRegisters& b) const {
    return MaskRegisters((r[N] | b.r[N])...);
  }

  FERRULE_FORCE_INLINE friend MaskRegisters pick(const MaskRegisters& which,
                                                 const MaskRegisters& yes,
                                                 const MaskRegisters& no) {
    return (which & yes) | (~which & no);
  }
};

/// `Test` is the instructions' code for the comparison.
template <int Test, class V>
FERRULE_FORCE_INLINE auto compare(V a, V b) {
  using E = math::Lane<V>;
  using Ints = Register<int32_t>;
  if constexpr (std::is_same_v<E, float>) {
    return __builtin_ia32_cmpps512_mask(a, b, Test, -1, 4);
  } else if constexpr (std::is_same_v<E, double>) {
    return __builtin_ia32_cmppd512_mask(a, b, Test, -1, 4);
  } else if constexpr (std::is_signed_v<E>) {
    return __builtin_ia32_cmpd512_mask(a, b, Test, -1);
  } else {
    return __builtin_ia32_ucmpd512_mask((Ints)a, (Ints)b, Test, -1);
  }
}

template <class V>
FERRULE_FORCE_INLINE V blend(auto bits, V yes, V no) {
  using E = math::Lane<V>;
  using Ints = Register<int32_t>;
  using Doubles = Register<double>;
  if constexpr (std::is_same_v<E, float>) {
    return __builtin_ia32_movaps512_mask(yes, no, bits);
  } else if constexpr (sizeof(E) == 8) {
    return (V)__builtin_ia32_movapd512_mask((Doubles)yes, (Doubles)no, bits);
  } else {
    return (V)__builtin_ia32_movdqa32_512_mask((Ints)yes, (Ints)no, bits);
  }
}
#endif

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_TRUTHS_H_
