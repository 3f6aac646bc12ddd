// Moves a gang's numbers from and to memory. It is part of lanes.h. An idle lane touches nothing.

/// Into a gang's own memory, or back out: in place of what is there, added to it, or if larger.
enum class Move : u8 { in, out, add, raise };

template <Move M, class T>
FERRULE_FORCE_INLINE T merged(T old, T x) {
  return M == Move::add ? T(old + x) : M == Move::raise ? most(old, x) : x;
}

// Where each lane's element lies, from a pointer.
struct Own {};  // Side by side, in memory that is the gang's own.
template <i64 Step>
struct Every {
  static constexpr i64 step = Step;
};
/// Side by side, from `index` in an array of `size` that nothing writes.
struct Within {
  u64 index, size;
};
struct Strided {
  i64 step;
};
template <class Offsets>
struct Scattered {
  Offsets offsets;
};
/// Side by side, but for the gangs at a border.
template <class Offsets>
struct Likely : Scattered<Offsets> {
  FERRULE_FORCE_INLINE bool holds(Mask m) const {
    return !unlikely(any(m & mask(this->offsets != ramp<Lane<Offsets>>(this->offsets[0], 1))));
  }
};
template <class Offsets>
Likely(Offsets) -> Likely<Offsets>;

template <class T, class Offsets>
FERRULE_FORCE_INLINE V<T> load(const T* from, Scattered<Offsets> at, Mask m) {
#if defined(__AVX512F__)
  // LLVM would often widen the offsets, and take two instructions.
  if constexpr (sizeof(T) == 4 && sizeof(Lane<Offsets>) == 4 && kLanes >= 16) {
    V<i32, 16> parts[kLanes / 16];
    __builtin_memcpy(parts, &at.offsets, sizeof parts);
    u64 word = running(m);
    for (V<i32, 16>& part : parts) {
      part = __builtin_ia32_gathersiv16si(V<i32, 16>{}, from, part, static_cast<u16>(word), 4);
      word >>= 16;
    }
    return __builtin_bit_cast(V<T>, parts);
  }
  return V<T>(__builtin_masked_gather(bits(m), Ext<Lane<Offsets>>(at.offsets), from, Ext<T>{}));
#else
  // Idle lanes load what a running one does, which spares a branch for each.
  if (!is_known_full(m)) {
    if (unlikely(!any(m))) return V<T>{};
    at.offsets = select(m, at.offsets, splat(first_of(at.offsets, m)));
  }
  return each_lane(at.offsets, [&](auto offset) FERRULE_INLINED { return from[offset]; });
#endif
}

/// A vector in memory, as a load is quicker than taking a lane out of a register.
template <class Numbers>
struct Spilled {
  FERRULE_FORCE_INLINE explicit Spilled(Numbers x) {
    __builtin_memcpy(at, &x, sizeof x);
    asm("" : "+m"(at));
  }

  alignas(64) Lane<Numbers> at[kLanes];
};

/// Lanes may meet at one element, so they take turns.
template <class F>
FERRULE_FORCE_INLINE void for_each_running(Mask m, F f) {
  if (is_known_full(m)) {
#pragma clang loop unroll_count(16)
    for (int i = 0; i < kLanes; ++i) f(i);
  } else {
    for (u64 left = running(m); left; left &= left - 1) f(__builtin_ctzll(left));
  }
}

// Not `__builtin_masked_scatter`: Clang 22 scales its offsets by their own size.
template <Move M, class T, class Offsets>
FERRULE_FORCE_INLINE void update(T* to, Scattered<Offsets> at, Mask m, V<T> x) {
  const Spilled offsets(at.offsets);
  const Spilled values(x);
  for_each_running(m, [&](int i) FERRULE_INLINED {
    to[offsets.at[i]] = merged<M>(to[offsets.at[i]], values.at[i]);
  });
}

