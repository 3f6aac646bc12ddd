// LLVM gives each loop as carried values and a test. This finds what they mean.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

/// If a value changes by a constant with each step of a loop, leaves its start and returns that.
std::optional<int64_t> take_step(Linear& value, Node* loop) {
  int64_t step = value.take(loop->loop->counter);
  for (const auto& [term, coefficient] : Linear(value).terms) {
    if (term->op == Op::trunc && term->args[0] == loop->loop->counter) step += value.take(term);
  }
  if (!value.is_invariant_in(loop) || std::abs(step) > (1 << 24)) return std::nullopt;
  return step;
}

class Analyser : public Rewriter {
 public:
  explicit Analyser(Module& module) : Rewriter(module), uses_(count_uses(module)) {}

  bool changed = false;

 private:
  /// The number of steps of a loop that ends on a comparison with its counter, or null.
  Value count_of(Node* loop) {
    Value test = loop->loop->again;
    if (test->is(0)) return b.index(1);
    const bool is_negated = test->op == Op::negation;
    if (is_negated) test = test->args[0];
    if (!test->compares_integers()) return nullptr;
    const Type type = test->args[0]->type;
    Linear left = Linear::of(test->args[0]), right = Linear::of(test->args[1]);
    const auto left_step = take_step(left, loop), right_step = take_step(right, loop);
    if (!left_step || !right_step || (type != Type::i64 && type != Type::i32)) return nullptr;
    int64_t closing = *left_step - *right_step;
    Value low = b.sum(renewed(left), type), high = b.sum(renewed(right), type);
    if (test->op == Op::eq ? closing < 0 : is_negated) {
      std::swap(low, high);
      closing = -closing;
    }
    if (closing <= 0) return nullptr;
    if (test->op == Op::eq) {
      if (!is_negated || (closing > 1 && type != Type::i64)) return nullptr;
      Value gap = b.convert(b.minus(high, low), Type::i64);
      return b.plus(b.exact_div(gap, closing), 1);
    }
    // An unsigned value that falls may be meant to wrap, unless it cannot step over its limit.
    const bool lands = !is_negated && left_step == 0 && right_step == -1;
    const bool may_wrap = left_step < 0 || right_step < 0 || (left_step > 0 && right_step > 0);
    if (test->op == Op::ult && may_wrap && !lands) return nullptr;
    Value runs =
        is_negated ? b.negate(b.compare(test->op, high, low)) : b.compare(test->op, low, high);
    const Op widen = test->op == Op::slt ? Op::sext : Op::zext;
    const auto wide = [&](Value x) { return b.make(widen, Type::i64, {x}); };
    Value gap = b.plus(b.minus(wide(high), wide(low)), is_negated ? 0 : -1);
    return b.select(runs, b.plus(b.quotient(gap, closing), 2), b.index(1));
  }

  static std::optional<Linear> step_of(const Carried& carried, Node* loop) {
    const Type type = carried.param->type;
    if (carried.fold != Fold::none) return std::nullopt;
    if (carried.next == carried.param || carried.next == carried.init) return Linear();
    if (!is_integer(type) || type == Type::i128 || loop->loop->reversed) return std::nullopt;
    // It may trail the counter by a step, as `i` does where the test is of `i + 1`.
    Linear start = Linear::of(carried.next);
    const int64_t pace = start.take(loop->loop->counter);
    if (pace != 0 && start - pace == Linear::of(carried.init)) return Linear(pace);
    const Linear step = Linear::of(carried.next) - Linear::of(carried.param);
    return step.is_invariant_in(loop) ? std::optional(step) : std::nullopt;
  }

  static Fold fold_of(const Node* node) {
    if (node->op == Op::add || node->op == Op::fadd || node->op == Op::fsub) return Fold::sum;
    if (node->op == Op::smin || (node->op == Op::maths && node->text == "min")) return Fold::min;
    if (node->op == Op::smax || (node->op == Op::maths && node->text == "max")) return Fold::max;
    return Fold::none;
  }

  /// The operand that a carried value is combined with, if that is its only use.
  Value term_of(const Carried& carried, bool in_any_order) const {
    Value next = carried.next, param = carried.param;
    if (carried.fold != Fold::none || !(is_integer(next->type) || in_any_order) ||
        fold_of(next) == Fold::none || next->type == Type::i128 || uses_[param->id] != 1) {
      return nullptr;
    }
    if (uses_[next->id] != 1 || (next->op == Op::fsub && next->args[0] != param)) return nullptr;
    return next->args[0] == param   ? next->args[1]
           : next->args[1] == param ? next->args[0]
                                    : nullptr;
  }

