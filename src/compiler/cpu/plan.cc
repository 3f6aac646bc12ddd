// Chooses the loops to vectorise, and the number of lanes, by a rough count of cycles. It depends
// on the code and the shapes alone, so a program gives the same bits on every run.

#include <cmath>

#include "compiler/cpu/uniformity.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

// The dims of up to 64 are constants in a large call, so one that is not is taken to be longer.
constexpr double kUnknownCount = 256, kStepsOnData = 16, kCopyCost = 0.4, kWorthNarrowing = 0.75;
constexpr double kProductsWorthAScan = 12;
// Past this many nodes, Clang takes seconds more for each register's worth of lanes.
constexpr int kLongCode = 4000;

/// A loop of any other length may visit little of an array.
bool follows_shapes(Value count) { return !count || count->is_constant() || follows_a_dim(count); }

/// Such a loop is taken to be short, and of a different length in each lane.
bool follows_data(Value count) { return has_op(sources_of(count, 8), Op::load); }

/// Of a product of dims, such as the size of a view.
double likely_count(Value count) {
  if (count->is_constant()) return static_cast<double>(count->number);
  if (count->op != Op::mul) return kUnknownCount;
  return std::max(likely_count(count->args[0]) * likely_count(count->args[1]), kUnknownCount);
}

/// Roughly, the cycles that a scalar operation takes.
double weight(const Node* node) {
  if (node->op == Op::maths) {
    constexpr std::string_view kBrief[] = {"fabs", "min", "max", "floor", "ceil", "trunc", "fma"};
    if (contains(kBrief, node->text)) return 1;
    return node->text.ends_with("sqrt") ? 5 : 12;
  }
  if (node->op == Op::external || node->op == Op::call) return 100;
  if (node->op == Op::fdiv) return 4;
  if (node->is_division()) return node->args[1]->is_constant() ? 2 : 10;
  return node->writes() || node->op == Op::scale || node->op == Op::scale_add ? 1 : 0.5;
}

/// The cycles that a step of a loop must wait for the one before.
double wait_of(const Node* loop) {
  std::unordered_map<Value, double> ready;
  for (const Carried& each : loop->loop->carried) ready[each.param] = 1;
  double longest = 0;
  walk(loop->body, [&](Node* node) {
    double start = 0;
    for (Value arg : node->args) start = std::max(start, ready[arg]);
    if (start > 0) ready[node] = start + (is_float(node->type) ? 2 + 3 * weight(node) : 1);
  });
  for (const Carried& each : loop->loop->carried)
    longest = std::max(longest, each.fold != Fold::none ? 3 : ready[each.next] - 1);
  return longest;
}

class Planner {
 public:
  Planner(const Module& module, int register_bytes, bool large)
      : module_(module), register_(register_bytes), large_(large) {
    double single = 0, wide = 0;
    int size = 0;
    walk(module, [&](Node* node) {
      plan_.is_long = ++size > kLongCode;
      if (is_float(node->type)) (node->type == Type::f32 ? single : wide) += weight(node);
    });
    per_register_ = register_bytes / (wide > single ? 8 : 4);
  }

  Plan run(bool across_invocations, int lanes) {
    plan_.lanes = lanes;
    if (across_invocations) return invocations_ ? ganged() : Plan();
    if (lanes == 0) plan_.lanes = plan_.is_long ? std::max(4, per_register_) : 2 * per_register_;
    const auto is_innermost = [&](Node* node) { return node->loop && node->depth == launch_; };
    if (Node* loop = find_node(module_.functions[0].body, is_innermost))
      plan_.cost = in_turn(loop->body);
    return plan_;
  }

  /// Of a derivative's guarded products, for each element that it gives.
  double products_for_a_result() {
    double products = 0, results = 0;
    walk(module_, [&](Node* node) {
      double count = node->op == Op::scale || node->op == Op::scale_add;
      for (const Node* loop = node->scope; loop && loop->depth > launch_; loop = loop->scope)
        count *= steps(loop);
      products += count;
    });
    const Buffer points{.dims = module_.grid};
    for (const Buffer* array : buffers_used(module_)) {
      if (array->space == Space::argument && array->role != Role::in &&
          array->stride != Stride::shared)
        results += size(array) / (array->row_axes > 0 ? 1 : size(&points));
    }
    return products / std::max(results, 2.0);
  }

 private:
  double steps(const Node* loop) {
    if (!loop->loop->count)
      return follows_a_dim(loop->loop->again) ? kUnknownCount / 2 : kStepsOnData;
    const Interval count = ranges_.of(loop->loop->count);
    const bool is_known = count.high <= 4096 || count.low == count.high;
    const double middle =
        is_known ? static_cast<double>(std::max<__int128>(count.low, 1) + count.high) / 2
                 : likely_count(loop->loop->count);
    return follows_data(loop->loop->count) ? std::min(middle, kStepsOnData) : middle;
  }

