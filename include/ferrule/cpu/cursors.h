// A cursor gives one parameter's value for each invocation of a launch loop.
//
// Each is made from the call and the pointer that `address` chose. The loop passes that pointer
// through a `__restrict` parameter, which is how the compiler learns that arrays do not overlap.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/cpu/reduce.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cpu {

using glue::Role;
using glue::Stride;

/// Consecutive invocations have a lane each, so that they can add to a scalar `Sum` at once.
inline constexpr int kSumLanes = 64;

/// Where a loop stands. `point` is an empty placeholder if the op has no `Index`.
template <class Point>
struct Position {
  std::int64_t member;
  Point point;
  int lane;
};

/// The hooks that most cursors leave empty.
struct PlainCursor {
  using Memory = const void;
  static constexpr bool kNeedsLanes = false;
  struct Lanes {};

  static Memory* address(const FerruleCall&) { return nullptr; }

  /// Lanes [0, count) have run members from `first` on, one member each.
  void end_members(std::int64_t /*first*/, int /*count*/) {}

  /// All lanes that `end_members` left have run `member`, or members that share its arrays.
  void end_lanes(std::int64_t /*member*/) {}
};

template <class Op, class Param>
class Cursor;

template <class Op, class T, int Slot>
class Cursor<Op, glue::Static<T, Slot>> : public PlainCursor {
 public:
  Cursor(const FerruleCall& call, Memory*, Lanes&)
      : value_(glue::Static<T, Slot>::of(call.statics)) {}
  T at(const auto&) const { return value_; }

 private:
  T value_;
};

template <class Op>
class Cursor<Op, glue::TeamParam> : public PlainCursor {
 public:
  Cursor(const FerruleCall&, Memory*, Lanes&) {}
  ferrule::Team at(const auto&) const { return {}; }
};

template <class Op, class... Extents>
class Cursor<Op, glue::Grid<Extents...>> : public PlainCursor {
 public:
  Cursor(const FerruleCall&, Memory*, Lanes&) {}
  Point<sizeof...(Extents)> at(const auto& position) const { return position.point; }
};

/// Finds each member's part of a buffer.
template <class T, int Slot, Stride S, class... Extents>
class BufferCursor : public PlainCursor {
 public:
  using Memory = T;

  static T* address(const FerruleCall& call) { return static_cast<T*>(call.data[Slot]); }

  BufferCursor(const FerruleCall& call, T* data)
      : data_(data),
        stride_(S == Stride::shared  ? 0
                : S == Stride::dense ? (std::int64_t{1} * ... * Extents::of(call.extents))
                                     : call.strides[Slot]) {}

 protected:
  T* member(std::int64_t index) const { return data_ + index * stride_; }
  bool is_shared() const { return stride_ == 0; }

  /// The runtime clears an `Out`, but every invocation of a thread has the same `Scratch`.
  template <class Op, Role R>
  T* start(std::int64_t index, [[maybe_unused]] std::int64_t size) const {
    if constexpr (R == Role::scratch && glue::needs_clearing<Op>(Slot)) {
      if (size > 0) __builtin_memset(static_cast<void*>(member(index)), 0, size * sizeof(T));
    }
    return member(index);
  }

 private:
  T* data_;
  std::int64_t stride_;
};

template <Role R, class T>
using Stored =
    std::conditional_t<R == Role::in, const T, std::conditional_t<R == Role::sum, Compute<T>, T>>;

template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
class Cursor<Op, glue::Array<R, T, Slot, S, Extents...>>
    : public BufferCursor<Stored<R, T>, Slot, S, Extents...> {
 public:
  Cursor(const FerruleCall& call, Stored<R, T>* data, PlainCursor::Lanes&)
      : Cursor::BufferCursor(call, data), extents_{{Extents::of(call.extents)...}} {}

  auto at(const auto& position) const {
    if constexpr (R == Role::sum) {
      return SumView<T, kRank>(this->member(position.member), extents_, Op::kNames[Slot]);
    } else {
      const std::int64_t size = Shape<kRank>(extents_, nullptr).size();
      return View<Stored<R, T>, kRank>(this->template start<Op, R>(position.member, size), extents_,
                                       Op::kNames[Slot]);
    }
  }

 private:
  static constexpr int kRank = sizeof...(Extents);
  Point<kRank> extents_;
};

template <class Op, Role R, class T, int Slot, Stride S>
class Cursor<Op, glue::Array<R, T, Slot, S>> : public BufferCursor<Stored<R, T>, Slot, S> {
 public:
  Cursor(const FerruleCall& call, Stored<R, T>* data, PlainCursor::Lanes&)
      : Cursor::BufferCursor(call, data) {}

  Stored<R, T>& at(const auto& position) const {
    return *this->template start<Op, R>(position.member, 1);
  }
};

template <class Op, class T, int Slot, Stride S>
class Cursor<Op, glue::Array<Role::sum, T, Slot, S>> : public BufferCursor<Compute<T>, Slot, S> {
 public:
  static constexpr bool kNeedsLanes = true;
  struct Lanes {
    Compute<T> sums[kSumLanes] = {};
  };

  Cursor(const FerruleCall& call, Compute<T>* data, Lanes& lanes)
      : Cursor::BufferCursor(call, data), sums_(lanes.sums) {}

  SumView<T, 0> at(const auto& position) const { return SumView<T, 0>(sums_ + position.lane); }

  void end_members(std::int64_t first, int count) {
    if (this->is_shared()) return;
    for (int lane = 0; lane < count; ++lane) *this->member(first + lane) += sums_[lane];
    clear();
  }

  void end_lanes(std::int64_t member) {
    struct Plus {
      static Compute<T> combine(const Compute<T>& a, const Compute<T>& b) { return a + b; }
    };
    *this->member(member) += fold<Plus, kSumLanes>(sums_);
    clear();
  }

 private:
  void clear() {
    for (int lane = 0; lane < kSumLanes; ++lane) sums_[lane] = Compute<T>(0);
  }

  Compute<T>* sums_;
};

}  // namespace ferrule::detail::cpu
