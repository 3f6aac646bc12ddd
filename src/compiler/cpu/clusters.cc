// Accesses that are cheaper together: gathers and scatters of neighbouring elements, which each
// lane moves at once, and additions to runs that overlap, as in a stencil's gradient.

#include "compiler/cpu/lanes.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kRunBytes = 16;

/// Whether it is an addition that may be put off and reordered, within the loop of these sites.
bool adds_freely(const Node* node, const Sites& sites) {
  return node->op == Op::accumulate && !node->buffer->is_maximum &&
         all_of(sites.at(node->buffer), &Site::adds);
}

}  // namespace

bool CpuPrinter::is_scattered(const Node* access) const {
  const Shape address = shapes_->address(access);
  Value offset = Uniformity::member_offset(access);
  return plan_.invocations && access->buffer->space == Space::argument && address.is_varying() &&
         address.step != 1 && !shapes_->is_widened(access->buffer) &&
         !shapes_->walks_rows(access) && (!offset || shape(offset).is_uniform());
}

void CpuPrinter::group_gathers(const Block& nodes, std::vector<Node*> leaders) {
  for (Node* node : nodes) {
    if (!node->body.empty()) group_gathers(node->body, node->loop ? std::vector<Node*>() : leaders);
    if (node->op != Op::load || !node->buffer->is_read_only() || !is_scattered(node)) continue;
    const int64_t width = bytes_of(stored_type(node->buffer));
    const auto joins = [&](Node* leader) {
      const int64_t gap = gap_between(node, leader).value_or(0);
      if (gap == 0 || gap > kRunBytes || gap < -kRunBytes) return false;
      std::set<int64_t> run = runs_[leader];
      run.insert({0, gap});
      if ((*run.rbegin() - *run.begin() + 1) * width > kRunBytes) return false;
      runs_[leader] = run;
      in_runs_[node] = in_runs_[leader] = leader;
      return true;
    };
    if ((width == 4 || width == 8) && !any_of(leaders, joins)) leaders.push_back(node);
  }
}

void CpuPrinter::load_from_run(Node* node) {
  const Node* leader = in_runs_.at(node);
  const int64_t low = *runs_[leader].begin(), high = *runs_[leader].rbegin();
  const int64_t gap = gap_between(node, leader).value_or(0);
  if (node == leader) {
    line(format(
        "const auto $0 = load_runs<$1>($2, $3, $4, $5);",
        {numbered("r", node), std::bit_ceil(static_cast<uint64_t>(high - low + 1)), place(node),
         low, size_of(module, node->buffer->row()) + " * " + std::to_string(node->buffer->parts),
         mask_}));
  }
  define(node, decoded(node->buffer, format("$0.at[$1]", {numbered("r", leader), gap - low})));
}

void CpuPrinter::group_additions(const Block& nodes, const Sites& sites) {
  Values scatters;
  for (Node* node : nodes) {
    if (!node->body.empty()) group_additions(node->body, sites);
    if (!adds_freely(node, sites)) continue;
    const Type type = stored_type(node->buffer);
    if (type != Type::f32 && type != Type::f64) continue;
    const Shape address = shapes_->address(node);
    const bool is_spaced = !address.is_varying() && address.step >= 2 && address.step <= 4;
    if (is_scattered(node) || is_spaced) scatters.push_back(node);
  }
  const auto neighbour = [&](const Node* node, int64_t gap) {
    return find_if(scatters, [&](const Node* other) { return gap_between(other, node) == gap; });
  };
  while (!scatters.empty()) {
    auto next = scatters.begin();
    while (neighbour(*next, -1) != scatters.end()) next = neighbour(*next, -1);
    const int64_t longest = kRunBytes / bytes_of(stored_type((*next)->buffer));
    Values run;
    for (; next != scatters.end() && std::ssize(run) < longest; next = neighbour(run.back(), 1)) {
      run.push_back(*next);
      scatters.erase(next);
    }
    for (Node* each : run.size() > 1 ? run : Values()) scatters_[each] = run;
  }
}

void CpuPrinter::add_to_runs(const Node* node) {
  const Values& run = scatters_.at(node);
  if (node != *std::ranges::max_element(run, ById())) return;
  const Texts terms = mapped(run, [&](const Node* each) { return written(each); });
  line(format("add_runs($0, $1, $2);", {place(run[0]), mask_, joined(terms)}));
}

std::string CpuPrinter::group_windows(const Block& nodes, const Sites& sites) {
  std::string flush;
  Values rest;
  for (Node* node : nodes) {
    if (node->loop ? !shapes_->diverges(node)
                   : node->op == Op::branch && shape(node->args[0]).is_uniform())
      flush += group_windows(node->body, sites);
    if (adds_freely(node, sites) && !shapes_->is_widened(node->buffer) &&
        shapes_->address(node) == Shape{Shape::Kind::affine, 1}) {
      rest.push_back(node);
    }
  }
  while (!rest.empty()) {
    const Node* last = rest.back();
    std::multimap<int64_t, Node*> group;
    std::erase_if(rest, [&](Node* each) {
      const int64_t gap = gap_between(each, last, Linear::of).value_or(plan_.lanes);
      const bool overlaps = gap > -plan_.lanes / 2 && gap < plan_.lanes / 2;
      if (overlaps) group.emplace(gap, each);
      return overlaps;
    });
    // A window also rewrites what lies between its runs, where other threads may be adding.
    const auto are_apart = [](const auto& a, const auto& b) { return b.first - a.first > 1; };
    const bool has_holes = std::ranges::adjacent_find(group, are_apart) != group.end();
    const Buffer* array = last->buffer;
    const bool is_shared = !module.grid.empty() && array->space == Space::argument &&
                           (array->role != Role::sum || array->is_exclusive);
    if (group.size() < 2 || (has_holes && is_shared)) continue;
    for (const auto& each : group) windows_[each.second] = {};
    windows_[last] = group;
    if (shapes_->is_of(last->scope)) flush += declare_window(last);
  }
  return flush;
}

std::string CpuPrinter::declare_window(const Node* last) {
  line(format("Window<$0> $1;", {type_name(stored_type(last->buffer)), numbered("w", last)}));
  return numbered("w", last) + ".flush(); ";
}

void CpuPrinter::add_through_window(const Node* node) {
  const auto& group = windows_.at(node);
  if (group.empty()) return;
  const auto [start, first] = *group.begin();
  Texts gaps, terms;
  for (const auto& [gap, each] : group) {
    gaps.push_back(std::to_string(gap - start));
    terms.push_back(written(each));
  }
  // The next step of an inner loop adds elsewhere.
  const std::string flush = shapes_->is_of(node->scope) ? "" : declare_window(node);
  line(format("$0.add<$1>($2, count, $3); $4",
              {numbered("w", node), joined(gaps), place(first), joined(terms), flush}));
}

}  // namespace ferrule::compiler