  double in_turn(const Block& block) {
    double cost = 0;
    for (Node* node : block) {
      if (node->is_failing_branch()) {
        cost += 0.5;
      } else if (node->op == Op::branch) {
        // A branch around a loop mostly asks whether it has any steps.
        const bool guards = any_of(node->body, [](Node* each) { return each->loop; });
        cost += 1 + (guards ? 1 : 0.75) * in_turn(node->body);
      } else if (node->loop) {
        cost += best_for(node);
      } else {
        cost += weight(node);
      }
    }
    return cost;
  }

  double best_for(Node* loop) {
    const double scalar = steps(loop) * std::max(1 + in_turn(loop->body), wait_of(loop));
    const Schedule schedule = loop->loop->schedule;
    if (schedule == Schedule::serial) return scalar;
    const double vector = along(loop);
    if (schedule != Schedule::team &&
        (vector >= scalar || any_node(loop->body, &Node::is_teams_loop)))
      return scalar;
    walk(loop->body, [&](Node* inner) { plan_.loops.erase(inner); });
    plan_.loops.insert(loop);
    return vector;
  }

  double along(const Node* loop) {
    const double gangs = std::ceil(steps(loop) / plan_.lanes) +
                         (loop->loop->count && follows_data(loop->loop->count) ? 0.5 : 0);
    return gangs * (2 + by_lanes(loop->body, Uniformity(loop, plan_))) +
           10.0 * static_cast<double>(loop->loop->carried.size());
  }

  double within_gang(const Node* loop, const Uniformity& shapes) {
    const double idle = !shapes.diverges(loop)                                 ? 1
                        : loop->loop->count && follows_data(loop->loop->count) ? 2.5
                                                                               : 1.3;
    return steps(loop) * idle * (2 + by_lanes(loop->body, shapes));
  }

  double registers(Type type) const {
    return std::max(1.0, 1.0 * plan_.lanes * std::max(bytes_of(type), 4) / register_);
  }

  /// Whether it comes with an earlier gather or scatter, of an element next to its own.
  bool has_a_neighbour(const Node* node, const Uniformity& shapes) const {
    const bool joins = node->op == Op::accumulate || node->buffer->is_read_only();
    if (!joins || !plan_.invocations || !shapes.address(node).is_varying()) return false;
    return any_node(node->scope->body, [&](Node* other) {
      if (other->op != node->op || other->id >= node->id) return false;
      const int64_t gap = gap_between(node, other).value_or(INT64_MAX);
      return gap > -4 && gap < 4;
    });
  }

  double access(const Node* node, const Uniformity& shapes) const {
    const Shape address = shapes.address(node);
    const double whole = registers(node->buffer->type) * (node->op == Op::accumulate ? 2 : 1);
    if (address.is_uniform()) return node->writes() ? 2 + registers(node->buffer->type) : 0.5;
    if (has_a_neighbour(node, shapes)) return node->op == Op::load ? whole : 0.5 * plan_.lanes;
    if (address.step == 1) return address.is_varying() ? 3 * whole : whole;
    if (address.step == -1 && !address.is_varying()) return 2 * whole;
    if (shapes.walks_rows(node))
      return shapes.revisits_rows(node) ? whole : kCopyCost * plan_.lanes;
    const bool is_near = !address.is_varying() && address.step > 0 && address.step <= 4;
    if (is_near && node->op == Op::load)
      return whole * static_cast<double>(address.step.value_or(1));
    return plan_.lanes * (node->op == Op::load ? 1.2 : 1.8);
  }

  double by_lanes(const Block& block, const Uniformity& shapes) {
    double cost = 0;
    for (Node* node : block) {
      if (node->op == Op::branch) {
        cost += 1 + by_lanes(node->body, shapes);
      } else if (node->loop) {
        cost += within_gang(node, shapes);
      } else if (node->is_access()) {
        cost += access(node, shapes);
      } else {
        cost += weight(node) * (shapes(node).is_varying() ? registers(node->type) : 1);
      }
    }
    return cost;
  }

  double size(const Buffer* buffer) const {
    auto count = static_cast<double>(buffer->count);
    for (const int slot : buffer->row().dims) {
      const Module::Extent& extent = module_.extents[slot];
      count *= extent.op == 'c' ? static_cast<double>(extent.left) : kUnknownCount;
    }
    return count;
  }

  /// An array is staged if its invocation visits most of it, all lanes at the same places. Returns
  /// the number of elements that are copied for each.
  double stage() {
    const Uniformity shapes(invocations_, plan_);
    std::map<const Buffer*, double, ById> visits;
    walk(invocations_->body, [&](Node* node) {
      const Buffer* array = node->buffer;
      if (!node->is_access() || !Uniformity::member_offset(node)) return;
      const bool has_rows =
          array->row_axes > 0 || (module_.grid.empty() && array->role != Role::sum);
      if (!has_rows || array->parts > 1 || size(array) == 1 ||
          !shapes(node->args[0]).is_uniform()) {
        return;
      }
      double count = 1;
      for (const Node* loop = node->scope; loop != invocations_; loop = loop->scope)
        count *=
            follows_shapes(loop->loop->count) ? steps(loop) : std::min(steps(loop), kStepsOnData);
      visits[array] += count;
    });
    double copied = 0;
    for (const auto& [array, count] : visits) {
      if (count < size(array) / 4) continue;
      plan_.staged.insert(array);
      copied += size(array) * (array->role == Role::inout ? 2 : 1);
    }
    return copied;
  }

