// Copies the rows of a gang's invocations to and from memory in which they lie side by side:
// element `k` of a lane's row is element `k * kLanes + lane` there. It is part of lanes.h.

template <Move M, class T, class Numbers>
FERRULE_FORCE_INLINE void put(T* to, Numbers x) {
  Numbers old;
  __builtin_memcpy(&old, to, sizeof x);
  x = merged<M>(old, x);
  __builtin_memcpy(to, &x, sizeof x);
}

/// Copies a square of `Side` lines as its transpose. `to` and `from` give the start of each line.
template <int Side, Move M, class T, int... I>
FERRULE_FORCE_INLINE void transpose(auto to, auto from, std::integer_sequence<int, I...>) {
  V<T, Side> lines[Side], next[Side];
  (__builtin_memcpy(&lines[I], from(I), sizeof lines[0]), ...);
#pragma clang loop unroll(full)
  for (int round = 1; round < Side; round *= 2) {
#pragma clang loop unroll(full)
    for (int i = 0; i < Side / 2; ++i) {
      const V<T, Side> a = lines[i], b = lines[i + Side / 2];
      next[2 * i] = __builtin_shufflevector(a, b, (I / 2 + I % 2 * Side)...);
      next[2 * i + 1] = __builtin_shufflevector(a, b, (Side / 2 + I / 2 + I % 2 * Side)...);
    }
    ((lines[I] = next[I]), ...);
  }
  (put<M>(to(I), lines[I]), ...);
}

/// Moves a register's worth of rows that are short, and follow each other with no gap.
template <Move M, int Size, class T>
FERRULE_FORCE_INLINE void weave(T* staged, T* rows) {
  constexpr int kWidth = kPiece<T>;
  using Piece = V<T, kWidth>;
  Piece from[Size];
  for (int k = 0; k < Size; ++k)
    __builtin_memcpy(&from[k], M == Move::in ? rows + k * kWidth : staged + k * kLanes,
                     sizeof(Piece));
  const auto blended = [&]<int To, int From>(Piece x) FERRULE_INLINED {
    return shuffled(x, from[From], [](int i) {
      const int place = To * kWidth + i;  // What belongs there lies at `source` among them.
      const int source = M == Move::in ? place % kWidth * Size + place / kWidth
                                       : place % Size * kWidth + place / Size;
      return source / kWidth == From ? kWidth + source % kWidth : i;
    });
  };
  with_numbers<Size>([&]<int... K>() FERRULE_INLINED {
    const auto make = [&]<int To>() FERRULE_INLINED {
      Piece x{};
      ((x = blended.template operator()<To, K>(x)), ...);
      put<M>(M == Move::in ? staged + To * kLanes : rows + To * kWidth, x);
    };
    (make.template operator()<K>(), ...);
  });
}

inline constexpr int kLeastSide = kLanes < 8 ? kLanes : 8;

/// Moves the rows from `lane` up to `count`, each of which starts at `row_of(lane)`.
template <Move M, class T, int Side = (kPiece<T> > 8 ? 16 : kLeastSide)>
FERRULE_FORCE_INLINE void restage_rows(T* staged, auto row_of, i64 size, i64 lane, i64 count) {
  constexpr bool kBack = M != Move::in;
  const bool fits = size >= Side && (Side <= 8 || size % Side == 0 || size > 4 * Side);
  // The last square may overlap the one before, unless it is added.
  const i64 squared = M == Move::add ? size / Side * Side : size;
  for (; fits && lane + Side <= count; lane += Side) {
    for (i64 next = 0; next < squared; next += Side) {
      const i64 k = least(next, size - Side);
      const auto line = [&](bool is_row) FERRULE_INLINED {
        return [&, is_row](int i) FERRULE_INLINED {
          return is_row ? row_of(lane + i) + k : staged + (k + i) * kLanes + lane;
        };
      };
      transpose<Side, M, T>(line(kBack), line(!kBack), std::make_integer_sequence<int, Side>());
    }
    for (i64 k = squared; k < size; ++k) {
      for (i64 i = lane; i < lane + Side; ++i) row_of(i)[k] += staged[k * kLanes + i];
    }
  }
  if constexpr (Side > 8) return restage_rows<M, T, 8>(staged, row_of, size, lane, count);
  for (; lane < count; ++lane) {
    for (i64 k = 0; k < size; ++k) {
      T *column = staged + k * kLanes + lane, *row = row_of(lane) + k;
      put<M>(kBack ? row : column, kBack ? *column : *row);
    }
  }
}

