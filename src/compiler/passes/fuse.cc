// The compilers downstream are told not to fuse, so a value that a gradient computes again rounds,
// and so branches, as it first did.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

class Fuser : public Rewriter {
 public:
  Fuser(Module& module, Op product, Op fused)
      : Rewriter(module), product_(product), fused_(fused), is_kept_(module.node_count()) {
    walk(module, [&](Node* node) {
      if (node->op == Op::fadd || node->op == Op::fsub) return;
      for (Value operand : operands_of(node)) is_kept_[operand->id] = true;
    });
  }

 private:
  /// A product that is also used as it is stays rounded everywhere.
  bool fuses(Value value, const Node* user) const {
    return value->op == product_ && !is_kept_[value->id] && value->scope == user->scope;
  }

  Value rewrite(Node* node) override {
    if (node->op != Op::fadd && node->op != Op::fsub) return copy(node);
    const bool is_first = fuses(node->args[0], node);
    if (!is_first && !fuses(node->args[1], node)) return copy(node);
    Values args = get(node->args[is_first ? 0 : 1]->args);
    args.push_back(get(node->args[is_first ? 1 : 0]));
    Value& subtracted = args[is_first ? 2 : 0];
    if (node->op == Op::fsub) subtracted = b.make(Op::fneg, node->type, {subtracted});
    return b.make(fused_, node->type, args);
  }

  Op product_, fused_;
  std::vector<bool> is_kept_;
};

}  // namespace

void fuse_products(Module& module) {
  Fuser(module, Op::fmul, Op::mul_add).run();
  remove_dead_code(module);
}

void fuse_scales(Module& module) {
  Fuser(module, Op::scale, Op::scale_add).run();
  remove_dead_code(module);
}

}  // namespace ferrule::compiler
