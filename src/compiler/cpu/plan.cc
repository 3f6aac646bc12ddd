// Chooses the loops to vectorise, and the number of lanes, by a rough count of cycles. It depends
// on the code and the shapes alone, so a program gives the same bits on every run.

#include <algorithm>
#include <cmath>

#include "compiler/cpu/uniformity.h"
#include "compiler/emit/printer.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

// The dims of up to 64 are constants in a large call, so one that is not is taken to be longer.
constexpr double kUnknownCount = 256, kStepsOnData = 16;

double weight(const Node* node) {
  if (node->op == Op::maths) {
    constexpr std::string_view kBrief[] = {"fabs", "min", "max", "floor", "ceil", "trunc", "fma"};
    if (std::ranges::count(kBrief, node->text)) return 1;
    return node->text.ends_with("sqrt") ? 5 : 12;
  }
  if (node->op == Op::fdiv) return 4;
  if (node->op >= Op::sdiv && node->op <= Op::urem) return node->args[1]->is_constant() ? 2 : 10;
  return node->writes() || node->op == Op::scale ? 1 : 0.5;
}

/// A loop of any other length may visit little of an array.
bool follows_shapes(Value count) { return count && (count->is_constant() || follows_a_dim(count)); }

class Planner {
 public:
  Planner(const Module& module, int register_bytes, bool large)
      : module_(module), register_(register_bytes), large_(large) {
    double single = 0, wide = 0;
    walk(module, [&](Node* node) {
      if (is_float(node->type)) (node->type == Type::f32 ? single : wide) += weight(node);
      if (node->loop && node->loop->schedule == Schedule::invocations) invocations_ = node;
    });
    per_register_ = register_bytes / (wide > single ? 8 : 4);
  }

  Plan run(bool across_invocations) {
    if (across_invocations) return invocations_ ? ganged() : Plan();
    plan_.lanes = 2 * per_register_;
    const Node* launch = nullptr;
    for (const Block* block = &module_.functions[0].body; !launch;) {
      // The loops of the launch come last, and are one for the members and at most two more.
      const auto loop = std::ranges::find_if(*block, [](Node* each) { return each->loop; });
      if (loop == block->end()) return plan_;
      launch = (*loop)->depth == std::min<int>(std::ssize(module_.grid), 2) ? *loop : nullptr;
      block = &(*loop)->body;
    }
    plan_.cost = in_turn(launch->body, 1);
    return plan_;
  }

 private:
  double steps(const Node* loop) {
    if (!loop->loop->count) return kStepsOnData;
    const Interval count = ranges_.of(loop->loop->count);
    if (count.high > 4096 && count.low != count.high) return kUnknownCount;
    return static_cast<double>(std::max<__int128>(count.low, 1) + count.high) / 2;
  }

  /// `wait` is how much longer arithmetic takes for waiting on the step before.
  double in_turn(const Block& block, double wait) {
    double cost = 0;
    for (Node* node : block) {
      if (node->op == Op::branch) {
        cost += 1 + 0.75 * in_turn(node->body, wait);
      } else if (node->loop) {
        cost += best_for(node);
      } else {
        cost += weight(node) * (is_float(node->type) ? wait : 1);
      }
    }
    return cost;
  }

  double best_for(Node* loop) {
    const auto is_chain = [](const Carried& each) { return is_float(each.next->type); };
    const double wait = std::ranges::any_of(loop->loop->carried, is_chain) ? 3 : 1;
    const double scalar = steps(loop) * (1 + in_turn(loop->body, wait));
    const Schedule schedule = loop->loop->schedule;
    if (schedule == Schedule::serial) return scalar;
    const double vector =
        std::ceil(steps(loop) / plan_.lanes) * (2 + by_lanes(loop->body, Uniformity(loop, plan_))) +
        10.0 * static_cast<double>(loop->loop->carried.size());
    const auto is_linked = [&](Node* each) {
      return each->loop && each->loop->schedule == Schedule::team;
    };
    if (schedule != Schedule::team && (vector >= scalar || any_node(loop->body, is_linked)))
      return scalar;
    walk(loop->body, [&](Node* inner) { plan_.loops.erase(inner); });
    plan_.loops.insert(loop);
    return vector;
  }