  /// More registers at a time hide the wait of each step for the one before. They cost idle lanes,
  /// and values that no longer fit.
  int registers_at_a_time() {
    const Uniformity shapes(invocations_, plan_);
    int64_t carried = 0;
    double work = 0;
    bool diverges = false, adds_lanes_up = false;
    walk(invocations_->body, [&](Node* node) {
      work += weight(node);
      adds_lanes_up |= node->op == Op::accumulate && node->scope != invocations_ &&
                       shapes.address(node).is_uniform();
      if (!node->loop) return;
      carried = std::max(carried, std::ssize(node->loop->carried));
      diverges = diverges || shapes.diverges(node);
    });
    if (plan_.is_long) return 1;
    if (large_ && !loops_to_jam(plan_).empty())
      return std::max<int>(1, (register_ == 64 ? 4 : 2) / std::max<int64_t>(carried, 1));
    if (large_ && adds_lanes_up && !diverges) return 4;
    if (carried == 0 && work < 80) return 1;
    // Without mask registers, the masks of a loop that diverges take the room of values.
    return !large_ || (diverges && register_ < 64) || carried > 3 + diverges ||
                   !plan_.staged.empty()
               ? 2
               : 4;
  }

  Plan ganged() {
    plan_.invocations = invocations_;
    plan_.loops = {invocations_};
    const double copied = stage();
    if (plan_.lanes == 0) plan_.lanes = std::max(4, registers_at_a_time() * per_register_);
    const Interval width = ranges_.of(invocations_->loop->count);
    // A narrow row would leave many lanes idle.
    const auto padded = [&](int lanes) { return (width.high + lanes - 1) / lanes * lanes; };
    while (plan_.lanes > std::max(4, per_register_) &&
           4 * padded(plan_.lanes) > 5 * padded(plan_.lanes / 2))
      plan_.lanes /= 2;
    const double copies = kCopyCost * copied * plan_.lanes;
    const double busy = static_cast<double>(std::clamp<__int128>(width.high, 1, plan_.lanes));
    plan_.gang_cost = copies + 2 + by_lanes(invocations_->body, Uniformity(invocations_, plan_));
    plan_.cost = plan_.gang_cost / busy;
    return plan_;
  }

  const Module& module_;
  int register_, per_register_;
  bool large_;
  // The depth of the launch's last loop: it has one for the members, and at most two more.
  int launch_ = std::min<int>(std::ssize(module_.grid), 2);
  Ranges ranges_{kLongestForLanes};
  const Node* invocations_ = find_node(module_.functions[0].body, &Node::is_invocations_loop);
  Plan plan_;
};

}  // namespace

bool pays_to_hurry(const Module& module) {
  const auto can_repeat = [](Node* node) {
    if (!node->writes() || node->buffer->space != Space::argument) return node->op != Op::external;
    // A stored zero could have either sign, where one that is added to zero has not.
    Value term = node->args[1];
    const bool adds = node->op == Op::accumulate || term->is_constant() ||
                      (term->op == Op::fadd && any_of(term->args, &Node::is_zero));
    return adds && node->buffer->role != Role::inout;
  };
  return module.functions.size() == 1 &&
         !any_node(module.functions[0].body, std::not_fn(can_repeat)) &&
         Planner(module, 64, true).products_for_a_result() > kProductsWorthAScan;
}

Limits limits_of(const Module& module, const Plan& ganged, const Plan& in_turn) {
  // A batch that is one gang has one thread.
  const double even = ganged.gang_cost / in_turn.cost * (module.grid.empty() ? 2 : 1);
  Limits limits{std::max(4, static_cast<int>(std::min<double>(ganged.lanes, even)))};
  // Past a core's own cache, a gang takes about four times as long.
  if (in_turn.cost < 4 * ganged.cost) limits.most_copied = 1 << 20;
  return limits;
}

Plan plan_lanes(const Module& module, int register_bytes, bool large, bool across_invocations,
                int lanes) {
  const auto plan = [&](int count) {
    return Planner(module, register_bytes, large).run(across_invocations, count);
  };
  Plan best = plan(lanes);
  // Short loops leave lanes idle. Otherwise more of them hide the wait for each step.
  const auto is_unknown = [](const Node* each) { return follows_data(each->loop->count); };
  if (across_invocations || lanes > 0 || any_of(best.loops, is_unknown)) return best;
  for (int count = best.lanes / 2; count >= 4; count /= 2) {
    if (Plan narrower = plan(count); narrower.cost < kWorthNarrowing * best.cost) best = narrower;
  }
  return best;
}

}  // namespace ferrule::compiler
