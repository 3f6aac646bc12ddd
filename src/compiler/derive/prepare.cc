// Rewrites what has no derivative rule of its own.

#include <set>

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

class Preparer : public Rewriter {
 public:
  explicit Preparer(Module& module) : Rewriter(module) {
    walk(module, [&](Node* node) {
      for (Value operand : operands_of(node)) used_.insert(operand);
      if (node->op == Op::load) read_.insert(node->buffer);
    });
  }

 private:
  Value rewrite(Node* node) override {
    if (node->op == Op::atomic) {
      if (!used_.contains(node) && !read_.contains(node->buffer)) return b.zero(node->type);
      if (node->buffer->space == Space::raw) {
        throw Refusal(
            "it updates a variable atomically, as `std::shared_ptr` does; use "
            "`std::unique_ptr`, or count in a Sum",
            node->place);
      }
      throw Refusal(
          "it uses the result of an atomic operation, which would differ when the derivative runs "
          "the kernel again; work out the slots in an op of their own, and pass them in",
          node->place);
    }
    if (!node->loop) return copy(node);
    Node* loop = open_copy(node);
    block(node->body);
    std::vector<std::tuple<Value, Value, Value>> ties;
    for (const Carried& each : node->loop->carried) {
      if (!is_float(each.next->type) || (each.fold != Fold::min && each.fold != Fold::max))
        continue;
      Value term = get(each.next), extreme = carried_of(get(each.param)).result;
      Value sum = b.fold(loop, Fold::tied, term, extreme);
      ties.emplace_back(each.result, sum, b.fold(loop, Fold::tied, b.number(term, 1), extreme));
    }
    close_copy(node, loop);
    for (const auto& [old, sum, count] : ties) {
      set(old, b.binary(Op::like, get(old), b.binary(Op::fdiv, sum, count)));
    }
    return nullptr;
  }

  std::set<Value> used_;
  std::set<Buffer*> read_;
};

}  // namespace

void prepare_to_differentiate(Module& module) {
  Preparer(module).run();
  remove_dead_code(module);
}

}  // namespace ferrule::compiler