  void copy_loop(Node* node) override {
    const Loop& old = *node->loop;
    Value count = old.count ? get(old.count) : count_of(node);
    changed |= !old.count && count;
    const bool is_team = node->is_teams_loop() || any_of(node->body, [&](const Node* each) {
                           return each->op == Op::team_step && each->args[0] == old.counter;
                         });
    Node* loop = b.open_loop(count, old.schedule, old.reversed);
    set(old.counter, loop->loop->counter);

    std::map<Value, Value> kept, terms;
    const auto stepped = [&](const Carried& each, Value steps) {
      const Linear step = step_of(each, node).value_or(Linear());
      const Type type = each.param->type;
      if (step == Linear()) return get(each.init);
      Value moved = b.times(b.convert(steps, type), b.sum(renewed(step), type));
      return b.plus(get(each.init), moved);
    };
    for (const Carried& each : old.carried) {
      if (step_of(each, node)) {
        set(each.param, stepped(each, loop->loop->counter));
        changed = true;
      } else if (Value term = term_of(each, is_team)) {
        terms[each.result] = term;
        changed = true;
      } else if (each.fold == Fold::none) {
        set(each.param, kept[each.result] = b.carry(loop, get(each.init)));
      }
    }
    block(node->body);

    std::map<Value, Value> results;
    for (const Carried& each : old.carried) {
      Value& result = results[each.result];
      if (each.fold != Fold::none) {
        result =
            b.fold(loop, each.fold, get(each.next), each.extreme ? results[each.extreme] : nullptr);
      } else if (terms.contains(each.result)) {
        result = b.fold(loop, fold_of(each.next), get(terms[each.result]));
      } else if (kept.contains(each.result)) {
        result = b.carry_on(kept[each.result], get(each.next));
      } else if (!count && step_of(each, node)) {
        result = stepped(each, b.plus(loop->loop->counter, 1));
      }
    }
    if (!count) loop->loop->again = get(old.again);
    if (is_team && count && loop->loop->chained() == 0) loop->loop->schedule = Schedule::team;
    b.close_loop();

    for (const Carried& each : old.carried) {
      Value result = results[each.result];
      if (terms.contains(each.result)) {
        const bool starts_empty = each.init == carried_of(result).init && each.next->op != Op::fsub;
        if (!starts_empty) result = copy(each.next, {get(each.init), result}, nullptr);
      } else if (!result) {
        result = stepped(each, count);
      } else if (kept.contains(each.result) && !is_inside(carried_of(result).next, loop)) {
        result = carried_of(result).next;
      }
      set(each.result, result);
    }
  }

  std::vector<int> uses_;
};

/// A local that a lambda declares belongs to its step.
std::set<Buffer*> declared_in(const Node* loop) {
  std::set<Buffer*> own;
  walk(loop->body, [&](Node* node) {
    if (node->op == Op::begin_life && !node->buffer->is_tile) own.insert(node->buffer);
  });
  return own;
}

}  // namespace

void analyse_loops(Module& module) { run_until_settled<Analyser>(module); }

bool changes_captured(const Node* loop) {
  const std::set<Buffer*> own = declared_in(loop);
  return any_node(loop->body, [&](Node* node) {
    Buffer* buffer = node->buffer;
    return node->writes() && buffer->space == Space::local && !buffer->is_tile &&
           !own.contains(buffer);
  });
}

void settle_teams(Module& module) {
  walk(module, [&](Node* loop) {
    if (!loop->is_teams_loop()) return;
    for (Node* inner : nodes_where(loop->body, &Node::is_teams_loop))
      inner->loop->schedule = Schedule::serial;
    const auto is_general = [](Node* node) {
      return node->op == Op::call || node->op == Op::external || (node->writes() && node->is_raw());
    };
    if (changes_captured(loop) || any_node(loop->body, is_general)) {
      loop->loop->schedule = Schedule::serial;
      return;
    }
    for (Buffer* buffer : declared_in(loop)) buffer->per_step = true;
  });
  Rewriter r(module);
  r.run([&](Node* node) {
    if (node->op == Op::team_size) return r.get(node->args[0]);
    return node->op == Op::team_step ? nullptr : r.copy(node);
  });
}

}  // namespace ferrule::compiler
