// The threads that run one invocation of the compiler's code.

#pragma once

#include "ferrule/cuda/block.h"

namespace ferrule::detail::cuda {

/// A part of a warp, a warp, or the block. With a `Size` of zero, the launch has chosen the
/// block's.
template <int Size>
class Group {
 public:
  __device__ __forceinline__ static unsigned size() { return Size > 0 ? Size : blockDim.x; }
  __device__ __forceinline__ static unsigned rank() {
    return Size > 0 ? threadIdx.x % size() : threadIdx.x;
  }

  /// As `barrier`.
  __device__ __forceinline__ static void sync() {
    if constexpr (kIsInWarp) {
      if ((__ballot_sync(lanes(), 1) & lanes()) != lanes()) exit_thread();
      __syncwarp(lanes());
    } else {
      barrier();
    }
  }

  __device__ __forceinline__ static bool any(bool holds) {
    sync();
    return kIsInWarp ? __any_sync(lanes(), holds) : __syncthreads_or(holds);
  }

  /// The value that the thread `holder` has.
  template <class T>
  __device__ __forceinline__ static T take(T value, int holder) {
    return by_words(value, [=](unsigned word) { return __shfl_sync(lanes(), word, holder, Size); });
  }

  /// Every thread gets the same bits. It also does what `sync` does.
  template <class Reduction, class T>
  __device__ __forceinline__ T reduce(T value) {
    if constexpr (kIsInWarp) {
      sync();
      return take(reduce_warp<Reduction, Size>(value, lanes()), 0);
    } else {
      // Reductions use two sets of parts in turn, so none overwrites those that the last still
      // reads.
      is_odd_ = !is_odd_;
      return reduce_block<Reduction>(value, size(), is_odd_);
    }
  }

 private:
  static constexpr bool kIsInWarp = Size > 0 && Size <= kWarp;

  __device__ __forceinline__ static unsigned lanes() {
    return kAllLanes >> (kWarp - size()) << (threadIdx.x % kWarp - rank());
  }

  bool is_odd_ = false;
};

}  // namespace ferrule::detail::cuda
