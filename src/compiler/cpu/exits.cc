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
  void merge_exit(const Carried& exit, const Loop& old, Node* loop) {
    const Node* choice = exit.next;
    if (choice->op != Op::select || exit.fold != Fold::none || uses_[exit.param->id] > 0) return;
    for (const Carried& each : old.carried) {
      const bool is_new_first = choice->args[1] == each.next && choice->args[2] == each.param;
      const bool is_old_first = choice->args[1] == each.param && choice->args[2] == each.next;
      if ((!is_new_first && !is_old_first) || uses_[each.result->id] > 0) continue;
      Value takes_new = is_new_first ? get(choice->args[0]) : b.negate(get(choice->args[0]));
      Value next = b.select(b.either(takes_new, get(old.again)), get(each.next), get(each.param));
      merged_.push_back({exit.result, loop->loop->carried[each.param->number].result, next});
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
    for (const Carried& each : node->loop->carried) merge_exit(each, *node->loop, loop);
    close_copy(node, loop);
    for (auto& [old, result, next] : std::exchange(merged_, {})) {
      carried_of(result).next = next;
      set(old, result);
    }
    return nullptr;
  }

  struct Merged {
    Value old, result, next;
  };

  std::vector<int> uses_ = count_uses(module);
  std::vector<Merged> merged_;
};

/// `test and x`, where `x` comes from the branch on `test`, is computed in that branch. Its
/// `number` is then one more than the place of `x`.
void sink_conjunctions(Block& block, std::unordered_map<Value, std::vector<Node*>>& branches_around,
                       std::vector<Node*>& around) {
  for (Node* node : Block(block)) {
    branches_around[node] = around;
    std::vector<Node*> outer = node->loop ? std::exchange(around, {}) : around;
    if (node->op == Op::branch) around.push_back(node);
    sink_conjunctions(node->body, branches_around, around);
    around = std::move(outer);
    if (node->op != Op::bit_and || node->type != Type::boolean) continue;
    for (const int i : {0, 1}) {
      std::vector<Node*> chain = branches_around[node->args[1 - i]];
      while (!chain.empty() && chain.back()->args[0] != node->args[i]) chain.pop_back();
      if (chain.empty() || contains(around, chain.back())) continue;
      if (chain.back()->scope != node->scope || node->args[i]->scope != node->scope) continue;
      std::erase(block, node);
      chain.back()->body.push_back(node);
      branches_around[node] = chain;
      node->number = 2 - i;
      break;
    }
  }
}

}  // namespace

void tighten_exits(Module& module) {
  Tightener(module).run();
  remove_dead_code(module);
  std::unordered_map<Value, std::vector<Node*>> branches_around;
  std::vector<Node*> around;
  sink_conjunctions(module.kernel(), branches_around, around);
}

}  // namespace ferrule::compiler
