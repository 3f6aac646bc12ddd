// A cursor gives one parameter's value for each invocation that a thread runs.
//
// The host makes it, and it reaches the kernel as a parameter, beside its array's address.

#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/cuda/buffers.h"
#include "ferrule/cuda/space.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cuda {

/// The thread that runs an invocation.
struct Worker {
  std::int64_t slot, slots;  // Of each Scratch: its own, and the number in use.
  Teammate* teammate;        // Null without a Team.
  bool is_packed = false;    // Its dense values have been fetched.
  unsigned* met = nullptr;   // As in `Space`.
};

/// The hooks that most cursors leave empty. A block's threads call all but `at` together.
struct PlainCursor {
  using Memory = const void;
  /// What a thread keeps from one invocation to the next.
  template <int Ahead>
  struct State {};

  static constexpr bool kIsFlat = true;         // It needs no coordinates of a member.
  static constexpr bool kIsElementwise = true;  // It lets a thread run neighbouring members.
  static constexpr bool kHasPartialSum = false;
  static constexpr int kPackedBytes = 0;  // Of an element, if it reads or writes a `Pack`.

  static Memory* address(const Buffers&, std::int64_t /*outer*/) { return nullptr; }

  __device__ void fetch(const void*, auto& /*state*/, std::int64_t /*first*/) const {}
  __device__ void begin(const void*, auto& /*state*/, const auto& /*place*/) const {}
  __device__ void end(auto& /*state*/) const {}
  __device__ void put(const void*, auto& /*state*/, std::int64_t /*first*/) const {}
  __device__ void finish(auto& /*state*/) const {}
};

/// Of a Team or an Index.
template <class Op, class Param>
class Cursor : public PlainCursor {
 public:
  static constexpr bool kIsElementwise = false;
  explicit Cursor(const Buffers&) {}

  __device__ auto at(const void*, auto&, const auto& place, const Worker& worker) const {
    if constexpr (std::is_same_v<Param, glue::TeamParam>) {
      return Team(worker.teammate);
    } else {
      return place.point;
    }
  }
};

/// Of a static value or a length.
template <class Op, glue::Constant Param>
class Cursor<Op, Param> : public PlainCursor {
  using T = typename Param::Type;

 public:
  explicit Cursor(const Buffers& buffers) : value_(Param::of(buffers.call())) {
    if constexpr (std::is_same_v<T, std::string_view>) value_ = buffers.on_device(value_);
  }
  __device__ T at(const void*, auto&, const auto&, const Worker&) const { return value_; }

 private:
  T value_;
};

/// Finds each member's part of a buffer.
template <Role R, class T, int Slot, Stride S, class... Extents>
class BufferCursor : public PlainCursor {
 public:
  using Memory = T;
  static constexpr bool kIsFlat = S != Stride::any || R == Role::scratch;
  static constexpr bool kIsElementwise =
      sizeof...(Extents) == 0 && (R == Role::in || S != Stride::any) && R != Role::scratch;

  /// `outer` counts along the batch axes that a launch does not cover.
  static T* address(const Buffers& buffers, std::int64_t outer) {
    return static_cast<T*>(buffers.address(Slot, outer, buffers.call().batch_rank - kAxes));
  }

  explicit BufferCursor(const Buffers& buffers)
      : extents_{{Extents::of(buffers.call().extents)...}} {
    const FerruleCall& call = buffers.call();
    std::int64_t dense = buffers[Slot].member_size;
    for (std::int64_t inner = 0; inner < call.batch_rank; ++inner) {
      const std::int64_t axis = call.batch_rank - 1 - inner;
      const std::int64_t stride = call.strides[Slot * call.batch_rank + axis];
      if (inner < kAxes) strides_[inner] = stride;
      if (R != Role::scratch && S != Stride::any && call.batch[axis] > 1 &&
          stride != (S == Stride::dense ? dense : 0)) {
        refuse("this build is for arrays that broadcast otherwise");
      }
      dense *= call.batch[axis];
    }
    if (R == Role::scratch) strides_[0] = buffers.slot_bytes(Slot);
  }

 protected:
  static constexpr int kRank = sizeof...(Extents);

  __device__ __forceinline__ Point<kRank == 0 ? 1 : kRank> extents() const {
    [[maybe_unused]] int axis = 0;
    return {{Extents::known(extents_[axis++])...}};
  }

  __device__ __forceinline__ std::int64_t size() const {
    std::int64_t size = 1;
    for (int axis = 0; axis < kRank; ++axis) size *= extents()[axis];
    return size;
  }

  __device__ __forceinline__ T* member(T* data, const auto& place) const {
    if constexpr (S == Stride::shared) {
      return data;
    } else if constexpr (S == Stride::dense) {
      return data + place.member * size();
    } else {
      data += place.coordinates[0] * strides_[0];
      if (place.is_nested) {
        for (int axis = 1; axis < kAxes; ++axis) data += place.coordinates[axis] * strides_[axis];
      }
      return data;
    }
  }

  /// What an invocation that is about to run gets: of a Scratch, its worker's slot.
  template <bool Cleared>
  __device__ __forceinline__ T* part(T* data, const auto& place, const Worker& worker) const {
    if constexpr (R != Role::scratch) {
      return member(data, place);
    } else {
      data = reinterpret_cast<T*>(reinterpret_cast<char*>(data) + worker.slot * strides_[0]);
      if (Cleared && worker.teammate) {
        clear_together(data, size());
      } else if (Cleared) {
        for (std::int64_t i = 0; i < size(); ++i) clear(data[i]);
      }
      return data;
    }
  }

