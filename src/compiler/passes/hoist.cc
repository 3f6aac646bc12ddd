// The builder keeps arithmetic out of loops. This does the same for what touches memory or can
// fail.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

class Hoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

  bool changed = false;

 private:
  bool is_fixed(Value value, const Node* loop) const {
    return !is_inside(value, loop) || moved_.contains(value);
  }

  /// A check of an index that moves steadily need only be made at both ends.
  bool check_ends(Node* check, Node* loop) {
    const Loop& old = *loop->loop;
    Node* index = check->args[0];
    // So does `step / n`, by at most one at a time.
    const bool divides =
        index->op == Op::udiv && index->args[0] == old.counter && is_fixed(index->args[1], loop);
    Linear start = Linear::of(divides ? old.counter : index);
    const int64_t step = start.take(old.counter);
    const auto fixed = [&](const auto& term) { return is_fixed(term.first, loop); };
    if (!old.count || std::abs(step) > 1024 || !is_fixed(check->args[1], loop) ||
        !all_of(start.terms, fixed)) {
      return false;
    }
    const Linear first = renewed(start);
    Value extent = get(check->args[1]);
    Value last = b.sum(first + (Linear::of(get(old.count)) - 1) * step);
    if (divides) last = b.quotient(last, get(index->args[1]));
    copy(check, {b.sum(first), extent}, check->buffer);
    // The index that is reported is the first one out of range.
    if (step == 1) last = b.binary(Op::smin, last, extent);
    if (step == -1) last = b.binary(Op::smax, last, -1);
    copy(check, {last, extent}, check->buffer);
    return true;
  }

  bool is_movable(const Node* node, const Node* loop) const {
    if (!all_of(node->args, [&](Value arg) { return is_fixed(arg, loop); })) return false;
    if (node->is_failing_branch()) return node->body.size() == 1 && is_movable(node->body[0], loop);
    return node->can_fail() || node->is_function();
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

  /// Those to one element in all steps, of arrays that the loop only adds to.
  std::vector<Site> additions_of(Node* loop) {
    std::vector<Site> found;
    if (any_node(loop->body, [](Node* each) { return each->op == Op::call; })) return found;
    const auto stays = [&](const Site& each) {
      const Values& args = each.node->args;
      return each.loops.empty() && is_fixed(args[0], loop) &&
             (args.size() == 2 || is_fixed(args[2], loop));
    };
    for (const auto& [buffer, sites] : sites_of(loop->body)) {
      if (all_of(sites, &Site::adds)) std::ranges::copy_if(sites, std::back_inserter(found), stays);
    }
    std::ranges::sort(found, ById(), &Site::node);
    return found;
  }

  Value rewrite(Node* node) override {
    if (moved_.contains(node)) return node->type == Type::none ? nullptr : get(node);
    if (!node->loop) return copy(node);
    move_ahead(node);
    const std::vector<Site> additions = additions_of(node);
    for (const Site& each : additions) moved_.insert(each.node);
    changed |= !additions.empty();

    b.place = node->place;
    Node* loop = open_copy(node);
    block(node->body);
    // Those to one element share a fold.
    std::vector<std::pair<Site, Value>> sums;
    for (const Site& each : additions) {
      Value term = get(each.node->args[1]);
      for (Value test : each.tests) term = b.select(get(test), term, b.zero(term->type));
      const auto same = find_if(sums, [&](const auto& sum) {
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
      return b.binary(Op::bit_xor, x, INT64_MIN >> (64 - bits_of(x->type)));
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

void hoist(Module& module) { run_until_settled<Hoister>(module); }

}  // namespace ferrule::compiler
