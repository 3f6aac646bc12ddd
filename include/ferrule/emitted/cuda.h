// What the compiler's code needs on CUDA, beside the launch: its arrays, a tape, and failure.

#ifndef FERRULE_EMITTED_CUDA_H_
#define FERRULE_EMITTED_CUDA_H_

#include "ferrule/cuda/launch.h"
#include "ferrule/emitted/numbers.h"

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

__device__ __forceinline__ void add_atomically(u64* address, u64 term) {
  atomicAdd(reinterpret_cast<unsigned long long*>(address), term);
}
using cuda::add_atomically;
using cuda::fail;

[[noreturn]] __device__ __forceinline__ void fail_requirement(u64 message, u64 file, u32 line) {
  cuda::fail_requirement(reinterpret_cast<const char*>(message),
                         reinterpret_cast<const char*>(file), sign(line));
}

template <class... Lengths>
[[noreturn]] __device__ __forceinline__ void fail_index(const char* name, int axis, i64 index,
                                                        const char* file, int line,
                                                        Lengths... lengths) {
  const i64 shape[] = {static_cast<i64>(lengths)...};
  cuda::fail_index(name, axis, index, shape, sizeof...(lengths), file, line);
}

/// The last of `count` steps that falls to this thread; negative if none does.
__device__ __forceinline__ u64 last_step(u64 count) {
  if (threadIdx.x >= count) return ~u64{0};
  return threadIdx.x + (count - 1 - threadIdx.x) / blockDim.x * blockDim.x;
}

/// An invocation's part of the workspace: long local arrays, and then its threads' stacks, whose
/// words lie side by side.
class Tape {
 public:
  __device__ __forceinline__ Tape(u64* memory, i64 size)
      : words_(reinterpret_cast<u32*>(memory)), count_(2 * size) {}

  template <class T>
  __device__ __forceinline__ T* take(i64 count) {
    const i64 words = (count * i64{sizeof(T)} + 15) / 16 * 4;
    if (words > count_) fail_full();
    count_ -= words;
    words_ += words;
    return reinterpret_cast<T*>(words_ - words);
  }

  /// As `take`, once a lone thread's stack has started.
  template <class T>
  __device__ __forceinline__ T* take_from_end(i64 count) {
    count_ = (count_ - count * i64{sizeof(T)} / 4) & ~i64{1};
    if (count_ < top_) fail_full();
    return reinterpret_cast<T*>(words_ + count_);
  }

  __device__ __forceinline__ void start(i64 thread, i64 threads) {
    top_ = thread;
    step_ = threads;
  }

  template <class T>
  __device__ __forceinline__ void push(T value) {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    for (const u32 word : words) {
      if (unlikely(top_ >= count_)) fail_full();
      words_[top_] = word;
      top_ += step_;
    }
  }

  template <class T>
  __device__ __forceinline__ T pop() {
    u32 words[(sizeof(T) + 3) / 4];
    for (int i = sizeof words / 4; i-- > 0;) words[i] = words_[top_ -= step_];
    T value;
    memcpy(&value, words, sizeof(T));
    return value;
  }

 private:
  [[noreturn]] __device__ __forceinline__ static void fail_full() {
    fail("the gradient's tape is full; set FERRULE_TAPE_BYTES to more bytes for each thread");
  }

  u32* words_;
  i64 count_, top_ = 0, step_ = 1;
};

/// Holds zero at every index, until it is written: a hash table on one thread's tape.
template <class T>
class Sparse {
 public:
  __device__ __forceinline__ explicit Sparse(Tape& tape) : tape_(tape) {}

  __device__ T& operator[](u64 index) {
    if (4 * used_ >= 3 * size_) grow();
    Entry& entry = find(index);
    if (entry.index == kFree) {
      entry.index = index;
      ++used_;
    }
    return entry.value;
  }

 private:
  static constexpr u64 kFree = ~u64{0};
  struct Entry {
    u64 index;
    T value;
  };

  __device__ Entry& find(u64 index) {
    for (u64 at = index * 0x9e3779b97f4a7c15 >> 32;; ++at) {
      Entry& entry = entries_[at & (size_ - 1)];
      if (entry.index == index || entry.index == kFree) return entry;
    }
  }

  __device__ void grow() {
    const Entry *old = entries_, *end = entries_ + size_;
    size_ = size_ ? 2 * size_ : 8;
    entries_ = tape_.take_from_end<Entry>(size_);
    for (i64 i = 0; i < size_; ++i) entries_[i] = {kFree, T()};
    for (; old != end; ++old) {
      if (old->index != kFree) find(old->index) = *old;
    }
  }

  Tape& tape_;
  Entry* entries_ = nullptr;
  i64 size_ = 0, used_ = 0;
};

}  // namespace ferrule::detail::emitted

#endif  // FERRULE_EMITTED_CUDA_H_
