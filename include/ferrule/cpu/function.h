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
#include "ferrule/cpu/lane.h"
#include "ferrule/cpu/shared_sum.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

/// Gives one parameter's value for each member. Most kinds are as in a kernel.
template <class Op, class Param>
class Argument {
 public:
  static constexpr bool kIsSum = false;

  explicit Argument(const FerruleCall& call)
      : cursor_(call, Cursor<Op, Param>::address(call), lanes_) {}

  std::int64_t sum_bytes() const { return 0; }

  decltype(auto) at(Context&, std::int64_t member) const {
    return cursor_.at(Position<glue::List<>>{member, {}, 0});
  }

 private:
  PlainCursor::Lanes lanes_;
  Cursor<Op, Param> cursor_;
};

template <class Op>
class Argument<Op, glue::ContextParam> {
 public:
  static constexpr bool kIsSum = false;

  explicit Argument(const FerruleCall&) {}
  std::int64_t sum_bytes() const { return 0; }
  Context& at(Context& context, std::int64_t) const { return context; }
};

template <class Op, class T, int Slot, Stride S, class... Extents>
class Argument<Op, glue::Array<Role::sum, T, Slot, S, Extents...>>
    : BufferCursor<Compute<T>, Slot, S, Extents...> {
 public:
  static constexpr bool kIsSum = true;

  explicit Argument(const FerruleCall& call)
      : Argument::BufferCursor(call, Argument::address(call)),
        extents_(call.extents),
        sum_(call, (std::int64_t{1} * ... * Extents::of(call.extents))) {}

  std::int64_t sum_bytes() const { return sum_.bytes(); }

  SumView<T, sizeof...(Extents)> at(Context&, std::int64_t member) {
    sum_.select(this->member(member));
    if constexpr (sizeof...(Extents) == 0) {
      return SumView<T, 0>({&sum_, 0});
    } else {
      return {{&sum_, 0}, {{Extents::of(extents_)...}}, Op::kNames[Slot]};
    }
  }

 private:
  const std::int64_t* extents_;
  SharedSum<Compute<T>> sum_;
};

/// With `WholeBatch`, the code runs once, and the arrays whose dims start with `...` span the
/// range.
template <class Op, bool WholeBatch, class Params = typename Op::Params>
struct Function;

template <class Op, bool WholeBatch, class... Params>
struct Function<Op, WholeBatch, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
    report_exceptions(*call, [=] {
      if constexpr ((Argument<Op, Params>::kIsSum || ...)) {
        const LaneScope lane({call, 0, false});
        members(*call, begin, WholeBatch ? begin + 1 : end, Argument<Op, Params>(*call)...);
      } else {
        members(*call, begin, WholeBatch ? begin + 1 : end, Argument<Op, Params>(*call)...);
      }
    });
  }

 private:
  static void members(const FerruleCall& call, std::int64_t begin, std::int64_t end,
                      Argument<Op, Params>&&... arguments) {
    Context context = ContextAccess::make(call, (std::int64_t{0} + ... + arguments.sum_bytes()));
    for (std::int64_t member = begin; member < end; ++member) {
      Op::call(arguments.at(context, member)...);
      ContextAccess::end_member(context);
    }
  }
};

}  // namespace ferrule::detail::cpu
