// Host memory that lives as long as a call.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

namespace ferrule::runtime {

inline constexpr std::int64_t kCacheLine = 64;

/// Rounds up to whole cache lines. Saturates, so that an absurd size fails to be allocated.
constexpr std::int64_t whole_lines(std::int64_t bytes) {
  constexpr std::int64_t kAbsurd = std::int64_t{1} << 52;
  return bytes > kAbsurd ? kAbsurd : (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

/// Uninitialised, and aligned to a cache line.
///
/// Each thread keeps its last large block for the next call: the allocator would hand it back to
/// the system, and faulting its pages in again can cost as much as the work.
class Memory {
 public:
  /// `purpose` completes the error if there is not enough.
  Memory(std::int64_t bytes, const char* purpose) {
    if (bytes == 0) return;
    if (is_kept(bytes) && spare().bytes >= bytes) {
      block_ = std::exchange(spare(), {});
      return;
    }
    // Aligned by hand: `aligned_alloc` bypasses the allocator's per-thread cache.
    block_ = {std::unique_ptr<std::byte[]>(new (std::nothrow) std::byte[bytes + kCacheLine]),
              bytes};
    if (!block_.start) {
      throw std::runtime_error("cannot allocate " + std::to_string(bytes) + " bytes for " +
                               purpose);
    }
  }

  Memory(Memory&& other) noexcept : block_(std::exchange(other.block_, {})) {}

  ~Memory() {
    if (is_kept(block_.bytes) && block_.bytes > spare().bytes) spare() = std::move(block_);
  }

  std::byte* data() const {
    const auto address = reinterpret_cast<std::uintptr_t>(block_.start.get());
    return block_.start.get() + -address % kCacheLine;
  }

 private:
  struct Block {
    std::unique_ptr<std::byte[]> start;
    std::int64_t bytes;
  };

  static bool is_kept(std::int64_t bytes) { return bytes >= (64 << 10) && bytes <= (8 << 20); }

  static Block& spare() {
    thread_local Block block{};
    return block;
  }

  Block block_{};
};

}  // namespace ferrule::runtime
