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
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

/// Calls `block(first, count)` for pieces of [begin, end) that each fit the lanes of a `Sum`.
template <class Block>
void for_each_block(std::int64_t begin, std::int64_t end, Block block) {
  for (; begin < end; begin += kSumLanes) {
    block(begin, static_cast<int>(end - begin < kSumLanes ? end - begin : kSumLanes));
  }
}

template <class Op, class... Cursors>
void loop(glue::List<>, const FerruleCall&, std::int64_t begin, std::int64_t end,
          Cursors... cursors) {
  using At = Position<glue::List<>>;
  if constexpr ((Cursors::kNeedsLanes || ...)) {
    for_each_block(begin, end, [&](std::int64_t first, int count) {
      for (int lane = 0; lane < count; ++lane) Op::call(cursors.at(At{first + lane, {}, lane})...);
      (cursors.end_members(first, count), ...);
    });
    (cursors.end_lanes(begin), ...);
  } else {
    for (std::int64_t member = begin; member < end; ++member) {
      Op::call(cursors.at(At{member, {}, 0})...);
    }
  }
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

  Position<Point<Rank>> at(std::int64_t column, int lane) const {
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
    if constexpr ((Cursors::kNeedsLanes || ...)) {
      for_each_block(from, to, [&](std::int64_t first, int count) {
        for (int lane = 0; lane < count; ++lane) {
          Op::call(cursors.at(walk.at(first + lane, lane))...);
        }
      });
    } else {
      for (std::int64_t column = from; column < to; ++column) {
        Op::call(cursors.at(walk.at(column, 0))...);
      }
    }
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
    run_until_failure(
        *call, [=] { invocations(*call, begin, end, Cursor<Op, Params>::address(*call)...); });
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