template <class T>
FERRULE_FORCE_INLINE V<T> load(const T* from, Own, Mask) {
  V<T> x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <Move M, class T>
FERRULE_FORCE_INLINE void update(T* to, Own, Mask m, V<T> x) {
  const V<T> old = load(to, Own{}, m);
  x = select(m, merged<M>(old, x), old);
  __builtin_memcpy(to, &x, sizeof x);
}

/// Every `Step`th element, from whole vectors that end with the last of them.
template <int Step, int Parts = Step, class T>
FERRULE_FORCE_INLINE V<T> load_every(const T* from) {
  constexpr int kFirst = Parts == Step ? (kLanes - 1) * (Step - 1) : (Parts - 1) * kLanes;
  V<T> rest{};
  if constexpr (Parts > 1) rest = load_every<Step, Parts - 1>(from);
  return shuffled(rest, load(from + kFirst, Own{}, Mask{}), [](int i) {
    return i * Step >= kFirst && i * Step < kFirst + kLanes ? kLanes + i * Step - kFirst : i;
  });
}

template <class T>
FERRULE_FORCE_INLINE V<T> load(const T* from, Every<1>, Mask m) {
  const V<T> x = V<T>(__builtin_masked_load(bits(m), from, Ext<T>{}));
  // If a `select` by the same mask is its only use, LLVM 22 moves the load there, past any store.
  if (!is_known_full(m)) asm volatile("" : : "r"(T(x[0])));
  return x;
}

template <class T>
FERRULE_FORCE_INLINE V<T> load(const T* from, Within at, Mask m) {
  if (unlikely(at.index >= u64(most<i64>(sign(at.size) - kLanes + 1, 0))))
    return load(from, Every<1>{}, m);
  return load(from, Own{}, m);
}

template <Move M, class T>
FERRULE_FORCE_INLINE void update(T* to, Every<1> at, Mask m, V<T> x) {
  if constexpr (M != Move::out) x = merged<M>(load(to, at, m), x);
  __builtin_masked_store(bits(m), Ext<T>(x), to);
}

template <Move M, class T>
requires(M != Move::out) FERRULE_FORCE_INLINE void update(T* to, Every<0>, Mask m, V<T> x) {
  x = select(m, x, V<T>{});
  *to = merged<M>(*to, M == Move::add ? reduce<Plus>(x) : __builtin_reduce_max(x));
}

FERRULE_FORCE_INLINE auto flipped(auto x) {
  return shuffled<kLanes>(x, x, [](int i) { return kLanes - 1 - i; });
}

template <i64 Step>
FERRULE_FORCE_INLINE auto scattered(Every<Step>) {
  return Scattered{ramp<std::conditional_t<Step / (1 << 24) == 0, i32, i64>>(0, Step)};
}

template <class T, i64 Step>
FERRULE_FORCE_INLINE V<T> load(const T* from, Every<Step> at, Mask m) {
  if constexpr (Step == -1) return flipped(load(from + 1 - kLanes, Every<1>{}, flipped(m)));
  if constexpr (Step > 1 && Step <= 4) {
    if (all(m)) return load_every<Step>(from);
  }
  return load(from, scattered(at), m);
}

template <Move M, class T, i64 Step>
FERRULE_FORCE_INLINE void update(T* to, Every<Step> at, Mask m, V<T> x) {
  if constexpr (Step == -1) return update<M>(to + 1 - kLanes, Every<1>{}, flipped(m), flipped(x));
  update<M>(to, scattered(at), m, x);
}

template <class T>
FERRULE_FORCE_INLINE V<T> load(const T* from, Strided at, Mask m) {
  if (at.step == 0) return splat(*from);
  if (at.step == 1) return load(from, Every<1>{}, m);
  return load(from, Scattered{ramp<i64>(0, at.step)}, m);
}

template <Move M, class T>
FERRULE_FORCE_INLINE void update(T* to, Strided at, Mask m, V<T> x) {
  if (M != Move::out && at.step == 0) return update<M>(to, Every<0>{}, m, x);
  if (M != Move::out && at.step == 1) return update<M>(to, Every<1>{}, m, x);
  update<M>(to, Scattered{ramp<i64>(0, at.step)}, m, x);
}

template <class T, class Offsets>
FERRULE_FORCE_INLINE V<T> load(const T* from, Likely<Offsets> at, Mask m) {
  if (at.holds(m)) return load(from + at.offsets[0], Every<1>{}, m);
  // At a border, most lanes follow the middle one, and the others few elements.
  const Offsets starts = at.offsets - ramp<Lane<Offsets>>(0, 1);
  const auto start = starts[__builtin_popcountll(running(m)) / 2];
  const Mask follows = m & mask(starts == start);
  V<T> x = load(from + start, Every<1>{}, follows);
  for (Mask rest = m & opposite(follows); any(rest);) {
    const auto offset = first_of(at.offsets, rest);
    x = select(mask(at.offsets == offset), splat(from[offset]), x);
    rest = rest & mask(at.offsets != offset);
  }
  return x;
}

template <Move M, class T, class Offsets>
FERRULE_FORCE_INLINE void update(T* to, Likely<Offsets> at, Mask m, V<T> x) {
  if (at.holds(m)) return update<M>(to + at.offsets[0], Every<1>{}, m, x);
  update<M>(to, Scattered{at.offsets}, m, x);
}

/// Adds up overlapping runs in registers, as a load that overlaps a recent store has to wait for it
/// to reach the cache. What passes the end of one gang's run is carried into the next one's.
template <class T>
class Window {
 public:
  /// Adds the first `count` lanes of each term, its `Gap` further on.
  template <int... Gap>
  FERRULE_FORCE_INLINE void add(T* to, Every<1> at, i64 count, auto... terms) {
    if (unlikely(to != next_)) flush();
    V<T> low = carry_, high = kNothing;
    (spread<Gap>(select(lanes_below(count), terms, kNothing), low, high), ...);
    const i64 reach = count + (Gap, ...);
    update<Move::add>(to, at, lanes_below(reach), low);
    next_ = to + kLanes;
    carry_ = high;
    pending_ = reach - kLanes;
  }

  FERRULE_FORCE_INLINE void flush() {
    if (pending_ > 0) update<Move::add>(next_, Every<1>{}, lanes_below(pending_), carry_);
    carry_ = kNothing;
    pending_ = 0;
  }

 private:
  static constexpr V<T> kNothing = -V<T>{};

  template <int Gap>
  FERRULE_FORCE_INLINE static void spread(V<T> x, V<T>& low, V<T>& high) {
    const auto source = [](int i) { return kLanes - Gap + i; };
    low += shuffled(kNothing, x, source);
    high += shuffled(x, kNothing, source);
  }

  T* next_ = nullptr;
  V<T> carry_ = kNothing;
  i64 pending_ = 0;
};
