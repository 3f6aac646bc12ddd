// Rewrites what has no derivative rule of its own.

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

void share_among_ties(Rewriter& r, Node* node) {
  Builder& b = r.b;
  Node* loop = r.open_copy(node);
  r.block(node->body);
  std::vector<std::tuple<Value, Value, Value>> ties;
  for (const Carried& each : node->loop->carried) {
    if (!is_float(each.next->type) || (each.fold != Fold::min && each.fold != Fold::max)) continue;
    Value term = r.get(each.next), extreme = carried_of(r.get(each.param)).result;
    Value sum = b.fold(loop, Fold::tied, term, extreme);
    ties.emplace_back(each.result, sum, b.fold(loop, Fold::tied, b.number(term, 1), extreme));
  }
  r.close_copy(node, loop);
  for (const auto& [old, sum, count] : ties) {
    r.set(old, b.binary(Op::like, r.get(old), b.binary(Op::fdiv, sum, count)));
  }
}

}  // namespace

void prepare_to_differentiate(Module& module) {
  const std::vector<int> uses = count_uses(module);
  Sites sites = sites_of(module);
  Rewriter r(module);
  r.run([&](Node* node) -> Value {
    if (node->op == Op::atomic) {
      if (uses[node->id] == 0 && all_of(sites[node->buffer], &Site::writes))
        return r.b.zero(node->type);
      throw Refusal(
          node->is_raw()
              ? "it updates a variable atomically, as `std::shared_ptr` does; use "
                "`std::unique_ptr`, or count in a Sum"
              : "it uses the result of an atomic operation, which would differ when the derivative "
                "runs the kernel again; work out the slots in an op of their own, and pass them in",
          node->place);
    }
    if (!node->loop) return r.copy(node);
    share_among_ties(r, node);
    return nullptr;
  });
}

}  // namespace ferrule::compiler
