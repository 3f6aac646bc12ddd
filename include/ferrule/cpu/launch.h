// The loop that runs a range of invocations on one CPU thread, for a kernel that is built as
// written.

#pragma once

#include <cstdint>
#include <mutex>

#include "ferrule/abi.h"
#include "ferrule/cpu/cursors.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cpu/guards.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

/// Where the loop stands. `Rank` is that of the op's `Index`, or zero.
template <int Rank>
struct Position {
  Point<Rank + (Rank == 0)> extents, point{};
  std::int64_t member = 0;

  Team get(glue::TeamParam) const { return {}; }
  auto get(auto /*grid*/) const { return point; }

  void seek(std::int64_t invocation) {
    member = invocation;
    for (int axis = Rank - 1; axis >= 0; member /= extents[axis--])
      point.coordinates[axis] = member % extents[axis];
  }

  void advance() {
    for (int axis = Rank - 1; axis >= 0; --axis) {
      if (++point.coordinates[axis] < extents[axis]) return;
      point.coordinates[axis] = 0;
    }
    ++member;
  }
};

/// A Sum with no dims adds up blocks of invocations first, as one long sum would lose precision.
template <class Op, class T, int Slot, Stride S>
struct Cursor<Op, glue::Array<Role::sum, T, Slot, S>> : ArrayCursor<Op, Role::sum, T, Slot, S> {
  using Cursor::ArrayCursor::ArrayCursor;
  ~Cursor() { hand_over(); }

  SumView<T, 0> at(const auto& position) {
    Compute<T>* const target = this->member(position.member);
    if (target != target_ || ++terms_ % kBlock == 0) hand_over();
    target_ = target;
    return this->view(&part_);
  }

 private:
  using Reduction = Combining<glue::kIsMaximum<Op, Slot>, Compute<T>>;
  static constexpr unsigned kBlock = 128;

  void hand_over() {
    if (target_) *target_ = Reduction::combine(*target_, part_);
    part_ = Compute<T>(0);
  }

  Compute<T> part_{}, *target_ = nullptr;
  unsigned terms_ = 0;
};

template <class Op, class... Extents>
void loop(glue::List<Extents...>, const FerruleCall& call, std::int64_t begin, std::int64_t end,
          auto&&... cursors) {
  if constexpr (Op::kInTurn) {
    // A member belongs to the range that has its first point.
    const std::int64_t points = (std::int64_t{1} * ... * Extents::of(call.extents));
    begin = (begin + points - 1) / points * points;
    end = (end + points - 1) / points * points;
  }
  Position<sizeof...(Extents)> position{{{Extents::of(call.extents)...}}};
  for (position.seek(begin); begin < end; ++begin, position.advance())
    Op::call(cursors.at(position)...);
}

template <class Op, class Params = typename Op::Params>
struct Launch;

template <class Op, class... Params>
struct Launch<Op, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
#if defined(FERRULE_ALONE)  // The kernel changes a variable, and XLA may run two calls at once.
    static std::mutex alone;
    const std::lock_guard lock(alone);
#endif
    const auto body = [=]() __attribute__((flatten)) {
      loop<Op>(typename Op::Points{}, *call, begin, end, Cursor<Op, Params>(*call)...);
    };
    report_exceptions(*call, body, /*unwinds=*/false);
  }
};

}  // namespace ferrule::detail::cpu
