// How the steps of a loop walk through memory, once axes are arithmetic.
//
// The steps of a shared loop go to a group's threads in turn, `width` at a time.

#pragma once

#include "compiler/cuda/cuda.h"
#include "compiler/passes/overlap.h"
#include "compiler/passes/ranges.h"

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
inline Node* shared_loop_of(const Site& site) {
  const auto found = find_if(site.loops, is_shared_loop);
  return found == site.loops.end() ? nullptr : *found;
}

/// If each of the sites is at the element of its own step, in loops that give a thread the same
/// steps and have one constant count, the first of those loops. Otherwise null.
inline Node* common_loop(const std::vector<Site>& sites, const Linear& start = {}) {
  Node* first = sites.empty() ? nullptr : shared_loop_of(sites[0]);
  const auto is_alike = [&](const Site& site) {
    const Node* loop = shared_loop_of(site);
    return loop && start_of(site.node, loop) == start && loop->loop->count->is_constant() &&
           loop->loop->count == first->loop->count && loop->loop->width == first->loop->width;
  };
  return first && all_of(sites, is_alike) ? first : nullptr;
}

/// The steps that fall to one thread at most, in a loop with a constant count.
inline int64_t steps_per_thread(const Loop& loop, int group) {
  const int64_t in_a_turn = int64_t{group} * loop.width;
  return (loop.count->number + in_a_turn - 1) / in_a_turn * loop.width;
}

/// Whether `count` elements from `start` on are sure to lie in a buffer.
inline bool lies_within(const Module& module, const Buffer* buffer, const Linear& start,
                        Value count) {
  const Interval first = Ranges(kLongestExtent).of(start);
  return count->is_constant() && first.low >= 0 &&
         first.high + count->number <= fixed_size(module, *buffer).value_or(0);
}

inline bool is_aligned(const Module& module, const Buffer* buffer, const Linear& start, int width) {
  const auto divides = [&](const auto& term) { return term.second % width == 0; };
  const bool is_whole = buffer->space != Space::argument || width == 1 ||
                        fixed_size(module, *buffer).value_or(1) % width == 0;
  return is_whole && start.constant % width == 0 && all_of(start.terms, divides);
}

/// The builder adds a counter last, so the rest of such an index is known ahead of the loop.
inline bool adds_counter_last(Value index, const Node* loop) {
  const auto is_ahead = [&](Value each) {
    return each == loop->loop->counter || !is_inside(each, loop);
  };
  return index == loop->loop->counter || (index->op == Op::add && all_of(index->args, is_ahead));
}

/// Accesses that a thread makes for all its `width` steps at once.
struct Stream {
  Buffer* buffer;
  Value index;
  bool loads = false, stores = false;
};

/// Those of a loop that are aligned for `width`.
inline std::vector<Stream> streams_of(const Module& module, const Node* loop, int width) {
  const auto is_sure = [](const Site& each) { return each.tests.empty() && each.loops.empty(); };
  const bool may_stop = any_node(loop->body, &Node::can_fail);
  std::vector<Stream> streams;
  for (const auto& [buffer, all] : sites_of(loop->body)) {
    if (buffer->per_step || (buffer->space != Space::argument && buffer->space != Space::local))
      continue;
    const bool stores = any_of(all, &Site::writes);
    std::set<Value> seen;
    for (const Site& first : all) {
      Value index = first.node->args[0];
      const auto start = start_of(first.node, loop);
      if (!seen.insert(index).second || !start || !adds_counter_last(index, loop)) continue;
      if (buffer->parts > 1 || !is_aligned(module, buffer, *start, width)) continue;
      const auto is_plain = [&](const Site& each) {
        return each.node->args[0] == index && !is_atomic(each.node, loop);
      };
      const auto always_writes = [&](const Site& each) { return each.writes() && is_sure(each); };
      if (stores && !(all_of(all, is_plain) && any_of(all, always_writes))) continue;
      const bool loads = first.node->op != Op::store || !is_sure(first);
      const bool may_read_ahead =
          (is_sure(first) && !may_stop) || lies_within(module, buffer, *start, loop->loop->count);
      if (!loads || may_read_ahead) streams.push_back({buffer, index, loads, stores});
    }
  }
  return streams;
}

/// Whether a value is likely to differ between neighbouring invocations.
inline bool varies(const Module& module, Value value) {
  return any_of(sources_of(value), [&](Value each) {
    const Buffer* buffer = each->buffer;
    if (each->op == Op::coordinate) return each->number == std::ssize(module.grid) - 1;
    if (each->op != Op::load)
      return each->op == Op::param || each->op == Op::result || each->op == Op::pop;
    const bool is_members = buffer->space == Space::argument && buffer->stride != Stride::shared;
    return !buffer->is_read_only() || (is_members && module.grid.empty());
  });
}

}  // namespace ferrule::compiler
