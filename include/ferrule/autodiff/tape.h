// The tape: a record of one invocation's operations, which is then walked backwards.

#ifndef FERRULE_AUTODIFF_TAPE_H_
#define FERRULE_AUTODIFF_TAPE_H_

#include <cstdint>

#include "ferrule/autodiff/ports.h"

namespace ferrule::detail::ad {

/// One operation, or with no `first` operand the load of an input.
template <class V>
struct Node {
  Node* first;
  union {
    Node* second;
    Plain<V>* gradient;  // Of a load.
  };
  V adjoint;
  V partials[2];
};

/// A piece of a tape that has filled up, and heads the memory of the next one.
struct alignas(16) Chunk {
  Chunk* earlier;
  void* first_node;
  void* end_of_nodes;
};

#if !defined(FERRULE_FIXED_TAPE)
// A failed `require` leaves a kernel without unwinding. The thread's next tape frees what it left.
inline thread_local Chunk* live_chunks = nullptr;

inline void free_chunks() {
  while (Chunk* const chunk = live_chunks) {
    live_chunks = chunk->earlier;
    __builtin_free(chunk);
  }
}
#endif

/// Nodes fill the memory from its start, and arrays from its end. Nothing ever moves. On CUDA the
/// memory is a Scratch, and on the CPU more comes from the heap.
template <class V>
class Tape {
 public:
  FERRULE_FORCE_INLINE Tape(void* memory, std::int64_t bytes) { use(memory, bytes); }
  Tape(const Tape&) = delete;

  FERRULE_FORCE_INLINE Node<V>* record(const V& p, Node<V>* a, const V& q, Node<V>* b) {
    Node<V>* const node = push();
    node->first = a;
    node->second = b;
    node->partials[0] = p;
    node->partials[1] = q;
    return node;
  }

  FERRULE_FORCE_INLINE Node<V>* record_load(Plain<V>* gradient) {
    Node<V>* const node = push();
    node->first = nullptr;
    node->gradient = gradient;
    return node;
  }

  /// Uninitialised, and valid as long as the tape.
  template <class T>
  FERRULE_FORCE_INLINE T* allocate(std::int64_t count) {
    const std::int64_t bytes = (count * static_cast<std::int64_t>(sizeof(T)) + 7) & ~7;
    reserve(bytes);
    return reinterpret_cast<T*>(end_ -= bytes);
  }

  /// Carries the adjoints back to the loads, and adds them to the gradients.
  FERRULE_FORCE_INLINE void sweep() {
    sweep(first_, next_);
#if !defined(FERRULE_FIXED_TAPE)
    if (!last_chunk_) return;
    for (const Chunk* chunk = last_chunk_; chunk; chunk = chunk->earlier) {
      sweep(static_cast<Node<V>*>(chunk->first_node), static_cast<Node<V>*>(chunk->end_of_nodes));
    }
    free_chunks();
#endif
  }

 private:
  FERRULE_FORCE_INLINE void use(void* memory, std::int64_t bytes) {
    first_ = next_ = static_cast<Node<V>*>(memory);
    end_ = static_cast<char*>(memory) + bytes;
  }

  FERRULE_FORCE_INLINE Node<V>* push() {
    reserve(sizeof(Node<V>));
    next_->adjoint = 0;
    return next_++;
  }

  FERRULE_FORCE_INLINE void reserve(std::int64_t bytes) {
    if (__builtin_expect(end_ - reinterpret_cast<char*>(next_) < bytes, false)) grow(bytes);
  }

#if defined(FERRULE_FIXED_TAPE)
  FERRULE_FORCE_INLINE void grow(std::int64_t) {
    require(false,
            "the gradient's tape is full; give each thread more than now with the environment "
            "variable FERRULE_TAPE_BYTES, before the function is compiled");
  }
#else
  [[gnu::noinline]] void grow(std::int64_t needed) {
    constexpr std::int64_t kLargestChunk = 8 << 20;
    if (!last_chunk_) free_chunks();
    if (chunk_bytes_ < kLargestChunk) chunk_bytes_ *= 4;
    const std::int64_t bytes = chunk_bytes_ + needed;
    auto* const chunk = static_cast<Chunk*>(__builtin_malloc(sizeof(Chunk) + bytes));
    if (!chunk) free_chunks();
    require(chunk != nullptr,
            "out of memory for the gradient's tape; split the work of one invocation, or give "
            "the op a rule with with_derivatives");
    *chunk = {last_chunk_, first_, next_};
    live_chunks = last_chunk_ = chunk;
    use(chunk + 1, bytes);
  }

  Chunk* last_chunk_ = nullptr;
  std::int64_t chunk_bytes_ = 64 << 10;
#endif

  FERRULE_FORCE_INLINE static void sweep(Node<V>* first, Node<V>* node) {
    while (node != first) {
      --node;
      const V adjoint = node->adjoint;
      if (!node->first) {
        add_to(node->gradient, highest(adjoint));
        continue;
      }
      node->first->adjoint += product(node->partials[0], adjoint);
      if (node->second) node->second->adjoint += product(node->partials[1], adjoint);
    }
  }

  Node<V>* first_;
  Node<V>* next_;
  char* end_;
};

/// The derivative part of a number on a tape. A constant has no node.
template <class V>
struct Recorded {
  template <class P>
  FERRULE_FORCE_INLINE static constexpr Recorded chain(const P& p, const Recorded& a) {
    if (!a.node || std::is_same_v<P, Unit<1>>) return a;
    return {a.tape, a.tape->record(number(p), a.node, V(), nullptr)};
  }

  template <class P, class Q>
  FERRULE_FORCE_INLINE static constexpr Recorded chain(const P& p, const Recorded& a, const Q& q,
                                                       const Recorded& b) {
    if (!a.node && !b.node) return {};
    // One call of `record`, as this is inlined at every operation.
    Tape<V>* const tape = a.node ? a.tape : b.tape;
    return {tape, tape->record(a.node ? number(p) : number(q), a.node ? a.node : b.node, number(q),
                               a.node ? b.node : nullptr)};
  }

  FERRULE_FORCE_INLINE void seed(Plain<V> cotangent) const {
    if (node) node->adjoint += cotangent;
  }

  Tape<V>* tape = nullptr;
  Node<V>* node = nullptr;

 private:
  FERRULE_FORCE_INLINE static V number(const V& partial) { return partial; }
  FERRULE_FORCE_INLINE static V number(const Factor<V>& partial) { return partial.value; }
  template <int Sign>
  FERRULE_FORCE_INLINE static V number(Unit<Sign>) {
    return Sign;
  }
};

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_TAPE_H_
