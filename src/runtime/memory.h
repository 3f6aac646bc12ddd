// Host memory that lives as long as a call.

#ifndef FERRULE_SRC_RUNTIME_MEMORY_H_
#define FERRULE_SRC_RUNTIME_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

namespace ferrule::runtime {

inline constexpr std::int64_t kCacheLine = 64;

/// Rounds up to whole cache lines. Saturates, so that an absurd size fails to be allocated.
constexpr std::int64_t whole_lines(std::int64_t bytes) {
  constexpr std::int64_t kAbsurd = std::int64_t{1} << 52;
  return bytes > kAbsurd ? kAbsurd : (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

/// Uninitialised, and aligned to a cache line.
class Memory {
 public:
  Memory() = default;

  /// `purpose` completes the error if there is not enough.
  Memory(std::int64_t bytes, const char* purpose) {
    if (bytes == 0) return;
    // Aligned by hand: `aligned_alloc` bypasses the allocator's per-thread cache.
    block_.reset(std::malloc(bytes + kCacheLine));
    if (!block_) {
      throw std::runtime_error("cannot allocate " + std::to_string(bytes) + " bytes for " +
                               purpose);
    }
  }

  std::byte* data() const {
    const auto address = reinterpret_cast<std::uintptr_t>(block_.get());
    return static_cast<std::byte*>(block_.get()) + -address % kCacheLine;
  }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
};

}  // namespace ferrule::runtime

#endif  // FERRULE_SRC_RUNTIME_MEMORY_H_
