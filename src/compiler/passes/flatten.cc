// Removes the operations that only the derivatives and the analyses need.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {

void drop_stand_ins(Module& module) {
  Rewriter r(module);
  r.run([&](Node* node) { return node->op == Op::like ? r.get(node->args[0]) : r.copy(node); });
}

void flatten(Module& module) {
  Rewriter r(module);
  r.run([&, &b = r.b](Node* node) {
    const Buffer* buffer = node->buffer;
    if (node->op == Op::axis) {
      Value outer = b.times(r.get(node->args[0]), r.get(node->args[2]));
      return b.plus(outer, r.get(node->args[1]));
    }
    if (!node->is_access() || buffer->parts == 1) return r.copy(node);
    Values args = r.get(node->args);
    Linear rest = Linear::of(args[0]);
    for (auto& term : rest.terms) term.second %= buffer->unit;
    rest.constant %= buffer->unit;
    Value within = b.both(b.sum(rest), buffer->unit - 1);
    Value first = b.times(b.minus(args[0], within), buffer->parts);
    args[0] = b.plus(b.plus(first, within), int64_t{buffer->part} * buffer->unit);
    return r.copy(node, args, node->buffer);
  });
}

}  // namespace ferrule::compiler
