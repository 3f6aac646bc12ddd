// The working memory of a reversed kernel. Each use in the generated code has a numbered block,
// which a thread keeps for its range of invocations.

#ifndef FERRULE_AUTODIFF_REVERSAL_MEMORY_H_
#define FERRULE_AUTODIFF_REVERSAL_MEMORY_H_

#include <cstdint>
#include <cstdlib>

#include "ferrule/autodiff/reversal/numbers.h"
#include "ferrule/require.h"

namespace ferrule::detail::ad::reversal {

struct Block {
  char* data;
  std::int64_t bytes;
  Block* next;  // Among those that hold memory.
};

template <int Number>
inline thread_local Block numbered_block{};
inline thread_local Block* blocks_in_use = nullptr;

inline void free_blocks() {
  while (Block* const block = blocks_in_use) {
    blocks_in_use = block->next;
    __builtin_free(block->data);
    *block = {};
  }
}

/// Makes room for `bytes`, and keeps the contents. Like `realloc`, it ends the life of what it
/// returned before, so the vectoriser may take its result to overlap nothing.
[[gnu::noinline, gnu::malloc]] inline void* reserve(Block& block, std::int64_t bytes) {
  if (bytes <= block.bytes) return block.data;
  constexpr std::int64_t kLine = 64;
  bytes = (bytes + kLine - 1) / kLine * kLine;
  char* const data = static_cast<char*>(std::aligned_alloc(kLine, bytes));
  require(data != nullptr,
          "out of memory for the gradient; split the work of one invocation, or give the op a "
          "rule with with_derivatives");
  if (block.data) {
    __builtin_memcpy(data, block.data, block.bytes);
    __builtin_free(block.data);
  } else {
    block.next = std::exchange(blocks_in_use, &block);
  }
  block.bytes = bytes;
  return block.data = data;
}

/// Uninitialised, and valid until the block is asked for again.
template <class F>
FERRULE_FORCE_INLINE F* array_in(Block& block, std::int64_t count) {
  return static_cast<F*>(reserve(block, count * static_cast<std::int64_t>(sizeof(F))));
}

/// A stack of values. An array, which has `mark` and `undo`, is kept as its place in its own log.
template <int Number>
class Trail {
 public:
  FERRULE_FORCE_INLINE std::int64_t mark() const { return used_; }
  FERRULE_FORCE_INLINE bool is_empty() const { return used_ == 0; }

  template <class... X>
  FERRULE_FORCE_INLINE void push(const X&... x) {
    if (__builtin_expect(used_ + kBytes < X... >> bytes_, false)) {
      bytes_ = 2 * bytes_ + kBytes<X...> + 4096;
      data_ = grow(bytes_);
    }
    [[maybe_unused]] char* at = data_ + used_;
    (put(at, state_of(x)), ...);
    used_ += kBytes<X...>;
  }

  template <class... X>
  FERRULE_FORCE_INLINE void pop(X&... x) {
    used_ -= kBytes<X...>;
    [[maybe_unused]] const char* at = data_ + used_;
    (get(at, x), ...);
  }

 private:
  template <class X>
  FERRULE_FORCE_INLINE static auto state_of(const X& x) {
    if constexpr (requires { x.mark(); }) {
      return x.mark();
    } else {
      return plain(x);
    }
  }

  template <class... X>
  static constexpr std::int64_t kBytes = (0 + ... + sizeof(state_of(std::declval<X&>())));

  [[gnu::noinline]] static char* grow(std::int64_t bytes) {
    reserve(numbered_block<Number>, bytes);
    return numbered_block<Number>.data;
  }

  template <class State>
  FERRULE_FORCE_INLINE static void put(char*& at, State state) {
    __builtin_memcpy(at, &state, sizeof state);
    at += sizeof state;
  }

  template <class X>
  FERRULE_FORCE_INLINE static void get(const char*& at, X& x) {
    decltype(state_of(x)) state;
    __builtin_memcpy(&state, at, sizeof state);
    at += sizeof state;
    if constexpr (requires { x.mark(); }) {
      x.undo(state);
    } else {
      x = state;
    }
  }

  char* data_ = nullptr;
  std::int64_t used_ = 0, bytes_ = 0;
};

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_MEMORY_H_
