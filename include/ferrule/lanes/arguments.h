// Gives a gang each parameter's value, from the plain loop's cursor, and stores its results.
//
// The glue may define FERRULE_STAGED, which has a bit for each array that is staged: see staging.h.

#ifndef FERRULE_LANES_ARGUMENTS_H_
#define FERRULE_LANES_ARGUMENTS_H_

#include "ferrule/cpu/cursors.h"
#include "ferrule/lanes/arrays.h"
#include "ferrule/lanes/staging.h"

#if !defined(FERRULE_STAGED)
#define FERRULE_STAGED 0
#endif

namespace ferrule::detail::lanes {

using glue::Role;
using glue::Stride;

/// What the lanes are. A Team has them for its own loops, so its invocations run one at a time.
enum class Axis { batch, grid, team };

/// One gang's run of the kernel.
struct Turn {
  const FerruleCall& call;
  char* workspace;  // Arguments take their `workspace(call)` bytes from its front.
  int count;
  Mask on;
};

/// The hooks that most arguments leave empty.
struct PlainArgument {
  static bool fits(const FerruleCall&) { return true; }
  static int64_t workspace(const FerruleCall&) { return 0; }
  FERRULE_FORCE_INLINE void close(const Turn&, auto&, const auto&) {}
};

template <Axis Across, class Param>
struct Argument : PlainArgument {
  FERRULE_FORCE_INLINE auto open(Turn&, auto& cursor, const auto& first) {
    return cursor.at(first);
  }
};

template <Axis Across, Role R, class T, int Slot, Stride S>
struct Argument<Across, glue::Array<R, T, Slot, S>> : PlainArgument {
  static_assert(S == Stride::dense || Across != Axis::batch || S == Stride::shared);

  FERRULE_FORCE_INLINE decltype(auto) open(Turn& turn, auto& cursor, const auto& first) {
    if constexpr (R == Role::in && (Across != Axis::batch || S == Stride::shared)) {
      return T(cursor.at(first));
    } else if constexpr (R == Role::in) {
      return load_run(turn.on, &cursor.at(first));
    } else {
      value = R == Role::inout ? load_run(turn.on, &cursor.at(first)) : Lanes<T>{};
      return (value);
    }
  }

  FERRULE_FORCE_INLINE void close(const Turn& turn, auto& cursor, const auto& first) {
    if constexpr (R != Role::in) store_run(turn.on, &cursor.at(first), value);
  }

  Lanes<T> value;
};

template <Axis Across, class T, int Slot, Stride S>
struct Argument<Across, glue::Array<Role::sum, T, Slot, S>> : PlainArgument {
  FERRULE_FORCE_INLINE Total<T> open(Turn&, auto&, const auto&) {
    terms = {};
    return {&terms};
  }

  FERRULE_FORCE_INLINE void close(const Turn&, auto& cursor, auto at) {
    Spilled<Compute<T>> values(terms);
#pragma GCC unroll 1
    for (int lane = 0; lane < kGang; ++lane, at.lane += Across != Axis::team)
      cursor.at(at) += values[lane];
  }

  Lanes<Compute<T>> terms;
};

inline constexpr int kShortRow = 16;

/// Zero for an axis that is long, or not fixed.
template <class Extent>
inline constexpr int64_t kShortLength = 0;
template <int64_t Length>
inline constexpr int64_t kShortLength<glue::Fixed<Length>> = Length <= kShortRow ? Length : 0;

template <Axis Across, Role R, class T, int Slot, Stride S, class First, class... Rest>
struct Argument<Across, glue::Array<R, T, Slot, S, First, Rest...>> {
  static constexpr bool kOwn = Across == Axis::batch && S != Stride::shared;
  static constexpr int64_t kKnownSize = (kShortLength<First> * ... * kShortLength<Rest>);
  static constexpr bool kIsListed = uint64_t{FERRULE_STAGED} >> Slot & 1;
  /// Whether it is staged on the stack.
  static constexpr bool kIsShort = (R == Role::scratch ? kIsListed : kOwn && R != Role::sum) &&
                                   kKnownSize > 0 && kKnownSize <= kShortRow;
  /// Whether each lane's row is the one at its point of the Index, in an array that all share.
  static constexpr bool kByPoint = kIsListed && Across == Axis::grid && R == Role::in;

