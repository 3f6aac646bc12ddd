// Runs a kernel's masked twin for a gang of consecutive invocations at a time.
//
// `Op::twin(on, arguments...)` is generated. The last gang of a range runs the same code with fewer
// lanes on, so a result does not depend on where its invocation lies.

#ifndef FERRULE_LANES_LAUNCH_H_
#define FERRULE_LANES_LAUNCH_H_

#include "ferrule/cpu/launch.h"
#include "ferrule/lanes/arrays.h"
#include "ferrule/lanes/functions.h"
#include "ferrule/lanes/team.h"

namespace ferrule::detail::lanes {

using glue::Role;
using glue::Stride;

/// What the lanes are. A Team has them for its own loops, so its invocations run one at a time.
enum class Axis { batch, grid, team };

/// Gives a gang one parameter's value, from the plain loop's cursor.
template <Axis Across, class Param>
struct Argument {
  static bool fits(const FerruleCall&) { return true; }
  FERRULE_FORCE_INLINE auto open(const FerruleCall&, auto& cursor, const auto& first, const Mask&) {
    return cursor.at(first);
  }
  FERRULE_FORCE_INLINE void close(auto&, const auto&, const Mask&) {}
};

template <Axis Across, Role R, class T, int Slot, Stride S>
struct Argument<Across, glue::Array<R, T, Slot, S>> {
  static_assert(S == Stride::dense || R == Role::sum || Across != Axis::batch ||
                S == Stride::shared);

  static bool fits(const FerruleCall&) { return true; }

  FERRULE_FORCE_INLINE decltype(auto) open(const FerruleCall&, auto& cursor, const auto& first,
                                           const Mask& on) {
    if constexpr (R == Role::in && (Across != Axis::batch || S == Stride::shared)) {
      return T(cursor.at(first));
    } else if constexpr (R == Role::in) {
      return load_run(on, &cursor.at(first));
    } else {
      value = R == Role::inout ? load_run(on, &cursor.at(first)) : Lanes<T>{};
      return (value);
    }
  }

  FERRULE_FORCE_INLINE void close(auto& cursor, const auto& first, const Mask& on) {
    if constexpr (R != Role::in) store_run(on, &cursor.at(first), value);
  }

  Lanes<T> value;
};

template <Axis Across, class T, int Slot, Stride S>
struct Argument<Across, glue::Array<Role::sum, T, Slot, S>> {
  static bool fits(const FerruleCall&) { return true; }

  FERRULE_FORCE_INLINE Total<T> open(const FerruleCall&, auto&, const auto&, const Mask&) {
    terms = {};
    return {&terms};
  }

  FERRULE_FORCE_INLINE void close(auto& cursor, auto at, const Mask&) {
    Spilled<Compute<T>> values(terms);
#pragma GCC unroll 1
    for (int lane = 0; lane < kGang; ++lane, at.lane += Across != Axis::team)
      cursor.at(at) += values[lane];
  }

  Lanes<Compute<T>> terms;
};

/// Stands for the cursor of a scalar `In` while the member stays the same. The compiler then sees a
/// constant, and computes what follows from it once for a member, not for each gang.
template <class T>
struct Pinned {
  T value;
  FERRULE_FORCE_INLINE const T& at(const auto&) const { return value; }
};

template <class Cursor>
FERRULE_FORCE_INLINE Cursor& pin(Cursor& cursor, const auto&) {
  return cursor;
}

template <class Op, class T, int Slot, Stride S>
FERRULE_FORCE_INLINE Pinned<T> pin(cpu::Cursor<Op, glue::Array<Role::in, T, Slot, S>>& cursor,
                                   const auto& position) {
  return {cursor.at(position)};
}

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
  static constexpr int kShortSize = kKnownSize <= kShortRow ? kKnownSize : 0;

  FERRULE_FORCE_INLINE static int64_t size(const FerruleCall& call) {
    return (First::of(call.extents) * ... * Rest::of(call.extents));
  }
  FERRULE_FORCE_INLINE static int64_t stride(const FerruleCall& call) {
    return !kOwn ? 0 : S == Stride::dense ? size(call) : call.strides[Slot];
  }

  // Half the range, which leaves room for the part of an offset that all lanes have in common.
  static bool fits(const FerruleCall& call) {
    return R == Role::sum || size(call) + stride(call) * kGang < INT32_MAX / 2;
  }

  FERRULE_FORCE_INLINE auto open(const FerruleCall& call, auto& cursor, const auto& first,
                                 const Mask& on) {
    using V = decltype(cursor.at(first));
    if constexpr (R == Role::sum) {
      const auto at = [&cursor, first](int lane) {
        auto position = first;
        position.member += kOwn ? lane : 0;
        return cursor.at(position);
      };
      return Sums<V, decltype(at)>{cursor.at(first), at, stride(call) == 0};
    } else if constexpr (kOwn && R == Role::in && kShortSize > 0) {
      Loaded<V, kShortSize> rows{{cursor.at(first), static_cast<int32_t>(stride(call))}, {}};
      Flags offsets = Flags::lane_numbers() * Flags::of(rows.stride);
#pragma GCC unroll 16
      for (int i = 0; i < kShortSize; ++i) rows.values[i] = gather(on, rows.data() + i, offsets);
      return rows;
    } else if constexpr (kOwn) {
      return Members<V>{cursor.at(first), static_cast<int32_t>(stride(call))};
    } else {
      return cursor.at(first);
    }
  }

