// A gang's worth of 32-bit integers, floats or doubles, in the machine's vector registers.
//
// One over-wide vector would be simpler, but GCC compares and selects those an element at a time.
// The glue defines FERRULE_LANE_BYTES, the size of a register, and FERRULE_GANG, a number of lanes.
//
// No local variable that holds packs is `const`: GCC 12 would keep it in memory.

#ifndef FERRULE_LANES_PACK_H_
#define FERRULE_LANES_PACK_H_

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

template <class E, class = Upto<kGang * sizeof(E) / kBytes>, class = Upto<kGang * 4 / kBytes>>
struct Pack;

/// All ones in the lanes where something holds, and zero in the rest.
using Flags = Pack<int32_t>;

/// `I` counts its registers, and `N` those of a pack of 32-bit lanes.
template <class E, int... I, int... N>
struct Pack<E, std::integer_sequence<int, I...>, std::integer_sequence<int, N...>> {
  using V = Register<E>;
  // An idle lane holds anything, so integers must be free to wrap.
  using Wrapping = Register<std::conditional_t<std::is_same_v<E, int32_t>, uint32_t, E>>;
  static constexpr int64_t kWidth = kBytes / sizeof(E);

  V r[sizeof...(I)];

  FERRULE_FORCE_INLINE static Pack of(E value) {
    return {{(void(I), Shuffle<>::splat<V>(value))...}};
  }
  FERRULE_FORCE_INLINE static Pack lane_numbers() {
    return {{(V)Shuffle<>::count_from(I * kWidth)...}};
  }

  FERRULE_FORCE_INLINE static Pack load(const void* from) { return {{load_part<I>(from)...}}; }
  FERRULE_FORCE_INLINE void store(void* to) const { (store_part<I>(to, r[I]), ...); }

  /// From integers of one or two bytes.
  template <class T>
  FERRULE_FORCE_INLINE static Pack load_short(const T* from) {
    return {{load_short_part(from + I * kWidth)...}};
  }

  template <class T>
  FERRULE_FORCE_INLINE static Pack gather(const T* from, const uint32_t* offsets) {
    return {{Shuffle<>::gather<E>(from, offsets + I * kWidth)...}};
  }

  /// Applies a function of registers.
  template <class F, class... Rest>
  FERRULE_FORCE_INLINE Pack map(F f, const Rest&... rest) const {
    return {{map_part<I>(f, rest...)...}};
  }

  /// Converts each lane as `static_cast` would.
  template <class From, class... Counts>
  FERRULE_FORCE_INLINE static Pack from(const Pack<From, Counts...>& a) {
    if constexpr (sizeof(From) == sizeof(E)) {
      return {{__builtin_convertvector(a.r[I], V)...}};
    } else if constexpr (sizeof(From) < sizeof(E)) {
      return {{Shuffle<>::widen<I % 2, E>(a.r[I / 2])...}};
    } else {
      using Half = Register<E, kBytes / 2>;
      return {{Shuffle<>::join(__builtin_convertvector(a.r[2 * I], Half),
                               __builtin_convertvector(a.r[2 * I + 1], Half))...}};
    }
  }

  /// The low or high 32 bits of each 64-bit lane.
  template <int Word>
  FERRULE_FORCE_INLINE auto words() const {
    using Ints = Register<int32_t>;
    return Flags{{Shuffle<>::words<Word>((Ints)r[2 * N], (Ints)r[2 * N + 1])...}};
  }

  FERRULE_FORCE_INLINE static Pack from_words(const Flags& low, const Flags& high) {
    return {{(V)Shuffle<>::zip<I % 2>(low.r[I / 2], high.r[I / 2])...}};
  }

  /// Flags as wide as these lanes.
  FERRULE_FORCE_INLINE static Pack fitted(const Flags& flags) {
    if constexpr (sizeof(E) == 4) {
      return {{(V)flags.r[I]...}};
    } else {
      return {{(V)Shuffle<>::widen<I % 2, int64_t>(flags.r[I / 2])...}};
    }
  }

