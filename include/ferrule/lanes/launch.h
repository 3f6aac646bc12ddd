// Runs a kernel's masked twin for a gang of consecutive invocations at a time.
//
// `Op::twin(on, arguments...)` is generated. The last gang of a range runs the same code with fewer
// lanes on, so a result does not depend on where its invocation lies.

#ifndef FERRULE_LANES_LAUNCH_H_
#define FERRULE_LANES_LAUNCH_H_

#include <new>

#include "ferrule/cpu/launch.h"
#include "ferrule/lanes/arguments.h"
#include "ferrule/lanes/functions.h"
#include "ferrule/lanes/recall.h"
#include "ferrule/lanes/team.h"

namespace ferrule::detail::lanes {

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

template <class Op, class Params = typename Op::Params>
struct Launch;

template <class Op, class... Params>
struct Launch<Op, glue::List<Params...>> {
  using Plain = cpu::Launch<Op, glue::List<Params...>>;
  using Grid = typename glue::FindGrid<Params...>::Type;
#if defined(FERRULE_TEAMS_OF_ONE)
  static constexpr bool kTeam = false;
#else
  static constexpr bool kTeam = (std::is_same_v<Params, glue::TeamParam> || ...);
#endif
  static constexpr Axis kAcross = kTeam                                ? Axis::team
                                  : std::is_same_v<Grid, glue::List<>> ? Axis::batch
                                                                       : Axis::grid;
  static constexpr int kStep = kTeam ? 1 : kGang;

  static void run(const FerruleCall* call, int64_t begin, int64_t end) {
    // Only the shapes decide, so the bits do not depend on how threads cut up the work.
    const bool narrow = !kTeam && width(*call, Grid{}) < kFewest;
    const int64_t bytes = (Argument<kAcross, Params>::workspace(*call) + ...);
    if (narrow || bytes > kMostStaged || !(Argument<kAcross, Params>::fits(*call) && ...)) {
      return Plain::run(call, begin, end);
    }
    constexpr std::align_val_t kLine{64};
    void* const workspace = bytes ? ::operator new(bytes, kLine, std::nothrow) : nullptr;
    if (bytes && !workspace)
      return call->fail(call, "there is no memory left for copies of its rows");
    cpu::run_until_failure(*call, [=] {
      invocations(*call, begin, end, static_cast<char*>(workspace),
                  cpu::Cursor<Op, Params>::address(*call)...);
    });
    if (bytes) ::operator delete(workspace, kLine);
  }

 private:
  /// With fewer lanes on than this, a gang is slower than running them in turn.
  static constexpr int kFewest = FERRULE_STAGED ? 8 : 4;
  /// In bytes. Past this, staged rows fall out of the caches.
  static constexpr int64_t kMostStaged = 8 << 20;

  static int64_t width(const FerruleCall& call, glue::List<>) { return call.batch[0]; }
  template <class... Extents>
  static int64_t width(const FerruleCall& call, glue::List<Extents...>) {
    const int64_t extents[] = {Extents::of(call.extents)...};
    return extents[sizeof...(Extents) - 1];
  }

  [[gnu::noinline, gnu::flatten]] static void invocations(
      const FerruleCall& call, int64_t begin, int64_t end, char* __restrict workspace,
      typename cpu::Cursor<Op, Params>::Memory* __restrict... data) {
    [&](typename cpu::Cursor<Op, Params>::Lanes&&... sums) FERRULE_INLINED {
      loop(Grid{}, call, begin, end, workspace, cpu::Cursor<Op, Params>(call, data, sums)...);
    }(typename cpu::Cursor<Op, Params>::Lanes{}...);
  }

  FERRULE_FORCE_INLINE static void gang(const FerruleCall& call, char* workspace, const auto& first,
                                        int count, auto&... cursors) {
    Turn turn{call, workspace, count, first_lanes(count)};
    [&](Argument<kAcross, Params>&&... arguments) FERRULE_INLINED {
      Op::twin(turn.on, arguments.open(turn, cursors, first)...);
      (arguments.close(turn, cursors, first), ...);
    }(Argument<kAcross, Params>{}...);
  }

  FERRULE_FORCE_INLINE static int next_count(int64_t left) {
    return left < kStep ? static_cast<int>(left) : kStep;
  }

  FERRULE_FORCE_INLINE static void loop(glue::List<>, const FerruleCall& call, int64_t begin,
                                        int64_t end, char* workspace,
                                        cpu::Cursor<Op, Params>... cursors) {
    for (int64_t first = begin; first < end; first += cpu::kSumLanes) {
      const int count = end - first < cpu::kSumLanes ? end - first : cpu::kSumLanes;
#pragma GCC unroll 1
      for (int lane = 0; lane < count; lane += kStep) {
        gang(call, workspace, cpu::Position<Grid>{first + lane, {}, lane}, next_count(count - lane),
             cursors...);
      }
      (cursors.end_members(first, count), ...);
    }
    (cursors.end_lanes(begin), ...);
  }

  template <class First, class... Rest>
  FERRULE_FORCE_INLINE static void loop(glue::List<First, Rest...>, const FerruleCall& call,
                                        int64_t begin, int64_t end, char* workspace,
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
            gang(call, workspace, first, next_count(count - done), pinned...);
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
