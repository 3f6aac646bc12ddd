// The loop that runs a function or an effect: its batch members in order, on the calling thread.
//
// It needs FERRULE_HOST_OPS defined.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/context.h"
#include "ferrule/cpu/cursors.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cpu/guards.h"
#include "ferrule/cpu/shared_sum.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

/// Where the loop stands.
struct Turn {
  std::int64_t member;
  Context& context;

  Context& get(glue::ContextParam) const { return context; }
};

template <class Op, class T, int Slot, Stride S, class... Extents>
struct Cursor<Op, glue::Array<Role::sum, T, Slot, S, Extents...>>
    : ArrayCursor<Op, Role::sum, T, Slot, S, Extents...> {
  explicit Cursor(const FerruleCall& call)
      : Cursor::ArrayCursor(call), sum_(call, this->size_, glue::kIsMaximum<Op, Slot>) {}

  std::int64_t sum_bytes() const { return this->size_ * sizeof(Compute<T>); }

  auto at(const Turn& turn) {
    sum_.select(this->member(turn.member));
    return this->view(SumPointer<T>{&sum_, 0});
  }

 private:
  SharedSum<Compute<T>> sum_;
};

std::int64_t sum_bytes_of(const auto& cursor) {
  if constexpr (requires { cursor.sum_bytes(); }) return cursor.sum_bytes();
  return 0;
}

/// Each run of the code takes `Members` of the batch: one, or with `...` in its dims, the range.
template <class Op, class Members, class Params = typename Op::Params>
struct Function;

template <class Op, class Members, class... Params>
struct Function<Op, Members, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
    if (!std::is_same_v<Members, glue::Fixed<1>>) end = begin + 1;
    report_exceptions(*call, [=] { members(*call, begin, end, Cursor<Op, Params>(*call)...); });
  }

 private:
  static void members(const FerruleCall& call, std::int64_t begin, std::int64_t end,
                      Cursor<Op, Params>&&... cursors) {
    const LaneScope lane({&call, 0, false});
    for (std::int64_t member = begin; member < end; ++member) {
      Context context(call, (std::int64_t{0} + ... + sum_bytes_of(cursors)));
      Op::call(cursors.at(Turn{member, context})...);
    }
  }
};

}  // namespace ferrule::detail::cpu
