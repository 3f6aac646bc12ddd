// How the steps of a loop walk through memory, once axes are arithmetic.
//
// The steps of a shared loop go to a group's threads in turn, `width` at a time.

#pragma once

#include "compiler/cuda/cuda.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {

inline bool is_shared_loop(const Node* node) {
  return node->loop &&
         (node->loop->schedule == Schedule::team || node->loop->schedule == Schedule::relay);
}

/// Whether other invocations may add to the same elements.
inline bool is_added_by_others(const Buffer* buffer) {
  return buffer->is_contended || (buffer->is_argument(Role::sum) && !buffer->is_exclusive);
}

/// Whether an access within a loop that threads share must be atomic.
inline bool is_atomic(const Node* access, const Node* loop) {
  return access->op == Op::accumulate && (is_added_by_others(access->buffer) ||
                                          (access->number >> std::min(loop->depth, 62) & 1) != 0);
}

/// The shared loop around an access, or null.
Node* shared_loop_of(const Site& site);

/// If each of the sites is at the element of its own step, in loops that give a thread the same
/// steps and have one constant count, the first of those loops. Otherwise null.
Node* common_loop(const std::vector<Site>& sites, const Linear& start = {});

/// The steps that fall to one thread at most, in a loop with a constant count.
int64_t steps_per_thread(const Loop& loop, int group);

/// Whether `count` elements from `start` on are sure to lie in a buffer.
bool lies_within(const Module& module, const Buffer* buffer, const Linear& start, Value count);

bool can_fail(const Node* loop);

/// Accesses that a thread makes for all its `width` steps at once.
struct Stream {
  Buffer* buffer;
  Value index;
  bool loads = false, stores = false;
};

/// Those of a loop that are aligned for `width`.
std::vector<Stream> streams_of(const Module& module, const Node* loop, int width);

/// Whether a value is likely to differ between neighbouring invocations.
class Variation {
 public:
  explicit Variation(const Module& module) : module_(module) {}
  bool operator()(Value value);

 private:
  const Module& module_;
  std::unordered_map<Value, bool> known_;
};

}  // namespace ferrule::compiler
