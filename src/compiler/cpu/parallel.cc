// On the CPU nothing is taken on trust: steps run side by side only where that gives what running
// them in turn would.

#include "compiler/cpu/cpu.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

bool is_private(const Buffer* buffer, const Node* loop) {
  if (loop->is_teams_loop()) return buffer->per_step;
  return loop->is_invocations_loop() && buffer->space == Space::local;
}

bool is_in_members_part(const Site& site, const Node* loop) {
  const Node* access = site.node;
  return (access->buffer->stride == Stride::dense || access->buffer->row_axes > 0) &&
         access->buffer->space == Space::argument && access->buffer->role != Role::sum &&
         loop->is_invocations_loop() && is_inside(access->args.back(), loop);
}

bool conflict(const Site& a, const Site& b, const Node* loop) {
  if (!a.node->writes() || !is_inside(a.node, loop) || !is_inside(b.node, loop)) return false;
  if (a.node->op == Op::accumulate && b.node->op == Op::accumulate) return false;
  if (is_in_members_part(a, loop)) return false;
  // Lanes store in their order. Stores of two invocations that meet are left to passes/scatters.h.
  const bool are_stores = a.node->op == Op::store && b.node->op == Op::store;
  if (are_stores && loop->is_invocations_loop()) return false;
  if (&a == &b && a.node->scope == loop) return false;
  return may_meet_across(a, b, loop);
}

const char* obstacle_in(const Node* node) {
  if (node->op == Op::call || node->op == Op::external) return "it calls a function";
  if (node->is_raw() || (node->buffer && node->buffer->space == Space::sparse))
    return "it has memory that is reached by address";
  return node->type == Type::i128 ? "it has a 128-bit integer" : nullptr;
}

std::string obstacle(const Node* loop, const Sites& sites) {
  if (const Node* node = find_node(loop->body, obstacle_in)) return obstacle_in(node) + at(node);
  for (const auto& [buffer, all] : sites) {
    if (buffer->is_read_only() || is_private(buffer, loop)) continue;
    for (const Site& a : all) {
      if (any_of(all, [&](const Site& b) { return conflict(a, b, loop); })) {
        return "what one step writes to " + buffer->name + at(a.node) + " may be used by another";
      }
    }
  }
  return "";
}

/// Such an array is laid out by lanes in every loop with a Team's schedule.
bool is_steps_own(const Node* node) { return node->is_access() && node->buffer->per_step; }

/// A long inner loop that records, and its reverse, run by lanes as a Team's do if both can.
void link_recording_loops(Module& module, const Sites& sites) {
  constexpr int64_t kShortest = 32;
  std::map<int, std::vector<Loop*>> pairs;  // By the first of their tapes.
  for (Node* node : nodes_where(module, &Node::loop)) {
    Loop* loop = node->loop;
    const Values uses = nodes_where(node->body, &Node::uses_tape);
    if (loop->schedule != Schedule::serial || !loop->count || uses.empty()) continue;
    const bool is_long =
        loop->count->is_constant() ? loop->count->number >= kShortest : follows_a_dim(loop->count);
    if (!is_long || any_node(node->body, &Node::loop) || any_node(node->body, is_steps_own) ||
        loop->chained() > 0 || !obstacle(node, sites).empty())
      continue;
    int first = INT32_MAX;
    for (Node* each : uses) first = std::min(first, each->buffer->id);
    pairs[first].push_back(loop);
  }
  for (const auto& [tape, loops] : pairs) {
    if (loops.size() == 2) loops[0]->schedule = loops[1]->schedule = Schedule::team;
  }
}

}  // namespace

std::string find_parallel_loops(Module& module) {
  const Sites sites = sites_of(module);
  std::string why_not;
  // What a step leaves for its reverse is laid out by lanes in all such loops, or in none.
  std::vector<Loop*> linked;
  bool are_linked_parallel = true;
  for (Node* node : nodes_where(module, &Node::loop)) {
    Loop& loop = *node->loop;
    const bool has_tape = any_node(node->body, &Node::uses_tape);
    if (loop.schedule == Schedule::serial && (!loop.count || has_tape || loop.chained() > 0))
      continue;
    const std::string reason = obstacle(node, sites);
    if (loop.schedule == Schedule::team && (has_tape || any_node(node->body, is_steps_own))) {
      linked.push_back(&loop);
      are_linked_parallel = are_linked_parallel && reason.empty();
    } else if (reason.empty() && loop.schedule != Schedule::invocations) {
      loop.schedule = Schedule::independent;
      loop.reversed = false;
    }
    if (reason.empty()) continue;
    if (node->is_invocations_loop()) why_not = reason;
    loop.schedule = Schedule::serial;
  }
  for (Loop* loop : are_linked_parallel ? std::vector<Loop*>() : linked)
    loop->schedule = Schedule::serial;
  link_recording_loops(module, sites);
  return why_not;
}

}  // namespace ferrule::compiler