  FERRULE_FORCE_INLINE static int64_t size(const FerruleCall& call) {
    return ((kByPoint ? 1 : First::of(call.extents)) * ... * Rest::of(call.extents));
  }
  FERRULE_FORCE_INLINE static int64_t stride(const FerruleCall& call) {
    return !kOwn ? 0 : S == Stride::dense ? size(call) : call.strides[Slot];
  }

  // Half the range, which leaves room for the part of an offset that all lanes have in common.
  static bool fits(const FerruleCall& call) {
    const int64_t whole = (First::of(call.extents) * ... * Rest::of(call.extents));
    return R == Role::sum || whole + stride(call) * kGang < INT32_MAX / 2;
  }

  // The spare lines keep arrays of equal size from competing for the same sets of the cache.
  FERRULE_FORCE_INLINE static int64_t workspace(const FerruleCall& call) {
    return kIsListed && !kIsShort ? (size(call) * kGang * int64_t{sizeof(T)} / 64 + 5) * 64 : 0;
  }

  FERRULE_FORCE_INLINE auto open(Turn& turn, auto& cursor, const auto& first) {
    using V = decltype(cursor.at(first));
    const V view = cursor.at(first);
    if constexpr (R == Role::sum) {
      const auto at = [&cursor, first](int lane) {
        auto position = first;
        position.member += kOwn ? lane : 0;
        return cursor.at(position);
      };
      return Sums<V, decltype(at)>{view, at, stride(turn.call) == 0};
    } else if constexpr (kIsShort || kIsListed) {
      taken_ = turn.workspace;
      turn.workspace += workspace(turn.call);
      const int64_t length = size(turn.call);
      const Point<sizeof...(Rest) + 1> extents{{view.shape(0), Rest::of(turn.call.extents)...}};
      if constexpr (kByPoint) {
        const int64_t row = first.point[sizeof(first.point) / sizeof(int64_t) - 1];
        const int64_t left = extents[0] < row ? 0 : extents[0] - row;
        const int count = left < turn.count ? static_cast<int>(left) : turn.count;
        copy<false>(
            {const_cast<T*>(view.data()) + (left ? row * length : 0), length, length, count});
        return RowsAtPoints<V>{view, staged(), row};
      } else {
        // An `Out` is read too, so that what the kernel does not write stays as it was.
        if constexpr (R != Role::scratch) copy<false>(rows(turn, view));
        return Staged<V>{V(staged(), extents)};
      }
    } else if constexpr (kOwn) {
      return Members<V>{view, static_cast<int32_t>(stride(turn.call))};
    } else {
      return V(view);
    }
  }

  FERRULE_FORCE_INLINE void close(const Turn& turn, auto& cursor, const auto& first) {
    if constexpr ((kIsShort || kIsListed) && (R == Role::out || R == Role::inout)) {
      copy<true>(rows(turn, cursor.at(first)));
    }
  }

  FERRULE_FORCE_INLINE Argument() {}  // NOLINT(modernize-use-equals-default): that would zero it.

 private:
  FERRULE_FORCE_INLINE static Rows rows(const Turn& turn, const auto& view) {
    return {const_cast<T*>(view.data()), stride(turn.call), size(turn.call), turn.count};
  }

  template <bool Back>
  FERRULE_FORCE_INLINE void copy(Rows rows) {
    if constexpr (kIsShort) {
      restage<Back, sizeof(T)>(rows, staged());
    } else {
      restage_long<Back, sizeof(T)>(rows, staged());
    }
  }

  FERRULE_FORCE_INLINE T* staged() { return reinterpret_cast<T*>(kIsShort ? own_ : taken_); }

  alignas(kBytes) char own_[kIsShort ? kKnownSize * kGang * sizeof(T) : 1];
  char* taken_;
};

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_ARGUMENTS_H_
