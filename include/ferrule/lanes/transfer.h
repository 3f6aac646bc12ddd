// Moves lanes from and to memory. The address that an idle lane names is never touched.

#ifndef FERRULE_LANES_TRANSFER_H_
#define FERRULE_LANES_TRANSFER_H_

#include "ferrule/lanes/operators.h"

namespace ferrule::detail::lanes {

#if (defined(__AVX2__) && FERRULE_LANE_BYTES == 32) || \
    (defined(__AVX512DQ__) && FERRULE_LANE_BYTES == 64)
inline constexpr bool kHasMaskedMoves = true;
#else
inline constexpr bool kHasMaskedMoves = false;
#endif

/// The instructions, on one register `V` of floats or doubles, with flags as wide as its lanes.
template <class V>
struct Masked {
  using E = math::Lane<V>;

#define FERRULE_EITHER(for_floats, for_doubles, ...)  \
  if constexpr (sizeof(E) == 4) {                     \
    return __builtin_ia32_##for_floats(__VA_ARGS__);  \
  } else {                                            \
    return __builtin_ia32_##for_doubles(__VA_ARGS__); \
  }
  using Signed = Register<std::conditional_t<sizeof(E) == 4, int, long long>, sizeof(V)>;

#if defined(__AVX512DQ__) && FERRULE_LANE_BYTES == 64
  FERRULE_FORCE_INLINE static auto bits(V on) {
    FERRULE_EITHER(cvtd2mask512, cvtq2mask512, (Signed)on);
  }
  FERRULE_FORCE_INLINE static auto bits(uint16_t on) { return on; }
  FERRULE_FORCE_INLINE static V load(const E* from, auto on) {
    FERRULE_EITHER(loadups512_mask, loadupd512_mask, from, V{}, bits(on));
  }
  FERRULE_FORCE_INLINE static void store(E* to, auto on, V value) {
    FERRULE_EITHER(storeups512_mask, storeupd512_mask, to, value, bits(on));
  }
#elif defined(__AVX2__) && FERRULE_LANE_BYTES == 32
  FERRULE_FORCE_INLINE static V load(const E* from, V on) {
    // GCC takes the builtin to have side effects, and then hoists nothing out of a loop around it.
    // A double's flag fills both of its halves, so one instruction serves both types.
    V value;
    asm("vmaskmovps {%2, %1, %0|%0, %1, %2}"
        : "=x"(value)
        : "x"(on), "m"(*reinterpret_cast<const char(*)[sizeof(V)]>(from)));
    return value;
  }
  FERRULE_FORCE_INLINE static void store(E* to, V on, V value) {
    FERRULE_EITHER(maskstoreps256, maskstorepd256, reinterpret_cast<V*>(to), (Signed)on, value);
  }
#endif
#undef FERRULE_EITHER
};

/// Moves any `T` that a register holds as memory does, as the float of its size.
template <class T, class = Upto<kGang * sizeof(T) / kBytes>>
struct Mover;

template <class T, int... I>
struct Mover<T, std::integer_sequence<int, I...>> {
  using E = std::conditional_t<sizeof(T) == 4, float, double>;
  using P = Pack<E>;
  using Do = Masked<typename P::V>;
  using Holder = typename Lanes<T>::Holder;

  FERRULE_FORCE_INLINE static Lanes<T> load(const Mask& on, const T* from) {
    return typed({{Do::load(reinterpret_cast<const E*>(from) + I * P::kWidth, part<I>(on))...}});
  }

  FERRULE_FORCE_INLINE static void store(const Mask& on, T* to, const Lanes<T>& value) {
    P bits = untyped(value.held);
    (Do::store(reinterpret_cast<E*>(to) + I * P::kWidth, part<I>(on), bits.r[I]), ...);
  }

 private:
  template <int Part>
  FERRULE_FORCE_INLINE static auto part(const Mask& on) {
#if defined(FERRULE_MASK_REGISTERS)
    return on.held.part<E, Part>();
#else
    return P::fitted(on.held).r[Part];
#endif
  }