  __device__ __forceinline__ bool is_shared() const {
    if constexpr (S != Stride::any) return S == Stride::shared;
    std::int64_t any = 0;
    for (const std::int64_t stride : strides_) any |= stride;
    return any == 0;
  }

 private:
  Point<kRank == 0 ? 1 : kRank> extents_;
  std::int64_t strides_[kAxes] = {};
};

template <class Op, int Slot>
inline constexpr bool kNeedsClearing = glue::needs_clearing<Op>(Slot);

template <Role R, class T>
using Stored = std::conditional_t<R == Role::in, const T,
                                  std::conditional_t<R == Role::sum, Accumulator<T>, T>>;

template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
class Cursor<Op, glue::Array<R, T, Slot, S, Extents...>>
    : public BufferCursor<R, Stored<R, T>, Slot, S, Extents...> {
 public:
  static constexpr bool kIsElementwise =
      R == Role::scratch && Op::kUntouched.find('1', Slot) == Slot;

  explicit Cursor(const Buffers& buffers) : Cursor::BufferCursor(buffers) {}

  __device__ __forceinline__ auto at(Stored<R, T>* data, auto&, const auto& place,
                                     const Worker& worker) const {
    using Array = glue::Array<R, T, Slot, S, Extents...>;
    constexpr const char* kName = Op::kNames[Slot];
    data = this->template part<kNeedsClearing<Op, Slot>>(data, place, worker);
    if constexpr (R == Role::sum) {
      return Array::view(SumPointer<T>(data, worker.teammate), this->extents(), kName);
    } else {
      return Array::view(data, this->extents(), kName);
    }
  }
};

/// An array with no dims. Where a thread has several neighbouring invocations to run, it reads the
/// values of all first and writes them last, in one access.
template <class Op, Role R, class T, int Slot, Stride S>
class Cursor<Op, glue::Array<R, T, Slot, S>> : public BufferCursor<R, Stored<R, T>, Slot, S> {
  static constexpr bool kIsDense = S == Stride::dense && R != Role::scratch;

 public:
  static constexpr int kPackedBytes = kIsDense ? sizeof(T) : 0;

  template <int Ahead>
  using State = Pack<T, kIsDense ? Ahead : 1>;

  explicit Cursor(const Buffers& buffers) : Cursor::BufferCursor(buffers) {}

  __device__ __forceinline__ void fetch(Stored<R, T>* data, auto& values,
                                        std::int64_t first) const {
    if constexpr (kIsDense && R != Role::out) values.load(data + first);
  }

  __device__ __forceinline__ Stored<R, T>& at(Stored<R, T>* data, auto& values, const auto& place,
                                              const Worker& worker) const {
    data = this->template part<kNeedsClearing<Op, Slot>>(data, place, worker);
    Stored<R, T>& own = kIsDense && worker.is_packed ? values.of[0] : *data;
    if constexpr (R == Role::out && Op::kOwnsMember && kNeedsClearing<Op, Slot>) clear(own);
    return own;
  }

  // The values go round, so that a long kernel's code need not be there for each.
  template <int Ahead>
  __device__ __forceinline__ void end(Pack<T, Ahead>& values) const {
    const T done = values.of[0];
    for (int i = 1; i < Ahead; ++i) values.of[i - 1] = values.of[i];
    values.of[Ahead - 1] = done;
  }

  __device__ __forceinline__ void put(Stored<R, T>* data, auto& values, std::int64_t first) const {
    if constexpr (kIsDense && R != Role::in) values.store_to_global(data + first);
  }
};

/// A Sum with no dims. A thread adds in a register, and hands that over together with its warp or
/// block, as atomics on one address take turns.
template <class Op, class T, int Slot, Stride S>
class Cursor<Op, glue::Array<Role::sum, T, Slot, S>>
    : public BufferCursor<Role::sum, Accumulator<T>, Slot, S> {
  using Value = Accumulator<T>;
  static constexpr bool kRaises = glue::kIsMaximum<Op, Slot>;

 public:
  static constexpr bool kHasPartialSum = true;

  template <int Ahead>
  struct State {
    Value* target = nullptr;
    Value partial = Value(0);
  };

  explicit Cursor(const Buffers& buffers) : Cursor::BufferCursor(buffers) {}

  __device__ __forceinline__ void begin(Value* data, auto& state, const auto& place) const {
    Value* const target = this->member(data, place);
    if (!this->is_shared() && state.target && __any_sync(kAllLanes, target != state.target)) {
      add_by_warp<kRaises>(state.target, state.partial);
      state.partial = Value(0);
    }
    state.target = target;
  }

  __device__ __forceinline__ SumView<T, 0> at(Value*, auto& state, const auto&,
                                              const Worker& worker) const {
    return SumView<T, 0>({state.target, worker.teammate, &state.partial});
  }

  __device__ __forceinline__ void finish(auto& state) const {
    if (!state.target) return;
    if (!this->is_shared()) return add_by_warp<kRaises>(state.target, state.partial);
    barrier();
    const Value total = reduce_block<Combining<kRaises, Value>>(state.partial, blockDim.x);
    if (threadIdx.x == 0) add_atomically<kRaises>(state.target, total);
  }
};

}  // namespace ferrule::detail::cuda
