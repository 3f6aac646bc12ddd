// By lanes, a loop that exits on data spends much of a step on masks and on waiting.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

class Tightener : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// What is handed out when the loop ends may be a carried value, old or new. Then the two are
  /// one.
  void merge_exit(const Carried& exit, const Loop& old) {
    const Node* choice = exit.next;
    if (choice->op != Op::select || exit.fold != Fold::none || uses_[exit.param->id] > 0) return;
    for (const Carried& each : old.carried) {
      const bool is_new_first = choice->args[1] == each.next && choice->args[2] == each.param;
      const bool is_old_first = choice->args[1] == each.param && choice->args[2] == each.next;
      if ((!is_new_first && !is_old_first) || uses_[each.result->id] > 0) continue;
      Value takes_new = is_new_first ? get(choice->args[0]) : b.negate(get(choice->args[0]));
      Value next = b.select(b.either(takes_new, get(old.again)), get(each.next), get(each.param));
      carried_of(get(each.param)).next = next;
      set(exit.result, carried_of(get(each.param)).result);
      ++uses_[each.result->id];
      return;
    }
  }

  /// Splits a choice by "the loop ran, and was left this way". The builder then makes the second
  /// half within the loop, which need not carry a mask for it.
  Value nested_choice(const Node* node) {
    if (node->op != Op::select || node->args[0]->op != Op::bit_and) return nullptr;
    for (const int i : {0, 1}) {
      Value way = node->args[0]->args[i], ran = node->args[0]->args[1 - i];
      if (way->op != Op::result || way->owner->loop->count || ran->id > way->owner->id) continue;
      Value otherwise = get(node->args[2]);
      return b.select(get(ran), b.select(get(way), get(node->args[1]), otherwise), otherwise);
    }
    return nullptr;
  }

  Value rewrite(Node* node) override {
    if (Value choice = nested_choice(node)) return choice;
    if (!node->loop || node->loop->count) return copy(node);
    Node* loop = open_copy(node);
    block(node->body);
    finish_carrying(node);
    for (const Carried& each : node->loop->carried) merge_exit(each, *node->loop);
    loop->loop->again = get(node->loop->again);
    b.close_loop();
    return nullptr;
  }

  std::vector<int> uses_ = count_uses(module);
};

/// `test and x`, where `x` comes from the branch on `test`, is computed in that branch. Its
/// `number` is then one more than the place of `x`.
void sink_conjunctions(Block& block, Values& parents) {
  for (Node* node : Block(block)) {
    sink_conjunctions(node->body, parents);
    if (node->op != Op::bit_and || node->type != Type::boolean) continue;
    for (const int i : {0, 1}) {
      Node *test = node->args[i], *branch = parents[node->args[1 - i]->id];
      while (branch && !branch->loop && branch->args[0] != test) branch = parents[branch->id];
      if (!branch || branch->loop || branch->scope != node->scope || test->scope != node->scope ||
          any_node(branch->body, [&](Node* each) { return each == node; }))
        continue;
      std::erase(block, node);
      branch->body.push_back(node);
      parents[node->id] = branch;
      node->number = 2 - i;
      break;
    }
  }
}

}  // namespace

void tighten_exits(Module& module) {
  Tightener(module).run();
  remove_dead_code(module);
  Values parents = parents_of(module);
  sink_conjunctions(module.kernel(), parents);
}

}  // namespace ferrule::compiler
