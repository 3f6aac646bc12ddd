// Removes the operations that only the derivatives and the analyses need.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

class Flattener : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Node* node) override {
    const Buffer* buffer = node->buffer;
    if (node->op == Op::axis) {
      Value outer = b.binary(Op::mul, get(node->args[0]), get(node->args[2]));
      return b.binary(Op::add, outer, get(node->args[1]));
    }
    if (!node->is_access() || buffer->parts == 1) return copy(node);
    Values args = get(node->args);
    Linear rest = Linear::of(args[0]);
    for (auto& term : rest.terms) term.second %= buffer->unit;
    rest.constant %= buffer->unit;
    Value within = b.binary(Op::bit_and, b.sum(rest), b.index(buffer->unit - 1));
    Value first = b.times(b.binary(Op::sub, args[0], within), buffer->parts);
    args[0] = b.plus(b.binary(Op::add, first, within), int64_t{buffer->part} * buffer->unit);
    return copy(node, args, node->buffer);
  }
};

class StandInDropper : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Node* node) override {
    return node->op == Op::like ? get(node->args[0]) : copy(node);
  }
};

}  // namespace

void drop_stand_ins(Module& module) {
  StandInDropper(module).run();
  remove_dead_code(module);
}

void flatten(Module& module) {
  Flattener(module).run();
  remove_dead_code(module);
}

}  // namespace ferrule::compiler