  FERRULE_FORCE_INLINE friend Pack pick(const Flags& flags, const Pack& yes, const Pack& no) {
    using Signed = Register<std::conditional_t<sizeof(E) == 4, int32_t, int64_t>>;
    Pack wide = fitted(flags);
#if defined(__AVX2__) && FERRULE_LANE_BYTES == 32
    if constexpr (std::is_floating_point_v<E>) {
      using F = Register<float>;
      return {{(V)__builtin_ia32_blendvps256((F)no.r[I], (F)yes.r[I], (F)wide.r[I])...}};
    }
#endif
    return {
        {(V)(((Signed)wide.r[I] & (Signed)yes.r[I]) | (~(Signed)wide.r[I] & (Signed)no.r[I]))...}};
  }

  FERRULE_FORCE_INLINE bool any() const { return math::any((r[I] | ...)); }

#define FERRULE_OPERATOR(op, As)                                        \
  FERRULE_FORCE_INLINE Pack operator op(const Pack& b) const {          \
    return {{(V)((As)r[I] op(As) b.r[I])...}}; /* NOLINT(bugprone-*) */ \
  }
  FERRULE_OPERATOR(+, Wrapping)
  FERRULE_OPERATOR(-, Wrapping)
  FERRULE_OPERATOR(*, Wrapping)
  FERRULE_OPERATOR(/, V)
  FERRULE_OPERATOR(&, V)
  FERRULE_OPERATOR(|, V)
  FERRULE_OPERATOR(^, V)
  FERRULE_OPERATOR(<<, Wrapping)
  FERRULE_OPERATOR(>>, V)
#undef FERRULE_OPERATOR

  FERRULE_FORCE_INLINE Pack operator<<(int n) const { return {{(V)((Wrapping)r[I] << n)...}}; }
  FERRULE_FORCE_INLINE Pack operator>>(int n) const { return {{(r[I] >> n)...}}; }
  FERRULE_FORCE_INLINE Pack operator-() const { return {{(V)(-(Wrapping)r[I])...}}; }
  FERRULE_FORCE_INLINE Pack operator~() const { return {{~r[I]...}}; }

#define FERRULE_COMPARISON(name, op)                    \
  FERRULE_FORCE_INLINE auto name(const Pack& b) const { \
    if constexpr (sizeof(E) == 4) {                     \
      return Flags{{(r[I] op b.r[I])...}};              \
    } else {                                            \
      return Pack{{(V)(r[I] op b.r[I])...}}.words<0>(); \
    }                                                   \
  }
  FERRULE_COMPARISON(equal, ==)
  FERRULE_COMPARISON(below, <)
  FERRULE_COMPARISON(at_most, <=)
#undef FERRULE_COMPARISON

 private:
  template <int Part>
  FERRULE_FORCE_INLINE static V load_part(const void* from) {
    V part;
    __builtin_memcpy(&part, static_cast<const char*>(from) + sizeof(V) * Part, sizeof(V));
    return part;
  }

  // GCC converts well only from one width to the next.
  template <class T>
  FERRULE_FORCE_INLINE static V load_short_part(const T* from) {
    using Middle = Register<std::conditional_t<sizeof(T) == 1, int16_t, T>, 2 * kWidth>;
    Register<T, sizeof(T) * kWidth> part;
    __builtin_memcpy(&part, from, sizeof part);
    return __builtin_convertvector(__builtin_convertvector(part, Middle), V);
  }

  template <int Part>
  FERRULE_FORCE_INLINE static void store_part(void* to, V part) {
    __builtin_memcpy(static_cast<char*>(to) + sizeof(V) * Part, &part, sizeof(V));
  }

  template <int Part, class F, class... Rest>
  FERRULE_FORCE_INLINE V map_part(F f, const Rest&... rest) const {
    return f(r[Part], rest.r[Part]...);
  }
};

using Words = Pack<uint32_t>;

}  // namespace ferrule::detail::lanes

namespace ferrule_lanes = ::ferrule::detail::lanes;

/// Follows the parameters of a lambda, which a register must not be passed to through memory.
#define FERRULE_INLINED __attribute__((always_inline))

#endif  // FERRULE_LANES_PACK_H_
