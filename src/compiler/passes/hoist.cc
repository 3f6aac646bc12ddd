// The builder keeps arithmetic out of loops. This does the same for what touches memory or can
// fail.

#include <set>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

constexpr int kMostRounds = 6;

class Hoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

  bool changed = false;

 private:
  /// An addition to one element, made in each step if all of `tests` hold.
  struct Addition {
    Node* node;
    Values tests;
  };

  bool is_fixed(Value value, const Node* loop) const {
    return !is_inside(value, loop) || moved_.contains(value);
  }

  /// A check of an index that moves steadily need only be made at both ends.
  bool check_ends(Node* check, Node* loop) {
    const Loop& old = *loop->loop;
    Linear start = Linear::of(check->args[0]);
    const int64_t step = start.take(old.counter);
    const auto fixed = [&](const auto& term) { return is_fixed(term.first, loop); };
    if (!old.count || std::abs(step) > 1024 || !is_fixed(check->args[1], loop) ||
        !std::ranges::all_of(start.terms, fixed)) {
      return false;
    }
    const Linear first = renewed(start);
    Value extent = get(check->args[1]);
    Value last = b.sum(first + (Linear::of(get(old.count)) - 1) * step);
    copy(check, {b.sum(first), extent}, check->buffer);
    // The index that is reported is the first one out of range.
    if (step == 1) last = b.binary(Op::smin, last, extent);
    if (step == -1) last = b.binary(Op::smax, last, b.index(-1));
    copy(check, {last, extent}, check->buffer);
    return true;
  }

  bool is_movable(const Node* node, const Node* loop) const {
    if (!std::ranges::all_of(node->args, [&](Value arg) { return is_fixed(arg, loop); }))
      return false;
    if (node->op == Op::branch) {
      const Node* only = node->body.size() == 1 ? node->body[0] : nullptr;
      return only && only->op == Op::fail && is_movable(only, loop);
    }
    return node->op == Op::check || node->op == Op::fail || node->is_function();
  }

  void move_ahead(Node* loop) {
    // Where an index is a choice, its checks are in branches ahead of the access. Those stay.
    std::set<const Buffer*> unchecked;
    for (Node* node : loop->body) {
      b.place = node->place;
      if (node->op == Op::branch && !any_node(node->body, &Node::is_access)) {
        walk(node->body, [&](Node* each) { unchecked.insert(each->buffer); });
      }
      if (node->op == Op::load && unchecked.contains(node->buffer)) continue;
      const auto can_fail = [](Node* each) { return each->op == Op::fail || each->op == Op::call; };
      if (is_movable(node, loop)) {
        set(node, copy(node));
      } else if (can_fail(node) || any_node(node->body, can_fail)) {
        return;  // It may guard what follows.
      } else if (node->op != Op::check || !check_ends(node, loop)) {
        continue;
      }
      moved_.insert(node);
      changed = true;
    }
  }

  void find_additions(const Block& nodes, Node* loop, Values& tests, std::vector<Addition>& found) {
    for (Node* node : nodes) {
      if (node->op == Op::branch) {
        tests.push_back(node->args[0]);
        find_additions(node->body, loop, tests, found);
        tests.pop_back();
      } else if (node->op == Op::accumulate && is_fixed(node->args[0], loop) &&
                 (node->args.size() == 2 || is_fixed(node->args[2], loop))) {
        found.push_back({node, tests});
      }
    }
  }

  std::vector<Addition> additions_of(Node* loop) {
    Values tests;
    std::vector<Addition> found;
    find_additions(loop->body, loop, tests, found);
    std::set<const Buffer*> otherwise_used;
    bool calls = false;
    walk(loop->body, [&](Node* node) {
      if (node->op == Op::load || node->op == Op::store) otherwise_used.insert(node->buffer);
      calls |= node->op == Op::call;
    });
    std::erase_if(found, [&](const Addition& each) {
      return calls || otherwise_used.contains(each.node->buffer);
    });
    return found;
  }

  Value rewrite(Node* node) override {
    if (moved_.contains(node)) return node->type == Type::none ? nullptr : get(node);
    if (!node->loop) return copy(node);
    move_ahead(node);
    const std::vector<Addition> additions = additions_of(node);
    for (const Addition& each : additions) moved_.insert(each.node);
    changed |= !additions.empty();

    b.place = node->place;
    Node* loop = open_copy(node);
    block(node->body);
    // Those to one element share a fold.
    std::vector<std::pair<Addition, Value>> sums;
    for (const Addition& each : additions) {
      Value term = get(each.node->args[1]);
      for (Value test : each.tests) term = b.select(get(test), term, b.zero(term->type));
      const auto same = std::ranges::find_if(sums, [&](const auto& sum) {
        const Node *p = sum.first.node, *q = each.node;
        return p->buffer == q->buffer && p->args[0] == q->args[0];
      });
      if (same == sums.end()) {
        sums.emplace_back(each, term);
      } else {
        same->second = b.combined(same->second, term, each.node->buffer->is_maximum);
      }
    }
    // A fold's maximum is signed.
    const auto flipped = [&](Value x) {
      return b.binary(Op::bit_xor, x,
                      module.constant(x->type, INT64_MIN >> (64 - bits_of(x->type))));
    };
    for (auto& [each, term] : sums) {
      const bool raises = each.node->buffer->is_maximum;
      term = b.fold(loop, raises ? Fold::max : Fold::sum, raises ? flipped(term) : term);
    }
    close_copy(node, loop);
    for (const auto& sum : sums) {
      const Node* addition = sum.first.node;
      Values args = get(addition->args);
      Value total = args[1] = addition->buffer->is_maximum ? flipped(sum.second) : sum.second;
      // If no step added, the index may be out of range.
      Value is_zero =
          b.compare(is_float(total->type) ? Op::feq : Op::eq, total, b.zero(total->type));
      b.when(sum.first.tests.empty() ? b.truth(true) : b.negate(is_zero),
             [&] { copy(addition, args, addition->buffer); });
    }
    return nullptr;
  }

  std::set<const Node*> moved_;
};

}  // namespace

void hoist(Module& module) {
  for (int round = 0; round < kMostRounds; ++round) {
    Hoister hoister(module);
    hoister.run();
    remove_dead_code(module);
    if (!hoister.changed) break;
  }
}

}  // namespace ferrule::compiler
