// An invocation's memory in the workspace.
//
// The invocations of a warp pool their slots, and deal the elements out among their threads.
// Threads that are at the same step then use neighbouring memory.

#pragma once

#include "ferrule/cuda/cursors.h"
#include "ferrule/emitted/numbers.h"

namespace ferrule::detail::emitted {

/// Among the invocations that pool their slots.
struct Neighbours {
  unsigned place, count;

  __device__ __forceinline__ Neighbours(const cuda::Worker& worker, unsigned most)
      : place(static_cast<unsigned>(worker.slot) % most) {
    const i64 left = worker.slots - (worker.slot - place);
    count = left < most ? static_cast<unsigned>(left) : most;
  }
};

template <class T>
struct Interleaved {
  T* first;
  unsigned step;
  __device__ __forceinline__ T& operator[](i64 index) const { return first[index * step]; }
};

/// A lone thread's Scratch, given its slot.
template <class T>
__device__ __forceinline__ Interleaved<T> interleaved(T* slot, i64 count,
                                                      const cuda::Worker& worker) {
  const Neighbours all(worker, cuda::kWarp);
  const i64 stride = (count * i64{sizeof(T)} + 15) / 16 * 16 / i64{sizeof(T)};
  return {slot - all.place * stride + all.place, all.count};
}

/// Long local arrays, and then a stack for each thread. `Group` is the threads of an invocation,
/// which takes the room of `Lanes` in its warp; either is zero for a block.
template <int Group, int Lanes>
class Tape {
 public:
  __device__ __forceinline__ Tape(u64* slot, i64 size, const cuda::Worker& worker)
      : all_(worker, kPooled),
        room_((size + 1) / 2 * 4),
        words_(reinterpret_cast<u32*>(slot) - all_.place * room_) {}

  template <class T>
  __device__ __forceinline__ auto take(i64 count) {
    const i64 words = (count * i64{sizeof(T)} + 15) / 16 * 4;
    if (words > room_) fail_full();
    u32* const first = words_;
    room_ -= words;
    words_ += words * all_.count;
    if constexpr (Group == 1) {
      return Interleaved<T>{reinterpret_cast<T*>(first) + all_.place, all_.count};
    } else {
      return reinterpret_cast<T*>(first + words * all_.place);
    }
  }

  /// As `take`, once the stack of a thread that pools nothing has started.
  template <class T>
  __device__ __forceinline__ T* take_from_end(i64 count) {
    room_ = (room_ - count * i64{sizeof(T)} / 4) & ~i64{1};
    if (room_ < top_) fail_full();
    return reinterpret_cast<T*>(words_ + room_);
  }

  __device__ __forceinline__ void start(unsigned rank, unsigned threads) {
    words_ += all_.place * threads + rank;
    room_ /= threads;
    step_ = all_.count * threads;
  }

  template <class T>
  __device__ __forceinline__ void push(T value) {
    cuda::by_words(value, [&](u32 word) {
      if (unlikely(top_ >= room_)) fail_full();
      return words_[top_++ * step_] = word;
    });
  }

  template <class T>
  __device__ __forceinline__ T pop() {
    return popped<T>([&] { return words_[--top_ * step_]; });
  }

  /// With these three the stack may be of any length. It holds only the words from `low_` on.
  template <class T>
  __device__ __forceinline__ void push_or_skip(T value) {
    cuda::by_words(value, [&](u32 word) {
      if (holds(top_)) words_[(top_ - low_) * step_] = word;
      ++top_;
      return word;
    });
  }

  __device__ __forceinline__ bool is_full() const { return top_ >= low_ + room_; }

  /// `replay` makes all the pushes again, on the tape that it is given.
  template <class T, class Replay>
  __device__ __forceinline__ T pop(const Replay& replay) {
    return popped<T>([&] {
      if (unlikely(!holds(--top_))) {
        if (room_ == 0) fail_full();
        low_ = top_ / room_ * room_;
        replay(rewound(), true);
      }
      return words_[(top_ - low_) * step_];
    });
  }

  /// A group replays together. So a thread that has made its pops stays, until none needs that.
  template <class Replay>
  __device__ __forceinline__ void help(const Replay& replay) const {
    while (replay(rewound(), false)) {
    }
  }

 private:
  static constexpr unsigned kPooled = Lanes > 0 && Lanes < cuda::kWarp ? cuda::kWarp / Lanes : 1;

  __device__ __forceinline__ Tape rewound() const {
    Tape again = *this;
    again.top_ = 0;
    return again;
  }

  __device__ __forceinline__ bool holds(i64 word) const { return u64(word - low_) < u64(room_); }

  template <class T, class Next>
  __device__ __forceinline__ static T popped(Next next) {
    u32 words[(sizeof(T) + 3) / 4];
    for (int i = sizeof words / 4; i-- > 0;) words[i] = next();
    T value;
    memcpy(&value, words, sizeof(T));
    return value;
  }

  [[noreturn]] __device__ __forceinline__ static void fail_full() {
    cuda::fail("the gradient's tape is full; set FERRULE_TAPE_BYTES to more bytes for each thread");
  }

  Neighbours all_;
  i64 room_;  // In words: of the invocation, and then of a thread's stack.
  u32* words_;
  i64 top_ = 0, low_ = 0;
  unsigned step_ = 1;
};

/// Holds zero at every index, until it is written: a hash table on one thread's tape.
template <class T, class Tape>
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
    entries_ = tape_.template take_from_end<Entry>(size_);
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
