// The gradient of a stencil adds to runs that overlap. These go through one `Window` each.

#include "compiler/cpu/lanes.h"

namespace ferrule::compiler {
namespace {

/// Whether other threads may be adding to other elements of the same memory.
bool is_shared_by_points(const Module& module, const Buffer* buffer) {
  return !module.grid.empty() && buffer->space == Space::argument &&
         (buffer->role != Role::sum || buffer->is_exclusive);
}

}  // namespace

void CpuPrinter::group_windows(const Block& nodes, const std::set<const Buffer*>& free) {
  Values rest;
  for (Node* node : nodes) {
    if (node->loop ? !shapes_->diverges(node)
                   : node->op == Op::branch && shape(node->args[0]).is_uniform())
      group_windows(node->body, free);
    if (node->op == Op::accumulate && free.contains(node->buffer) &&
        !shapes_->is_widened(node->buffer) &&
        shapes_->address(node) == Shape{Shape::Kind::affine, 1}) {
      rest.push_back(node);
    }
  }
  while (!rest.empty()) {
    const Node* last = rest.back();
    std::vector<std::pair<int64_t, Node*>> group;
    std::erase_if(rest, [&](Node* each) {
      const Linear gap = Linear::of(each->args[0]) - Linear::of(last->args[0]);
      const bool overlaps = each->buffer == last->buffer && gap.is_constant() &&
                            gap.constant > -plan_.lanes / 2 && gap.constant < plan_.lanes / 2 &&
                            Uniformity::member_offset(each) == Uniformity::member_offset(last);
      if (overlaps) group.emplace_back(gap.constant, each);
      return overlaps;
    });
    if (group.size() < 2) continue;
    std::ranges::stable_sort(group, {}, &decltype(group)::value_type::first);
    // A window also rewrites what lies between its runs, which a short gang does not own.
    const auto are_apart = [](const auto& a, const auto& b) { return b.first - a.first > 1; };
    const bool has_holes = std::ranges::adjacent_find(group, are_apart) != group.end();
    if (has_holes && is_shared_by_points(module, last->buffer)) continue;
    for (const auto& each : group) merged_.insert(each.second);
    groups_.emplace_back(last, group);
  }
}

std::string CpuPrinter::declare_windows(const Node* loop) {
  groups_.clear();
  group_windows(loop->body, only_added_to(loop));
  std::string flush;
  for (const auto& [last, group] : groups_) {
    if (last->scope != loop) continue;
    line(format("Window<$0> $1;", {type_name(stored_type(last->buffer)), numbered("w", last)}));
    flush += numbered("w", last) + ".flush(); ";
  }
  return flush;
}

void CpuPrinter::add_through_window(const Node* node) {
  const auto found = std::ranges::find(groups_, node, &decltype(groups_)::value_type::first);
  if (found == groups_.end()) return;
  const auto [start, first] = found->second.front();
  Texts gaps, terms;
  for (const auto& [gap, each] : found->second) {
    gaps.push_back(std::to_string(gap - start));
    terms.push_back(written(each));
  }
  // The next step of an inner loop adds elsewhere.
  const bool lasts = plan_.loops.contains(node->scope);
  if (!lasts)
    line(format("Window<$0> $1;", {type_name(stored_type(node->buffer)), numbered("w", node)}));
  line(format("$0.add<$1>($2, count, $3);",
              {numbered("w", node), joined(gaps), place(first), joined(terms)}));
  if (!lasts) line(numbered("w", node) + ".flush();");
}

}  // namespace ferrule::compiler
