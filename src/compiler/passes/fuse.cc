// The compilers downstream are told not to fuse, so a value that a gradient computes again rounds,
// and so branches, as it first did.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {

void fuse(Module& module, Op product, Op fused) {
  // A product that is also used as it is stays rounded everywhere. A sum into memory is no such
  // use, as only some builds make it an `accumulate`, of a term that may be negated.
  std::vector<bool> is_kept(module.node_count());
  walk(module, [&](Node* node) {
    if (node->op == Op::fadd || node->op == Op::fsub || node->op == Op::fneg) return;
    if (node->op == Op::accumulate && product == Op::fmul) return;
    for (Value operand : operands_of(node))
      is_kept[(operand->op == Op::fneg ? operand->args[0] : operand)->id] = true;
  });
  Rewriter r(module);
  r.run([&](Node* node) {
    if (node->op != Op::fadd && node->op != Op::fsub) return r.copy(node);
    const auto fuses = [&](Value value) {
      return value->op == product && !is_kept[value->id] && value->scope == node->scope;
    };
    const bool is_first = fuses(node->args[0]);
    if (!is_first && !fuses(node->args[1])) return r.copy(node);
    Values args = r.get(node->args[is_first ? 0 : 1]->args);
    args.push_back(r.get(node->args[is_first ? 1 : 0]));
    Value& subtracted = args[is_first ? 2 : 0];
    if (node->op == Op::fsub) subtracted = r.b.make(Op::fneg, node->type, {subtracted});
    return r.b.make(fused, node->type, args);
  });
}

}  // namespace ferrule::compiler
