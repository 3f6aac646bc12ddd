// A gang's worth of 32-bit integers, floats or doubles, in the machine's vector registers.
//
// One over-wide vector would be simpler, but GCC compares and selects those an element at a time.
//
// No local variable that holds packs is `const`: GCC 12 would keep it in memory.

#ifndef FERRULE_LANES_PACK_H_
#define FERRULE_LANES_PACK_H_

#include "ferrule/lanes/truths.h"

namespace ferrule::detail::lanes {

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

#if defined(FERRULE_MASK_REGISTERS)
  FERRULE_FORCE_INLINE friend Pack pick(const Truths& which, const Pack& yes, const Pack& no) {
    return {{ blend(which.part<E, I>(), yes.r[I], no.r[I])... }};
  }
#else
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
#endif

  /// For each lane of a register, the sum of its squares in all the registers.
  FERRULE_FORCE_INLINE V squares() const { return (... + (r[I] * r[I])); }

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

#if defined(FERRULE_MASK_REGISTERS)
#define FERRULE_COMPARISON(name, op, test)                 \
  FERRULE_FORCE_INLINE Truths name(const Pack& b) const {  \
    return Truths::joined(compare<test>(r[I], b.r[I])...); \
  }
#else
#define FERRULE_COMPARISON(name, op, test)              \
  FERRULE_FORCE_INLINE auto name(const Pack& b) const { \
    if constexpr (sizeof(E) == 4) {                     \
      return Flags{{(r[I] op b.r[I])...}};              \
    } else {                                            \
      return Pack{{(V)(r[I] op b.r[I])...}}.words<0>(); \
    }                                                   \
  }
#endif
  FERRULE_COMPARISON(equal, ==, 0)
  FERRULE_COMPARISON(below, <, 1)
  FERRULE_COMPARISON(at_most, <=, 2)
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

#endif  // FERRULE_LANES_PACK_H_
