// A gradient records each load of what is later overwritten. Where a nest of loops reads an array
// many times over, as in a product of a matrix and a state, it is cheaper to record the array.

#include <span>

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

constexpr double kUnknownCount = 8, kLeastReads = 3;

/// Whether a count is an extent, but for the casts and guards of a loop with an `int`.
bool is_extent(Value count, int slot) {
  const bool is_cast = count->changes_width();
  const bool is_guard =
      (count->op == Op::smax || count->op == Op::bit_and) && count->args[1]->is_constant();
  if (is_cast || is_guard) return is_extent(count->args[0], slot);
  return count->op == Op::extent && count->number == slot;
}

/// Each long axis needs a loop of its length, so that a snapshot cannot outgrow the loads.
bool pays(const Module& module, const Buffer* buffer, std::span<Node* const> nest, int64_t loads) {
  Values counts = mapped(nest, [](const Node* each) { return each->loop->count; });
  std::erase(counts, nullptr);
  double reads = static_cast<double>(loads) / static_cast<double>(buffer->count);
  for (const int slot : buffer->dims) {
    if (module.extents[slot].op == 'c') {
      reads /= static_cast<double>(std::max<int64_t>(module.extents[slot].left, 1));
      continue;
    }
    const auto along = find_if(counts, [&](Value each) { return is_extent(each, slot); });
    if (along == counts.end()) return false;
    counts.erase(along);
  }
  for (Value each : counts)
    reads *= each->is_constant() ? static_cast<double>(each->number) : kUnknownCount;
  // An outer loop that records nothing can run by lanes.
  return reads >= (nest.size() > 1 ? 1 : kLeastReads);
}

/// The nest of loops after which to record what a load reads, or null.
const Node* nest_to_record(const Module& module, const Site& load, const std::vector<Site>& sites) {
  if (load.writes() || !sites.back().in_kernel || !is_overwritten(load, sites)) return nullptr;
  const auto nest = find_if(load.loops, [&](const Node* loop) {
    return none_of(
        sites, [&](const Site& each) { return each.node->writes() && is_inside(each.node, loop); });
  });
  const Buffer* buffer = load.node->buffer;
  const bool is_in_step = std::any_of(load.loops.begin(), nest, std::mem_fn(&Node::is_teams_loop));
  const bool fits = nest != load.loops.end() && is_in_step == buffer->per_step;
  const auto loads = count_if(sites, [&](const Site& each) { return each.loops == load.loops; });
  return fits && pays(module, buffer, {nest, load.loops.end()}, loads) ? *nest : nullptr;
}

}  // namespace

void take_snapshots(Module& module) {
  std::map<const Node*, std::map<Buffer*, Buffer*, ById>> after;
  std::map<const Node*, Buffer*> read_from;
  for (const auto& [buffer, sites] : sites_of(module)) {
    if (buffer->space != Space::local || buffer->is_common) continue;
    for (const Site& site : sites) {
      const Node* nest = nest_to_record(module, site, sites);
      if (!nest) continue;
      Buffer*& snapshot = after[nest][buffer];
      if (!snapshot) snapshot = module.add(*buffer);
      snapshot->snapshot_of = buffer;
      read_from[site.node] = snapshot;
    }
  }
  Rewriter r(module);
  r.run([&](Node* node) {
    if (read_from.contains(node)) return r.copy(node, r.get(node->args), read_from[node]);
    Value value = r.copy(node);
    for (const auto& [array, snapshot] : after[node])
      r.b.fill(snapshot, array, array->per_step ? Schedule::serial : Schedule::team);
    return value;
  });
}

}  // namespace ferrule::compiler