  double registers(Type type) const {
    return std::max(1.0, 1.0 * plan_.lanes * std::max(bytes_of(type), 4) / register_);
  }

  double access(const Node* node, const Uniformity& shapes) const {
    const Shape address = shapes.address(node);
    const double whole = registers(node->buffer->type) * (node->op == Op::accumulate ? 2 : 1);
    if (address.is_uniform()) return node->writes() ? 6 : 0.5;
    if (address.step == 1) return address.is_varying() ? 3 * whole : whole;
    const bool is_near = !address.is_varying() && address.step > 0 && address.step <= 4;
    if (is_near && node->op == Op::load)
      return whole * static_cast<double>(address.step.value_or(1));
    return plan_.lanes * (node->op == Op::load ? 1.0 : 2.0);
  }

  double by_lanes(const Block& block, const Uniformity& shapes) {
    double cost = 0;
    for (Node* node : block) {
      if (node->op == Op::branch) {
        cost += 1 + by_lanes(node->body, shapes);
      } else if (node->loop) {
        cost +=
            steps(node) * (shapes.diverges(node) ? 1.5 : 1) * (2 + by_lanes(node->body, shapes));
      } else if (node->is_access()) {
        cost += access(node, shapes);
      } else if (!shapes(node).is_varying()) {
        cost += weight(node);
      } else {
        const bool by_lane = node->op >= Op::sdiv && node->op <= Op::urem &&
                             (node->type == Type::i64 || !node->args[1]->is_constant());
        cost += weight(node) * (by_lane ? plan_.lanes : registers(node->type));
      }
    }
    return cost;
  }

  double size(const Buffer* buffer) const {
    const auto fixed = fixed_size(module_, buffer);
    return fixed ? static_cast<double>(*fixed) : std::pow(kUnknownCount, buffer->dims.size());
  }

  /// An array is staged if its invocation visits most of it, all lanes at the same places. Returns
  /// the number of elements that are copied for each.
  double stage() {
    const Uniformity shapes(invocations_, plan_);
    std::map<const Buffer*, double, ById> visits;
    walk(invocations_->body, [&](Node* node) {
      const Buffer* array = node->buffer;
      if (!node->is_access() || !Uniformity::member_offset(node) || !module_.grid.empty() ||
          array->role == Role::sum || array->parts > 1 || size(array) == 1 ||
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
      if (count < size(array) / 2) continue;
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
    bool diverges = false;
    walk(invocations_->body, [&](Node* node) {
      work += weight(node);
      if (!node->loop) return;
      carried = std::max(carried, std::ssize(node->loop->carried));
      diverges = diverges || shapes.diverges(node);
    });
    if (carried == 0 && work < 80) return 1;
    return !large_ || diverges || carried > 3 || !plan_.staged.empty() ? 2 : 4;
  }

  Plan ganged() {
    plan_.invocations = invocations_;
    plan_.loops = {invocations_};
    const double copied = stage();
    plan_.lanes = std::max(4, registers_at_a_time() * per_register_);
    const double copies = 0.4 * copied * plan_.lanes;
    const Interval width = ranges_.of(invocations_->loop->count);
    const double busy = static_cast<double>(std::clamp<__int128>(width.high, 1, plan_.lanes));
    plan_.cost =
        (copies + 2 + by_lanes(invocations_->body, Uniformity(invocations_, plan_))) / busy;
    return plan_;
  }

  const Module& module_;
  int register_, per_register_;
  bool large_;
  Ranges ranges_{kLongestForLanes};
  const Node* invocations_ = nullptr;
  Plan plan_;
};

}  // namespace

Plan plan_lanes(const Module& module, int register_bytes, bool large, bool across_invocations) {
  return Planner(module, register_bytes, large).run(across_invocations);
}

}  // namespace ferrule::compiler
