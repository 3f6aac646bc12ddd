// A cursor gives one parameter's value for each invocation of a launch loop. launch.h and
// function.h each add one for a `Sum`.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

using glue::Role;
using glue::Stride;

/// Clang checks each pointer that it sees to come from this.
#if defined(__clang__)
[[gnu::alloc_size(2)]]
#endif
[[gnu::noinline, gnu::const]] inline void*
with_size(const void* start, std::size_t bytes) {
  asm("" : "+r"(start) : "r"(bytes));
  return const_cast<void*>(start);
}

/// Of a parameter that the position of a loop gives.
template <class Op, class Param>
struct Cursor {
  explicit Cursor(const FerruleCall&) {}
  decltype(auto) at(const auto& position) const { return position.get(Param{}); }
};

template <class Op, class T, int Slot>
struct Cursor<Op, glue::Static<T, Slot>> {
  explicit Cursor(const FerruleCall& call) : value(glue::Static<T, Slot>::of(call)) {}
  T at(const auto&) const { return value; }

  T value;
};

/// Finds each member's part of a buffer.
template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
class ArrayCursor {
 public:
  explicit ArrayCursor(const FerruleCall& call)
      : data_(static_cast<Memory*>(call.data[Slot])),
        extents_{{Extents::of(call.extents)...}},
        size_((std::int64_t{1} * ... * Extents::of(call.extents))),
        stride_(S == Stride::shared  ? 0
                : S == Stride::dense ? size_
                                     : call.strides[Slot]) {}

  decltype(auto) at(const auto& position) const {
    // The runtime clears an `Out`, but every invocation of a thread has the same `Scratch`.
    if constexpr (R == Role::scratch && glue::needs_clearing<Op>(Slot)) {
      void* const first = member(position.member);
      if (size_ > 0) __builtin_memset(first, 0, size_ * sizeof(T));
    }
#if defined(FERRULE_SIZED)
    if constexpr (kRank > 0)
      return view(static_cast<Memory*>(with_size(member(position.member), size_ * sizeof(Memory))));
#endif
    return view(member(position.member));
  }

 protected:
  using Memory =
      std::conditional_t<R == Role::in, const T, std::conditional_t<R == Role::sum, Compute<T>, T>>;
  static constexpr int kRank = sizeof...(Extents);

  Memory* member(std::int64_t index) const { return data_ + index * stride_; }

  decltype(auto) view(auto first) const {
    return glue::Array<R, T, Slot, S, Extents...>::view(first, extents_, Op::kNames[Slot]);
  }

  Memory* data_;
  Point<kRank == 0 ? 1 : kRank> extents_;
  std::int64_t size_, stride_;
};

template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
struct Cursor<Op, glue::Array<R, T, Slot, S, Extents...>>
    : ArrayCursor<Op, R, T, Slot, S, Extents...> {
  using Cursor::ArrayCursor::ArrayCursor;
};

}  // namespace ferrule::detail::cpu