  FERRULE_FORCE_INLINE void close(auto&, const auto&, const Mask&) {}
};

template <class Op, class Params = typename Op::Params>
struct Launch;

template <class Op, class... Params>
struct Launch<Op, glue::List<Params...>> {
  using Plain = cpu::Launch<Op, glue::List<Params...>>;
  using Grid = typename glue::FindGrid<Params...>::Type;
  static constexpr bool kTeam = (std::is_same_v<Params, glue::TeamParam> || ...);
  static constexpr Axis kAcross = kTeam                                ? Axis::team
                                  : std::is_same_v<Grid, glue::List<>> ? Axis::batch
                                                                       : Axis::grid;
  static constexpr int kStep = kTeam ? 1 : kGang;

  static void run(const FerruleCall* call, int64_t begin, int64_t end) {
    // Only the shapes decide, so the bits do not depend on how threads cut up the work.
    const bool narrow = !kTeam && width(*call, Grid{}) < kFewest;
    if (narrow || !(Argument<kAcross, Params>::fits(*call) && ...)) {
      return Plain::run(call, begin, end);
    }
    cpu::run_until_failure(
        *call, [=] { invocations(*call, begin, end, cpu::Cursor<Op, Params>::address(*call)...); });
  }

 private:
  /// With fewer lanes on than this, a gang is slower than running them in turn.
  static constexpr int kFewest = 4;

  static int64_t width(const FerruleCall& call, glue::List<>) { return call.batch[0]; }
  template <class... Extents>
  static int64_t width(const FerruleCall& call, glue::List<Extents...>) {
    const int64_t extents[] = {Extents::of(call.extents)...};
    return extents[sizeof...(Extents) - 1];
  }

  [[gnu::noinline, gnu::flatten]] static void invocations(
      const FerruleCall& call, int64_t begin, int64_t end,
      typename cpu::Cursor<Op, Params>::Memory* __restrict... data) {
    [&](typename cpu::Cursor<Op, Params>::Lanes&&... sums) FERRULE_INLINED {
      loop(Grid{}, call, begin, end, cpu::Cursor<Op, Params>(call, data, sums)...);
    }(typename cpu::Cursor<Op, Params>::Lanes{}...);
  }

  FERRULE_FORCE_INLINE static void gang(const FerruleCall& call, const auto& first, int count,
                                        auto&... cursors) {
    Mask on = first_lanes(count);
    [&](Argument<kAcross, Params>&&... arguments) FERRULE_INLINED {
      Op::twin(on, arguments.open(call, cursors, first, on)...);
      (arguments.close(cursors, first, on), ...);
    }(Argument<kAcross, Params>{}...);
  }

  FERRULE_FORCE_INLINE static int next_count(int64_t left) {
    return left < kStep ? static_cast<int>(left) : kStep;
  }

  FERRULE_FORCE_INLINE static void loop(glue::List<>, const FerruleCall& call, int64_t begin,
                                        int64_t end, cpu::Cursor<Op, Params>... cursors) {
    for (int64_t first = begin; first < end; first += cpu::kSumLanes) {
      const int count = end - first < cpu::kSumLanes ? end - first : cpu::kSumLanes;
#pragma GCC unroll 1
      for (int lane = 0; lane < count; lane += kStep) {
        gang(call, cpu::Position<Grid>{first + lane, {}, lane}, next_count(count - lane),
             cursors...);
      }
      (cursors.end_members(first, count), ...);
    }
    (cursors.end_lanes(begin), ...);
  }

  template <class First, class... Rest>
  FERRULE_FORCE_INLINE static void loop(glue::List<First, Rest...>, const FerruleCall& call,
                                        int64_t begin, int64_t end,
                                        cpu::Cursor<Op, Params>... cursors) {
    constexpr int kLast = sizeof...(Rest);
    cpu::RowWalk<kLast + 1> walk{{{First::of(call.extents), Rest::of(call.extents)...}}};
    walk.seek(begin);
    for (int64_t left = end - begin; left > 0;) {
      const int64_t member = walk.member;
      [&](auto&&... pinned) FERRULE_INLINED {
        do {
          const int64_t from = walk.point[kLast], rest = walk.extents[kLast] - from;
          const int64_t count = left < rest ? left : rest;
          int64_t done = 0;
          do {
            auto first = walk.at(from + done, static_cast<int>(done & (cpu::kSumLanes - 1)));
            first.member = member;
            gang(call, first, next_count(count - done), pinned...);
          } while ((done += kStep) < count);
          left -= count;
        } while (!walk.next_row() && left > 0);
      }(pin(cursors, walk.at(0, 0))...);
      (cursors.end_lanes(member), ...);
    }
  }
};

}  // namespace ferrule::detail::lanes

/// Gives an `Op` its `twin`, from the copy of the kernel's declaration that returns it.
#define FERRULE_LANES_TWIN(...)                                                               \
  FERRULE_FORCE_INLINE static void twin(const ferrule_lanes::Mask& on, auto&&... ferrule_a) { \
    decltype(__VA_ARGS__(FERRULE_SCALARS)){}(on, 0, ferrule_a...);                            \
  }

#endif  // FERRULE_LANES_LAUNCH_H_