  FERRULE_FORCE_INLINE static Lanes<T> typed(const P& bits) {
    if constexpr (Long<T>) {
      return {Holder::from_bits(bits)};
    } else {
      return {{{(typename Holder::V)bits.r[I]...}}};
    }
  }

  FERRULE_FORCE_INLINE static P untyped(const Holder& held) {
    if constexpr (Long<T>) {
      return held.bits();
    } else {
      return {{(typename P::V)held.r[I]...}};
    }
  }
};

template <class T>
FERRULE_FORCE_INLINE Lanes<T> load_whole(const T* from) {
  if constexpr (Direct<T>) {
    return {Lanes<T>::Holder::load(from)};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {-Flags::load_short(reinterpret_cast<const uint8_t*>(from))};
  } else if constexpr (Integer<T>) {
    return {Flags::load_short(from)};
  } else {
    return generate<T>([=](int lane) { return from[lane]; });
  }
}

/// Idle lanes read `from[0]`, which must exist. Separate loads beat the gather instruction on most
/// processors.
template <class T>
FERRULE_FORCE_INLINE Lanes<T> gather(const Mask& on, const T* from, const Flags& offsets) {
  Spilled<uint32_t> at({Words::from(pick(on.held, offsets, Flags{}))});
  asm("" : "+m"(at.values));  // Reading them back is quicker than extracting them.
  if constexpr (Long<T>) {
    using Bits = Pack<uint64_t>;
    return {Lanes<T>::Holder::from_bits(Bits::gather(from, at.values))};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {-Flags::gather(from, at.values)};
  } else if constexpr (Builtin<T>) {
    return {Lanes<T>::Holder::gather(from, at.values)};
  } else {
    T values[kGang];
    for (int lane = 0; lane < kGang; ++lane) values[lane] = from[at.values[lane]];
    return load_whole(values);
  }
}

template <class T>
[[gnu::noinline, gnu::pure]] Lanes<T> load_some(Mask on, const T* from) {
  Spilled<bool> running(on);
  T values[kGang] = {};
  for (int lane = 0; lane < kGang; ++lane) {
    if (running[lane]) values[lane] = from[lane];
  }
  return load_whole(values);
}

template <class T>
FERRULE_FORCE_INLINE Lanes<T> load_run(const Mask& on, const T* from) {
  if constexpr (kHasMaskedMoves && Direct<T>) {
    return Mover<T>::load(on, from);
  } else {
    return all(on) ? load_whole(from) : load_some(on, from);
  }
}

/// Calls `f(lane)` for each lane that is running, in order.
template <class F>
FERRULE_FORCE_INLINE void for_each_lane(const Mask& on, F f) {
  Spilled<bool> running(on);
#pragma GCC unroll 4
  for (int lane = 0; lane < kGang; ++lane) {
    if (running[lane]) f(lane);
  }
}

template <class T>
FERRULE_FORCE_INLINE void scatter(const Mask& on, T* to, const Flags& offsets,
                                  const Lanes<T>& value) {
  Spilled<int32_t> at({offsets});
  Spilled<T> values(value);
  for_each_lane(on, [&](int lane) { to[at[lane]] = values[lane]; });
}

template <class T>
FERRULE_FORCE_INLINE void store_whole(T* to, const Lanes<T>& value) {
  if constexpr (Direct<T>) {
    value.held.store(to);
  } else {
    Spilled<T> values(value);
#pragma GCC unroll 1
    for (int lane = 0; lane < kGang; ++lane) to[lane] = values[lane];
  }
}

template <class T>
FERRULE_FORCE_INLINE void store_run(const Mask& on, T* to, const Lanes<T>& value) {
  if constexpr (kHasMaskedMoves && Direct<T> && kBytes == 64) {
    Mover<T>::store(on, to, value);  // Before AVX-512, this can be far slower than a whole store.
  } else if (__builtin_expect(all(on), true)) {
    store_whole(to, value);
  } else if constexpr (kHasMaskedMoves && Direct<T>) {
    Mover<T>::store(on, to, value);
  } else {
    scatter(on, to, Flags::lane_numbers(), value);
  }
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_TRANSFER_H_
