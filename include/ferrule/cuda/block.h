// What the threads of a warp or a block do together. Blocks have one axis, of whole warps.

#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ferrule/cuda/failure.h"

namespace ferrule::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kMaxBlock = 1024;
inline constexpr unsigned kAllLanes = ~0U;

/// Shared memory for `Count` objects of type `T`. Each `Tag` has its own.
template <class T, int Count, int Tag>
__device__ __forceinline__ T* shared_memory() {
  struct alignas(alignof(T) > 16 ? alignof(T) : 16) Bytes {
    unsigned char bytes[sizeof(T) * Count];
  };
  __shared__ Bytes memory;
  return reinterpret_cast<T*>(&memory);
}

template <class T>
__device__ __forceinline__ void clear(T& element) {
  if constexpr (std::is_arithmetic_v<T>) {
    element = T();
  } else {
    memset(static_cast<void*>(&element), 0, sizeof(T));
  }
}

/// Waits for the block. If a thread has failed, and so is missing, all the others exit here: they
/// may be about to use what it has refused.
__device__ __forceinline__ void barrier() {
  if (__syncthreads_count(1) != static_cast<int>(blockDim.x)) exit_thread();
}

/// Zeroes memory that the block shares, once no thread uses what it held.
template <class T>
__device__ __forceinline__ void clear_together(T* data, std::int64_t count) {
  barrier();
  for (std::int64_t i = threadIdx.x; i < count; i += blockDim.x) clear(data[i]);
  barrier();
}

/// Puts each 32 bits of a value through a shuffle.
template <class T, class Shuffle>
__device__ __forceinline__ T by_words(T value, Shuffle shuffle) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = shuffle(word);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

/// Over each `Size` neighbours among `lanes`, of which only the first gets the result.
template <class Reduction, int Size = kWarp, class T>
__device__ __forceinline__ T reduce_warp(T value, unsigned lanes = kAllLanes) {
#pragma unroll
  for (int distance = Size / 2; distance > 0; distance /= 2) {
    const auto above = [=](unsigned word) { return __shfl_down_sync(lanes, word, distance, Size); };
    value = Reduction::combine(value, by_words(value, above));
  }
  return value;
}

/// Every thread gets the same bits. A barrier must stand between two calls that use the same `set`.
template <class Reduction, class T>
__device__ __forceinline__ T reduce_block(T value, unsigned threads, int set = 0) {
  T* const parts = shared_memory<T, 2 * kMaxBlock / kWarp, -1>() + set * kMaxBlock / kWarp;
  value = reduce_warp<Reduction>(value);
  if (threadIdx.x % kWarp == 0) parts[threadIdx.x / kWarp] = value;
  barrier();
  T total = parts[0];
  for (unsigned warp = 1; warp < threads / kWarp; ++warp) {
    total = Reduction::combine(total, parts[warp]);
  }
  return total;
}

/// The threads that run one invocation of the compiler's code: a part of a warp, a warp, or the
/// block. With a `Size` of zero, the launch has chosen the block's.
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
      // Two sets of parts take turns, so that none is overwritten while it is still read.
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

/// Neighbouring elements, which a thread reads or writes in accesses of up to 128 bits.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T of[Count];

  __device__ __forceinline__ void load(const T* from) {
    *this = *reinterpret_cast<const Pack*>(from);
  }
  __device__ __forceinline__ void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  /// nvcc splits a plain store that it can merge in part with one on another path.
  __device__ __forceinline__ void store_to_global(T* to) const {
#if defined(__CUDA_ARCH__) && !defined(FERRULE_CUDASIM)
    if constexpr (sizeof(Pack) == sizeof(uint4)) {
      uint4 words;
      memcpy(&words, this, sizeof words);
      return __stwb(reinterpret_cast<uint4*>(to), words);
    }
#endif
    store(to);
  }
};

/// What one thread of a Team keeps. Once all is inlined, the compiler knows both fields.
struct Teammate {
  bool in_lambda = false;
  int tiles = 0;
};

}  // namespace ferrule::detail::cuda