/// One copy of this serves all arrays, which shortens the build.
template <Move M, class T>
[[gnu::noinline]] void restage_evenly(T* staged, T* rows, i64 pitch, i64 size, i64 lane,
                                      i64 count) {
  restage_rows<M>(
      staged, [=](i64 i) FERRULE_INLINED { return rows + i * pitch; }, size, lane, count);
}

/// `Size` is that of a row if it is fixed and short, and otherwise zero.
template <Move M, int Size, class T>
FERRULE_FORCE_INLINE void restage(T* staged, const T* first_row, i64 pitch, i64 size, i64 count) {
  T* const rows = const_cast<T*>(first_row);
  i64 lane = 0;
  if constexpr (Size > 0) {
    for (; pitch == Size && lane + kPiece<T> <= count; lane += kPiece<T>)
      weave<M, Size>(staged + lane, rows + lane * Size);
  }
  if (lane < count) restage_evenly<M>(staged, rows, pitch, size, lane, count);
}

/// Of a loop, that are transposed at a time.
inline constexpr u64 kSteps = 32;

/// Stages a few steps at a time of a loop in which each lane walks along its own row. Each call
/// names the element of step `step` of `count`.
template <class T>
class Columns {
 public:
  FERRULE_FORCE_INLINE V<T> load(const T* from, auto at, Mask m, u64 step, u64 count) {
    if (step % kSteps == 0) fill(from, at, m, least(count - step, kSteps));
    return staged[step % kSteps];
  }

  FERRULE_FORCE_INLINE void fill(const T* from, auto at, Mask m, i64 size) {
    move<Move::in>(from, at.step, running(m), size);
  }

  /// Idle lanes load what a running one does.
  template <class Offsets>
  [[gnu::noinline]] void fill(const T* from, Scattered<Offsets> at, Mask m, i64 size) {
    if (!any(m)) return;
    const Spilled starts(select(m, at.offsets, splat(first_of(at.offsets, m))));
    const auto row_of = [&](i64 i) FERRULE_INLINED { return const_cast<T*>(from) + starts.at[i]; };
    restage_rows<Move::in>(reinterpret_cast<T*>(staged), row_of, size, 0, kLanes);
  }

  template <Move M>
  FERRULE_FORCE_INLINE void write(T* to, auto at, Mask m, u64 step, u64 count, V<T> x) {
    const u64 k = step % kSteps;
    staged[k] = x;
    if (k + 1 == kSteps || step + 1 == count) move<M>(to - k, at.step, running(m), k + 1);
  }

  // A vector of several registers would ask for more alignment than a `Run` gives.
  V<T> staged[kSteps] __attribute__((packed, aligned(64)));

 private:
  template <Move M>
  [[gnu::noinline]] void move(const T* rows, i64 pitch, u64 lanes, i64 size) {
    while (lanes != 0) {
      const int first = __builtin_ctzll(lanes), count = __builtin_ctzg(~(lanes >> first), 64);
      restage<M, 0>(reinterpret_cast<T*>(staged) + first, rows + first * pitch, pitch, size, count);
      lanes &= lanes + (u64{1} << first);
    }
  }
};

/// Keeps the pieces of a matrix that does not change, in the order in which they are first needed.
template <class T>
class KeptColumns {
 public:
  void clear() { current_ = count_ = 0, is_repeating_ = true; }

  FERRULE_FORCE_INLINE V<T> load(const T* from, auto at, Mask m, u64 step, u64 count) {
    const u64 size = least(count - step, kSteps);
    if (step % kSteps == 0 && !find({from, at.step, running(m), size}))
      pieces_[current_].fill(from, at, m, size);
    return pieces_[current_].staged[step % kSteps];
  }

 private:
  static constexpr int kMost = (512 << 10) / sizeof(Columns<T>);

  struct Place {
    const T* from;
    i64 pitch;
    u64 lanes, size;

    bool operator==(const Place&) const = default;
  };

  /// A new piece after repeated ones starts another matrix. Those past the last share its room.
  FERRULE_FORCE_INLINE bool find(const Place& place) {
    current_ = current_ + 1 < count_ && places_[current_ + 1] == place ? current_ + 1 : 0;
    if (count_ > 0 && places_[current_] == place) return is_repeating_ = true;
    if (is_repeating_ && count_ < kMost) count_ = 0;
    count_ = least(count_ + 1, kMost);
    places_[current_ = count_ - 1] = place;
    return is_repeating_ = false;
  }

  Columns<T> pieces_[kMost];
  Place places_[kMost];
  int current_, count_;
  bool is_repeating_;
};
