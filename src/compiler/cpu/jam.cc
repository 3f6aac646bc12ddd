// Blocking in registers. Where the steps of a loop each run an inner loop over the same memory, a
// few steps run that loop together: they load each vector once, and add to each element once.

#include "compiler/cpu/uniformity.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

bool is_pop(const Node* node) { return node->op == Op::pop; }

bool can_jam(const Node* loop) {
  const auto is_sum = [](const Carried& each) { return each.fold == Fold::sum; };
  const auto prevents = [&](Node* node) {
    // Copies of a push could differ in whether lanes share the value, and a pop must know that.
    return node->op == Op::push || (is_pop(node) && node->scope != loop) ||
           (node->is_access() && node->buffer->per_step) ||
           (node->loop && (!node->loop->count || is_inside(node->loop->count, loop)));
  };
  return count_nodes(loop->body) <= kLargestJammed && !any_node(loop->body, prevents) &&
         all_of(loop->loop->carried, is_sum) &&
         Ranges(kLongestForLanes).of(loop->loop->count).high >= kJammed;
}

/// Whether the steps of `outer` all touch one vector in `inner`.
bool shares_a_vector(const Node* outer, const Node* inner, const Uniformity& shapes) {
  return any_node(inner->body, [&](Node* node) {
    return node->is_access() && node->op != Op::store && !shapes.address(node).is_uniform() &&
           !Uniformity::moves_with(node, outer);
  });
}

class Jammer : public Rewriter {
 public:
  Jammer(Module& module, const std::set<const Node*>& loops, bool fuses)
      : Rewriter(module), loops_(loops), fuses_(fuses) {}

 private:
  using Steps = std::vector<Rewriter>;

  void together(const Block& nodes, Steps& steps) {
    for (auto next = nodes.begin(); next != nodes.end();) {
      // A step's pops lie together, and all come before those of the next step.
      const auto end = std::find_if_not(next, nodes.end(), is_pop);
      for (Rewriter& step : steps) step.block(Block(next, end));
      if (end == nodes.end()) break;
      b.place = (*end)->place;
      together(*end, steps);
      next = end + 1;
    }
  }

  void together(Node* node, Steps& steps) {
    if (node->loop) return loop_together(node, steps);
    if (node->op == Op::accumulate) return add_together(node, steps);
    const Values first = steps[0].get(node->args);
    const bool are_alike =
        all_of(steps, [&](Rewriter& step) { return step.get(node->args) == first; });
    if (node->op == Op::branch && are_alike)
      return b.when(first[0], [&] { together(node->body, steps); });
    for (Rewriter& step : steps) {
      if (node->op == Op::load && are_alike && &step != &steps[0]) {
        step.set(node, steps[0].get(node));
      } else {
        step.block({node});
      }
    }
  }

  void add_together(const Node* node, Steps& steps) {
    std::vector<Values> additions;
    for (Rewriter& step : steps) {
      Values args = step.get(node->args);
      const auto same = find_if(additions, [&](const Values& each) {
        return each[0] == args[0] && (args.size() == 2 || each[2] == args[2]);
      });
      if (same == additions.end()) {
        additions.push_back(args);
      } else {
        (*same)[1] = added((*same)[1], args[1], node->buffer->is_maximum);
      }
    }
    for (const Values& args : additions) copy(node, args, node->buffer);
  }

  Value added(Value x, Value y, bool is_maximum = false) {
    if (fuses_ && y->op == Op::scale)
      return b.make(Op::scale_add, y->type, {y->args[0], y->args[1], x});
    return b.combined(x, y, is_maximum);
  }

  void loop_together(const Node* node, Steps& steps) {
    const Loop& old = *node->loop;
    Node* loop = b.open_loop(get(old.count), old.schedule, old.reversed);
    for (Rewriter& step : steps) step.start_carrying(node, loop);
    together(node->body, steps);
    for (Rewriter& step : steps) step.finish_carrying(node);
    b.close_loop();
  }

  /// Runs `rounds` times `width` steps from `first` on, and returns what they add to each fold.
  Values run_steps(const Node* node, Value first, Value rounds, int width) {
    const Loop& old = *node->loop;
    Values sums = mapped(old.carried, [&](const Carried& each) { return b.zero(each.next->type); });
    Value runs = b.less(b.index(0), rounds);
    b.when(runs, [&] {
      b.place = node->place;
      Node* loop = b.open_loop(rounds);
      Steps steps(width, *this);
      for (int i = 0; i < width; ++i) {
        Value done = b.plus(first, b.plus(b.times(loop->loop->counter, width), i));
        steps[i].set(old.counter, old.reversed ? b.minus(b.plus(get(old.count), -1), done) : done);
      }
      together(node->body, steps);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        Value term = steps[0].get(old.carried[i].next);
        for (int other = 1; other < width; ++other)
          term = added(term, steps[other].get(old.carried[i].next));
        sums[i] = b.fold(loop, Fold::sum, term);
      }
      b.close_loop();
    });
    for (Value& sum : sums) sum = b.select(runs, sum, b.zero(sum->type));
    return sums;
  }

  Value rewrite(Node* node) override {
    if (!loops_.contains(node)) return copy(node);
    Value count = get(node->loop->count);
    Value rounds = b.quotient(count, kJammed), done = b.times(rounds, kJammed);
    const Values most = run_steps(node, b.index(0), rounds, kJammed);
    const Values rest = run_steps(node, done, b.remainder(count, kJammed), 1);
    for (std::size_t i = 0; i < most.size(); ++i)
      set(node->loop->carried[i].result, added(most[i], rest[i]));
    return nullptr;
  }

  const std::set<const Node*>& loops_;
  bool fuses_;
};

}  // namespace

std::set<const Node*> loops_to_jam(const Plan& plan) {
  std::set<const Node*> chosen;
  for (const Node* lanes : plan.loops) {
    const Uniformity shapes(lanes, plan);
    walk(lanes->body, [&](Node* inner) {
      if (!inner->loop || any_node(inner->body, &Node::loop)) return;
      for (const Node* outer = inner->scope; outer; outer = outer->scope) {
        const Schedule schedule = outer->loop->schedule;
        if (schedule == Schedule::invocations) return;
        const bool is_free =
            schedule == Schedule::independent || (schedule == Schedule::team && plan.invocations);
        if (outer == lanes || !is_free || shapes.diverges(outer)) continue;
        if (can_jam(outer) && shares_a_vector(outer, inner, shapes))
          return void(chosen.insert(outer));
      }
    });
  }
  return chosen;
}

void jam(Module& module, const std::set<const Node*>& loops, bool fuses) {
  Jammer(module, loops, fuses).run();
}

}  // namespace ferrule::compiler
