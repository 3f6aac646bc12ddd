// What the compiler's code needs on CUDA, beside the launch: its arrays, sums, and failure.

#pragma once

#include "ferrule/cuda/launch.h"
#include "ferrule/emitted/cuda_tape.h"
#include "ferrule/emitted/raw.h"

namespace ferrule::detail::emitted {

template <class T>
FERRULE_FORCE_INLINE T* data_of(T& scalar) {
  return &scalar;
}
template <class T, int Rank>
FERRULE_FORCE_INLINE T* data_of(View<T, Rank>& view) {
  return view.data();
}
template <class T, int Rank>
FERRULE_FORCE_INLINE void* data_of(SumView<T, Rank>& sum) {
  return first_element(sum);
}

FERRULE_FORCE_INLINE const u8* text(std::string_view text) {
  return reinterpret_cast<const u8*>(text.data());
}

using cuda::add_atomically;
using cuda::fail;

__device__ inline u64 allocate(u64 bytes) {
  void* const memory = malloc(most<u64>(bytes, 1));
  if (!memory) fail("the device's heap is full; take a Scratch");
  return reinterpret_cast<u64>(memory);
}

__device__ inline void release(u64 memory, u64 = 0) { free(reinterpret_cast<void*>(memory)); }

// For recursion. CUDA sets it aside for every thread that the device can hold.
#if !defined(FERRULE_STACK_BYTES)
#define FERRULE_STACK_BYTES 4096
#endif

__device__ __forceinline__ u32 stack_position() {
  u32 position = 0;
#if !defined(FERRULE_CUDASIM)  // The simulator guards its own stacks.
  asm volatile("stacksave.u32 %0;" : "=r"(position));
#endif
  return position;
}

/// A function must leave room for one more frame like its own: an overflow ends the CUDA context.
__device__ __forceinline__ void check_stack(u32 top, u32 caller, u32 here, u32 room) {
  if ((top - here) + (caller - here) > room)
    fail("the recursion is too deep; load with a larger FERRULE_STACK_BYTES among the defines");
}

/// For code that the threads of a warp may or may not run together. A gradient can have hundreds of
/// these, which inlined would not fit the cache.
template <bool Raises, class T>
__device__ __noinline__ void add_together(T* address, T term) {
  if (term != 0) cuda::add_by_warp<Raises>(address, term, __activemask());
}

/// Shared memory, of which each group in a block has its own.
template <class T, int Count, int Tag, int Group, int Block>
__device__ __forceinline__ T* of_group() {
  constexpr int kRounded = cuda::round_up(cuda::most(Count * sizeof(T), 1), 16) / sizeof(T);
  T* const all = cuda::shared_memory<T, kRounded*(Block / Group), Tag>();
  return Block == Group ? all : all + threadIdx.x / Group * kRounded;
}

/// A block's copy of a Sum that all invocations add to.
template <bool Raises, class T, int Count, int Tag>
struct BlockSum {
  __device__ __forceinline__ static T* data() { return of_group<T, Count, Tag, 1, 1>(); }

  __device__ __forceinline__ static void clear() {
    for (unsigned i = threadIdx.x; i < Count; i += blockDim.x) data()[i] = 0;
  }

  __device__ __forceinline__ static void add_to(T* sum) {
    for (unsigned i = threadIdx.x; i < Count; i += blockDim.x) {
      if (data()[i] != 0) add_atomically<Raises>(sum + i, data()[i]);
    }
  }
};

/// Hands over what a thread has added up for its own steps, of which there are `count` in all.
template <bool Raises, int Width, class Group, class T, int Size>
__device__ __forceinline__ void add_slice(const Group& group, const T (&slice)[Size], u64 count,
                                          T* sum) {
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    const unsigned step = (i / Width * group.size() + group.rank()) * Width + i % Width;
    if (step < count && slice[i] != 0) add_atomically<Raises>(sum + step, slice[i]);
  }
}

}  // namespace ferrule::detail::emitted
