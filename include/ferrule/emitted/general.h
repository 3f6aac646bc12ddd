// The general route on the CPU: calls, and the derivatives of what lies in raw memory.

#pragma once

#include <array>
#include <mutex>
#include <new>
#include <unordered_map>

#include "ferrule/cpu/addresses.h"
#include "ferrule/emitted/cpu.h"
#include "ferrule/emitted/raw.h"

namespace ferrule::detail::emitted {

/// Held by a kernel that changes a variable, as XLA may run two calls at once.
static std::mutex alone;

struct CallStack {
  static constexpr std::size_t kSpare = 128 << 10;

  /// Whether a further call might not fit this thread's stack.
  bool is_low() const { return reinterpret_cast<u64>(__builtin_frame_address(0)) - floor < kSpare; }

  u64 floor = reinterpret_cast<u64>(cpu::this_threads_stack().start);
};

/// A local that is too large for the stack.
struct HeapFrame {
  explicit HeapFrame(std::size_t bytes) : start(static_cast<char*>(operator new(bytes, kLine))) {}
  HeapFrame(const HeapFrame&) = delete;
  ~HeapFrame() { operator delete(start, kLine); }

  static constexpr std::align_val_t kLine{64};
  char* start;
};

/// Puts off the calls that free an invocation's latest blocks, so that no other takes their places.
class Quarantine {
 public:
  struct Call {
    void (*function)(u64, u64, u64, u64);
    u64 block, second, third, bytes;
  };

  ~Quarantine() { release(); }

  void add(const Call& call) {
    while (end_ - first_ == held_.size() || bytes_ > kMostBytes) release_oldest();
    held_[end_++ % held_.size()] = call;
    bytes_ += call.bytes;
#if defined(FERRULE_GUARDS_LIBRARY)  // Linked code may have its own allocator, and look at it.
    release();
#endif
  }

  void release() {
    while (first_ != end_) release_oldest();
  }

 private:
  static constexpr u64 kMostBytes = 1 << 20;

  void release_oldest() {
    const auto [function, block, second, third, bytes] = held_[first_++ % held_.size()];
    function(block, second, third, bytes);
    bytes_ -= bytes;
  }

  std::array<Call, 128> held_;
  u64 first_ = 0, end_ = 0, bytes_ = 0;
};

/// Holds zero at every index, until it is written.
template <class T>
class Sparse {
 public:
  T& operator[](u64 index) {
    Recent& recent = recent_[index / kPage % recent_.size()];
    if (unlikely(recent.number != index / kPage)) recent = find(index / kPage);
    return (*recent.page)[index % kPage];
  }

  /// It makes no page, so a container's spare capacity costs little.
  void clear(u64 index, u64 count) {
    for (u64 part = 0; count > 0; index += part, count -= part) {
      part = least(count, kPage - index % kPage);
      if (const auto found = pages_.find(index / kPage); found != pages_.end())
        __builtin_memset(&found->second[index % kPage], 0, part * sizeof(T));
    }
  }

 private:
  static constexpr u64 kPage = 1024;
  using Page = std::array<T, kPage>;
  struct Recent {
    u64 number = ~u64{0};
    Page* page = nullptr;
  };

  [[gnu::noinline, gnu::cold]] Recent find(u64 number) { return {number, &pages_[number]}; }

  std::unordered_map<u64, Page> pages_;
  std::array<Recent, 64> recent_{};
};

}  // namespace ferrule::detail::emitted
