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
      const Values args = r.get(node->args);
      Linear outer = Linear::of(args[0]);
      // As in `x(k / n, k % n)`, which is the element `k`.
      const Node* rest = args[1];
      const auto is_quotient = [&](const auto& term) {
        const Node* whole = term.first;
        return whole->op == (rest->op == Op::srem ? Op::sdiv : Op::udiv) && term.second == 1 &&
               rest->op >= Op::srem && rest->is_division() && whole->args == rest->args &&
               whole->args[1] == args[2];
      };
      const auto found = find_if(outer.terms, is_quotient);
      if (found == outer.terms.end()) return b.plus(b.times(args[0], args[2]), args[1]);
      outer.terms.erase(found);
      return b.plus(b.times(b.sum(outer), args[2]), rest->args[0]);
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
