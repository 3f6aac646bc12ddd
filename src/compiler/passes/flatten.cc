// Removes the operations that only the derivatives and the analyses need.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

/// `x(k / n, k % n)` is the element `k`, and its neighbours lie at fixed distances from that.
Value place_of(Builder& b, Value outer, Value inner, Value extent) {
  const Linear rows = Linear::of(outer), columns = Linear::of(inner);
  for (const auto& [whole, times] : rows.terms) {
    if (times != 1 || (whole->op != Op::sdiv && whole->op != Op::udiv) || whole->args[1] != extent)
      continue;
    for (const auto& [rest, count] : columns.terms) {
      if (count != 1 || rest->op != (whole->op == Op::sdiv ? Op::srem : Op::urem) ||
          rest->args != whole->args)
        continue;
      return b.plus(b.times(b.minus(outer, whole), extent),
                    b.plus(b.minus(inner, rest), rest->args[0]));
    }
  }
  return b.plus(b.times(outer, extent), inner);
}

}  // namespace

void drop_stand_ins(Module& module) {
  Rewriter r(module);
  r.run([&](Node* node) { return node->op == Op::like ? r.get(node->args[0]) : r.copy(node); });
}

void flatten(Module& module) {
  Rewriter r(module);
  r.run([&, &b = r.b](Node* node) {
    const Buffer* buffer = node->buffer;
    if (node->op == Op::axis) {
      return place_of(b, r.get(node->args[0]), r.get(node->args[1]), r.get(node->args[2]));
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
