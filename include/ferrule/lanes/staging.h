// Copies a gang's rows into columns, where an element of every row fills a vector, and back.

#ifndef FERRULE_LANES_STAGING_H_
#define FERRULE_LANES_STAGING_H_

#include "ferrule/lanes/registers.h"

namespace ferrule::detail::lanes {

/// A square of elements, 16 bytes on a side, or two such squares that follow on along the rows.
template <class E, int Squares, class = Upto<16 / sizeof(E)>,
          class = Upto<16 / sizeof(E) * Squares>>
struct Squared;

template <class E, int Squares, int... R, int... L>
struct Squared<E, Squares, std::integer_sequence<int, R...>, std::integer_sequence<int, L...>> {
  static constexpr int kSide = sizeof...(R), kLength = sizeof...(L);
  static constexpr int64_t kPitch = kGang * sizeof(E);
  using V = Register<E, 16 * Squares>;
  using Side = Register<E, 16>;

  template <bool Back>
  FERRULE_FORCE_INLINE static void copy(char* rows, int64_t pitch, char* columns) {
    if constexpr (Back) {
      Squared tile{{read_column(columns + R * kPitch)...}};
      tile.transpose();
      (write(rows + R * pitch, tile.lines[R]), ...);
    } else {
      Squared tile{{read<V>(rows + R * pitch)...}};
      tile.transpose();
      (write_column(columns + R * kPitch, tile.lines[R]), ...);
    }
  }

  template <class U>
  FERRULE_FORCE_INLINE static U read(const char* from) {
    U value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }
  FERRULE_FORCE_INLINE static void write(char* to, auto value) {
    __builtin_memcpy(to, &value, sizeof value);
  }

  FERRULE_FORCE_INLINE static V read_column(const char* from) {
    if constexpr (Squares == 1) {
      return read<V>(from);
    } else {
      return __builtin_shufflevector(read<Side>(from), read<Side>(from + kSide * kPitch), L...);
    }
  }
  FERRULE_FORCE_INLINE static void write_column(char* to, V line) {
    write(to, Side(__builtin_shufflevector(line, line, R...)));
    if constexpr (Squares == 2) {
      write(to + kSide * kPitch, Side(__builtin_shufflevector(line, line, (kSide + R)...)));
    }
  }

  /// Interleaves one half of two lines of each square, which takes one instruction.
  template <int Half>
  FERRULE_FORCE_INLINE static V zip(V a, V b) {
    return __builtin_shufflevector(
        a, b, (L / kSide * kSide + Half * kSide / 2 + L % kSide / 2 + L % 2 * kLength)...);
  }

  FERRULE_FORCE_INLINE void transpose() {
    *this = {{zip<R % 2>(lines[R / 2], lines[R / 2 + kSide / 2])...}};
    if constexpr (kSide == 4) *this = {{zip<R % 2>(lines[R / 2], lines[R / 2 + 2])...}};
  }

  V lines[kSide];
};

/// Rows of `size` elements that lie `stride` apart. Only the first `count` lanes have one.
struct Rows {
  void* data;
  int64_t stride, size;
  int count;
};

/// Element `k` of a lane's row is element `k * kGang + lane` of `staged`. Idle lanes get zeros.
template <bool Back, int64_t Bytes>
FERRULE_FORCE_INLINE void restage(Rows rows, void* staged) {
  const auto row = [=](int64_t lane, int64_t k) {
    return static_cast<char*>(rows.data) + (lane * rows.stride + k) * Bytes;
  };
  const auto column = [=](int64_t lane, int64_t k) {
    return static_cast<char*>(staged) + (k * kGang + lane) * Bytes;
  };
  const auto copy_row = [=](int lane) {
    for (int64_t k = 0; k < rows.size; ++k) {
      __builtin_memcpy(Back ? row(lane, k) : column(lane, k), Back ? column(lane, k) : row(lane, k),
                       Bytes);
    }
  };
  if (!Back && rows.count < kGang) __builtin_memset(staged, 0, rows.size * kGang * Bytes);
  int tiled = 0;
  if constexpr (Bytes == 4 || Bytes == 8) {
    using E = std::conditional_t<Bytes == 4, float, double>;
    using Narrow = Squared<E, 1>;
    using Broad = Squared<E, kBytes == 16 ? 1 : 2>;
    constexpr int64_t kBlock = 8192 / Narrow::kPitch;  // Its columns stay in the first cache.
    tiled = rows.size < Narrow::kSide ? 0 : rows.count / Narrow::kSide * Narrow::kSide;
    for (int64_t from = 0; tiled && from < rows.size; from += kBlock) {
      const int64_t to = from + kBlock < rows.size ? from + kBlock : rows.size;
#pragma GCC unroll 1
      for (int lane = 0; lane < tiled; lane += Narrow::kSide) {
        int64_t k = from;
        for (; k + Broad::kLength <= to; k += Broad::kLength) {
          Broad::template copy<Back>(row(lane, k), rows.stride * Bytes, column(lane, k));
        }
        for (; k < to; k += Narrow::kSide) {  // The last square may overlap the one before.
          const int64_t at = k + Narrow::kSide < to ? k : to - Narrow::kSide;
          Narrow::template copy<Back>(row(lane, at), rows.stride * Bytes, column(lane, at));
        }
      }
    }
  }
  if (__builtin_constant_p(rows.stride) && !tiled && rows.count == kGang) {
    for (int lane = 0; lane < kGang; ++lane) copy_row(lane);  // The compiler shuffles these.
  } else {
#pragma GCC unroll 1
    for (int lane = tiled; lane < rows.count; ++lane) copy_row(lane);
  }
}

/// One copy of the code serves all long rows.
template <bool Back, int64_t Bytes>
[[gnu::noinline]] void restage_long(Rows rows, void* staged) noexcept {
  restage<Back, Bytes>(rows, staged);
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_STAGING_H_
