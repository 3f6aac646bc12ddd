#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

enum class Meeting : std::uint8_t { never, in_one_step, anywhere };

/// Within one run of `loop`, or without one, where all values are the same for both.
Meeting along_axis(Linear a, const Linear& b, const Node* loop) {
  const int64_t gap = a.constant - b.constant;
  if (a.terms != b.terms) return Meeting::anywhere;
  if (!loop) return gap == 0 ? Meeting::in_one_step : Meeting::never;
  const int64_t step = a.take(loop->loop->counter);
  if (!a.is_invariant_in(loop) || std::abs(step) > (1 << 20)) return Meeting::anywhere;
  if (step == 0) return gap == 0 ? Meeting::anywhere : Meeting::never;
  return gap == 0 ? Meeting::in_one_step : gap % step != 0 ? Meeting::never : Meeting::anywhere;
}

Meeting meeting(const Site& a, const Site& b, const Node* loop) {
  Meeting least = along_axis(a.flat, b.flat, loop);
  for (std::size_t i = 0; i < a.axes.size() && !b.axes.empty(); ++i) {
    least = std::min(least, along_axis(a.axes[i], b.axes[i], loop));
  }
  return least;
}

/// Whether `later` walks up an axis as `loop` runs, and `first` always lies behind it there.
bool lies_behind(const Site& first, const Site& later, const Node* loop) {
  for (std::size_t i = 0; i < first.axes.size() && !later.axes.empty(); ++i) {
    Linear start = later.axes[i];
    const int64_t step = start.take(loop->loop->counter) * (loop->loop->reversed ? -1 : 1);
    if (std::abs(step) != 1 || !start.is_invariant_in(loop)) continue;
    Linear lead = (first.axes[i] - later.axes[i]) * step;
    for (auto inner = first.loops.rbegin(); *inner != loop; ++inner) {
      const Loop& own = *(*inner)->loop;
      if (!own.count) continue;
      const int64_t factor = lead.take(own.counter);
      if (factor > 0) lead.add(Linear::of(own.count) - 1, factor);
    }
    if (lead.is_constant() && lead.constant < 0 && lead.constant > INT32_MIN) return true;
  }
  return false;
}

void collect(const Block& block, const Site& context, Sites& sites) {
  for (Node* node : block) {
    if (node->is_access()) {
      Site& site = sites[node->buffer].emplace_back(context);
      site.node = node;
      site.flat = Linear::of(node->args[0]);
      if (const Axes index(node->buffer, node->args[0]); index.is_plain) {
        for (Value axis : index.axes) site.axes.push_back(Linear::of(axis->args[1]));
        site.axes.push_back(index.rest);
      }
    } else if (!node->body.empty()) {
      Site inner = context;
      node->loop ? inner.loops.push_back(node) : inner.tests.push_back(node->args[0]);
      collect(node->body, inner, sites);
    }
  }
}

}  // namespace

Sites sites_of(const Module& module) {
  Sites sites;
  for (const Function& function : module.functions)
    collect(function.body, {.in_kernel = &function == &module.functions.front()}, sites);
  return sites;
}

Sites sites_of(const Block& block) {
  Sites sites;
  collect(block, {.in_kernel = true}, sites);
  return sites;
}

std::optional<Linear> start_of(const Node* access, const Node* loop) {
  Linear start = Linear::of(access->args[0]);
  if (start.take(loop->loop->counter) != 1 || !start.is_invariant_in(loop)) return std::nullopt;
  return start;
}

bool may_follow(const Site& first, const Site& later) {
  if (!first.in_kernel || !later.in_kernel) return true;
  if (first.node->buffer->space == Space::raw) return true;
  // From the outermost loop in, each must be shown to be at the same step for both.
  for (std::size_t i = 0; i < first.loops.size() && i < later.loops.size(); ++i) {
    if (first.loops[i] != later.loops[i]) break;
    const Meeting found = meeting(first, later, first.loops[i]);
    if (found != Meeting::in_one_step)
      return found == Meeting::anywhere && !lies_behind(first, later, first.loops[i]);
  }
  const auto opposed = std::ranges::find_first_of(first.tests, later.tests, &Node::is_opposite_of);
  return first.node->id < later.node->id && opposed == first.tests.end() &&
         meeting(first, later, nullptr) != Meeting::never;
}

bool is_overwritten(const Site& first, const std::vector<Site>& sites) {
  return any_of(sites, [&](const Site& each) { return each.writes() && may_follow(first, each); });
}

bool may_meet_across(const Site& a, const Site& b, const Node* loop) {
  return meeting(a, b, loop) == Meeting::anywhere;
}

}  // namespace ferrule::compiler
