// Accesses that are cheaper together: gathers of neighbouring elements, which each lane loads at
// once, and additions of all lanes to single elements, whose sums share their shuffles.

#include <bit>

#include "compiler/cpu/lanes.h"
#include "compiler/ir/linear.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kRunBytes = 16;
constexpr std::size_t kSumsAtOnce = 4;

}  // namespace

void CpuPrinter::group_gathers(const Block& nodes, std::vector<Node*> leaders) {
  for (Node* node : nodes) {
    if (!node->body.empty()) group_gathers(node->body, node->loop ? std::vector<Node*>() : leaders);
    if (node->op != Op::load || !node->buffer->is_read_only() || node->buffer->space != Space::argument) continue;
    const Shape address = shapes_->address(node);
    const int64_t width = bytes_of(stored_type(node->buffer));
    Value offset = Uniformity::member_offset(node);
    if (!address.is_varying() || address.step == 1 || shapes_->is_widened(node->buffer) ||
        (width != 4 && width != 8) || (offset && !shape(offset).is_uniform())) {
      continue;
    }
    const auto joins = [&](Node* leader) {
      // An index that has wrapped is out of range.
      const Linear gap = Linear::unwrapped(node->args[0]) - Linear::unwrapped(leader->args[0]);
      if (leader->buffer != node->buffer || Uniformity::member_offset(leader) != offset ||
          !gap.is_constant() || std::abs(gap.constant) > kRunBytes) {
        return false;
      }
      Run& run = runs_[leader];
      const int64_t low = std::min(run.low, gap.constant), high = std::max(run.high, gap.constant);
      if ((high - low + 1) * width > kRunBytes) return false;
      if (gap.constant == 0) return false;
      run = {low, high};
      in_runs_[node] = {leader, gap.constant};
      in_runs_[leader] = {leader, 0};
      return true;
    };
    if (plan_.invocations && !std::ranges::any_of(leaders, joins)) leaders.push_back(node);
  }
}

void CpuPrinter::load_from_run(Node* node) {
  const auto [leader, gap] = in_runs_.at(node);
  const auto [low, high] = runs_.at(leader);
  if (node == leader) {
    line(format("const auto $0 = load_runs<$1>($2, $3, $4, $5);",
                {numbered("r", node), std::to_string(std::bit_ceil(static_cast<uint64_t>(high - low + 1))),
                 place(node), std::to_string(low),
                 size_of(module, node->buffer->row()) + " * " + std::to_string(node->buffer->parts), mask_}));
  }
  define(node, decoded(node->buffer, format("$0.at[$1]", {numbered("r", leader), std::to_string(gap - low)})));
}

void CpuPrinter::group_sums(const Block& nodes) {
  std::set<const Buffer*> otherwise_used;
  walk(nodes, [&](Node* node) {
    if (node->is_access() && node->op != Op::accumulate) otherwise_used.insert(node->buffer);
  });
  std::vector<Node*> group;
  const auto finish = [&] {

    for (Node* each : group.size() > 1 ? group : std::vector<Node*>()) sums_[each] = group;
    group.clear();
  };
  for (Node* node : nodes) {
    if (!node->body.empty()) group_sums(node->body);
    if (node->op != Op::accumulate || otherwise_used.contains(node->buffer) ||
        !shapes_->address(node).is_uniform() || !is_float(node->buffer->type) ||
        is_short_float(stored_type(node->buffer))) {
      continue;
    }
    if (!group.empty() && stored_type(group[0]->buffer) != stored_type(node->buffer)) finish();
    group.push_back(node);
    if (group.size() == kSumsAtOnce) finish();
  }
  finish();
}

void CpuPrinter::add_with_others(const Node* node) {
  line(format("const auto $0 = in_one_register($1, $2);",
              {numbered("p", node), mask_, encoded(node->buffer, vector(node->args[1]), node->args[1]->type)}));
  const std::vector<Node*>& group = sums_.at(node);
  if (node != group.back()) return;
  Texts elements, terms;
  for (const Node* each : group) {
    elements.push_back("&" + element(each));
    terms.push_back(numbered("p", each));
  }
  line(format("add_sums({$0}, $1);", {joined(elements), joined(terms)}));
}

}  // namespace ferrule::compiler
