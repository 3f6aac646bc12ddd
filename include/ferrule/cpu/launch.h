// The loop that runs a range of a kernel's invocations on one CPU thread.
//
// It is compiled with the kernel, and the kernel inlined into it, so that it vectorises across
// invocations: along the batch, or along the last axis of the Index if there is one.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/cpu/cursors.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cpu/guards.h"
#include "ferrule/cpu/reduce.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

/// Consecutive invocations have a lane each, so that they can add to a scalar `Sum` at once.
inline constexpr int kSumLanes = 64;

/// Where a loop stands. `point` is an empty placeholder if the op has no `Index`.
template <class Point>
struct Position {
  std::int64_t member;
  Point point;
  int lane;

  Team get(glue::TeamParam) const { return {}; }
  Point get(auto /*grid*/) const { return point; }
};

template <class Op, class T, int Slot, Stride S>
struct Cursor<Op, glue::Array<Role::sum, T, Slot, S>> : ArrayCursor<Op, Role::sum, T, Slot, S> {
  static constexpr bool kNeedsLanes = true;
  struct Lanes {
    Compute<T> sums[kSumLanes] = {};
  };

  Cursor(const FerruleCall& call, Compute<T>* data, Lanes& lanes)
      : Cursor::ArrayCursor(call, data, lanes), sums_(lanes.sums) {}

  SumView<T, 0> at(const auto& position) const { return this->view(sums_ + position.lane); }

  void end_members(std::int64_t first, int count) {
    if (this->stride_ == 0) return;
    for (int lane = 0; lane < count; ++lane) hand_over(first + lane, sums_[lane]);
    clear();
  }

  void end_lanes(std::int64_t member) {
    hand_over(member, fold<Reduction, kSumLanes>(sums_));
    clear();
  }

 private:
  using Reduction = Combining<glue::kIsMaximum<Op, Slot>, Compute<T>>;

  void hand_over(std::int64_t member, Compute<T> part) {
    *this->member(member) = Reduction::combine(*this->member(member), part);
  }

  void clear() {
    for (int lane = 0; lane < kSumLanes; ++lane) sums_[lane] = Compute<T>(0);
  }

  Compute<T>* sums_;
};

/// Runs the invocations `at(i, lane)` for `i` in [begin, end): with a `Sum`, in blocks that fit its
/// lanes.
template <class Op, bool AcrossMembers, class... Cursors>
void run_row(std::int64_t begin, std::int64_t end, const auto& at, Cursors&... cursors) {
  if constexpr ((Cursors::kNeedsLanes || ...)) {
    for (; begin < end; begin += kSumLanes) {
      const int count = static_cast<int>(end - begin < kSumLanes ? end - begin : kSumLanes);
      for (int lane = 0; lane < count; ++lane) Op::call(cursors.at(at(begin + lane, lane))...);
      if constexpr (AcrossMembers) (cursors.end_members(begin, count), ...);
    }
  } else {
    for (std::int64_t i = begin; i < end; ++i) Op::call(cursors.at(at(i, 0))...);
  }
}

template <class Op, class... Cursors>
void loop(glue::List<>, const FerruleCall&, std::int64_t begin, std::int64_t end,
          Cursors... cursors) {
  const auto at = [](std::int64_t i, int lane) { return Position<glue::List<>>{i, {}, lane}; };
  run_row<Op, true>(begin, end, at, cursors...);
  (cursors.end_lanes(begin), ...);
}

/// Walks the rows of a grid, a row being the points that differ only in the last axis.
template <int Rank>
struct RowWalk {
  Point<Rank> extents;
  Point<Rank> point{};
  std::int64_t member = 0;

  template <int Axis = Rank - 1>
  void seek(std::int64_t invocation) {
    point.coordinates[Axis] = invocation % extents[Axis];
    if constexpr (Axis == 0) {
      member = invocation / extents[0];
    } else {
      seek<Axis - 1>(invocation / extents[Axis]);
    }
  }

  /// Moves to the start of the next row. Returns whether that is another member's.
  template <int Axis = Rank - 1>
  bool next_row() {
    point.coordinates[Axis] = 0;
    if constexpr (Axis == 0) {
      ++member;
      return true;
    } else {
      return ++point.coordinates[Axis - 1] == extents[Axis - 1] && next_row<Axis - 1>();
    }
  }

  Position<Point<Rank>> operator()(std::int64_t column, int lane) const {
    Position<Point<Rank>> position{member, point, lane};
    position.point.coordinates[Rank - 1] = column;
    return position;
  }
};

template <class Op, class First, class... Rest, class... Cursors>
void loop(glue::List<First, Rest...>, const FerruleCall& call, std::int64_t begin, std::int64_t end,
          Cursors... cursors) {
  constexpr int kLast = sizeof...(Rest);
  RowWalk<kLast + 1> walk{{{First::of(call.extents), Rest::of(call.extents)...}}};
  if constexpr (Op::kInTurn) {
    // A member belongs to the range that has its first point.
    const std::int64_t points = (First::of(call.extents) * ... * Rest::of(call.extents));
    begin = (begin + points - 1) / points * points;
    end = (end + points - 1) / points * points;
  }
  walk.seek(begin);
  for (std::int64_t left = end - begin; left > 0;) {
    const std::int64_t from = walk.point[kLast], width = walk.extents[kLast];
    const std::int64_t to = left < width - from ? from + left : width;
    run_row<Op, false>(from, to, walk, cursors...);
    left -= to - from;
    const std::int64_t member = walk.member;
    if (walk.next_row() || left == 0) (cursors.end_lanes(member), ...);
  }
}

template <class Op, class Params = typename Op::Params>
struct Launch;

template <class Op, class... Params>
struct Launch<Op, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
    const auto body = [=] {
      invocations(*call, begin, end, Cursor<Op, Params>::address(*call)...);
    };
    report_exceptions(*call, body, /*unwinds=*/false);
  }

 private:
  // Not inlined, as `__restrict` counts only on the parameters of a function that remains.
  [[gnu::noinline, gnu::flatten]] static void invocations(
      const FerruleCall& call, std::int64_t begin, std::int64_t end,
      typename Cursor<Op, Params>::Memory* __restrict... data) {
    [&](typename Cursor<Op, Params>::Lanes&&... lanes) {
      loop<Op>(typename glue::FindGrid<Params...>::Type{}, call, begin, end,
               Cursor<Op, Params>(call, data, lanes)...);
    }(typename Cursor<Op, Params>::Lanes{}...);
  }
};

}  // namespace ferrule::detail::cpu
