// Accesses of a gang that are made together. It is part of lanes.h.

template <class T, int Count>
struct Runs {
  V<T> at[Count];
};

/// Of two vectors, the even or the odd elements of each 16 bytes in turn, as one instruction gives.
template <int Odd, class Piece>
FERRULE_FORCE_INLINE Piece alternate(Piece a, Piece b) {
  constexpr int kWidth = sizeof a / sizeof a[0], kPart = 16 / sizeof a[0];
  return shuffled(a, b, [](int i) {
    return i / kPart * kPart + i % (kPart / 2) * 2 + Odd + (i % kPart >= kPart / 2) * kWidth;
  });
}

/// `Count` elements in a row for each lane, from `first` past its offset. What lies outside the
/// array of `size` is not loaded.
template <int Count, class T>
FERRULE_FORCE_INLINE Runs<T, Count> load_runs(const T* from, Scattered<V<i32>> at, i32 first,
                                              i64 size, Mask m) {
  constexpr int kWidth = kPiece<T>, kPart = 16 / sizeof(T);
  const V<u32> starts = select(m, V<u32>(at.offsets + first), V<u32>{});
  Runs<T, Count> runs;
  if (unlikely(size < Count || any(mask(starts > static_cast<u32>(size - Count))))) {
#pragma clang loop unroll(disable)
    for (int k = 0; k < Count; ++k) {
      const V<u32> each = starts + k;
      runs.at[k] = load(from, Scattered{sign(each)}, m & mask(each < static_cast<u32>(size)));
    }
    return runs;
  }
  const Spilled offsets(starts);
  V<T, kWidth> found[Count][kLanes / kWidth];
#pragma clang loop unroll(full)
  for (int piece = 0; piece < kLanes / kWidth; ++piece) {
    // The runs of the lanes of each 16 bytes fill those bytes of the parts, in turn.
    V<T, kWidth> parts[Count];
#pragma clang loop unroll(full)
    for (int lane = 0; lane < kWidth; ++lane) {
      const int place = lane % kPart * Count;
      __builtin_memcpy(
          reinterpret_cast<T*>(&parts[place / kPart]) + lane / kPart * kPart + place % kPart,
          from + offsets.at[piece * kWidth + lane], Count * sizeof(T));
    }
#pragma clang loop unroll(full)
    for (int round = 1; round < Count; round *= 2) {
      V<T, kWidth> next[Count];
      for (int i = 0; i < Count / 2; ++i) {
        next[i] = alternate<0>(parts[2 * i], parts[2 * i + 1]);
        next[i + Count / 2] = alternate<1>(parts[2 * i], parts[2 * i + 1]);
      }
      for (int i = 0; i < Count; ++i) parts[i] = next[i];
    }
    for (int k = 0; k < Count; ++k) found[k][piece] = parts[k];
  }
  __builtin_memcpy(&runs, found, sizeof runs);
  return runs;
}

/// Adds each lane's terms to as many elements in a row.
template <class T, class... Terms>
FERRULE_FORCE_INLINE void add_runs(T* to, Scattered<V<i32>> at, Mask m, Terms... terms) {
  constexpr int kCount = sizeof...(terms), kAtOnce = kCount == 4 ? 4 : 2;
  V<T> columns[] = {terms...};
  alignas(64) T rows[kCount * kLanes];
#pragma clang loop unroll(full)
  for (int lane = 0; lane < kLanes; lane += kPiece<T>)
    weave<Move::out, kCount>(reinterpret_cast<T*>(columns) + lane, rows + lane * kCount);
  asm("" : "+m"(rows));
  const Spilled offsets(at.offsets);
  const auto add = [&]<int Width>() FERRULE_INLINED {
    for_each_running(m, [&](int lane) FERRULE_INLINED {
      T* const run = to + offsets.at[lane];
      for (int k = 0; k + Width <= kCount; k += Width) {
        V<T, Width> x;
        __builtin_memcpy(&x, rows + lane * kCount + k, sizeof x);
        put<Move::add>(run + k, x);
        asm("" : "+m"(run[k]));  // Or the compiler would join the parts.
      }
      if (kCount % Width != 0) run[kCount - 1] += rows[lane * kCount + kCount - 1];
    });
  };
  // A load that overlaps a recent store in part has to wait for it to reach the cache.
  const V<i32> gaps =
      at.offsets - shuffled(at.offsets, at.offsets, [](int i) { return i - (i > 0); });
  if (any(m & mask((gaps != 0) & (gaps < kCount) & (gaps > -kCount)))) {
    add.template operator()<1>();
  } else {
    add.template operator()<kAtOnce>();
  }
}

template <class T, i64 Step, class... Terms>
FERRULE_FORCE_INLINE void add_runs(T* to, Every<Step> at, Mask m, Terms... terms) {
  if (Step != sizeof...(terms) || !all(m)) return add_runs(to, scattered(at), m, terms...);
  V<T> columns[4] = {terms...};
#pragma clang loop unroll(full)
  for (int lane = 0; lane < kLanes; lane += kPiece<T>)
    weave<Move::add, Step>(reinterpret_cast<T*>(columns) + lane, to + lane * Step);
}
