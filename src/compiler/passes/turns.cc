// Runs the points of an Index in turn, in loops that a derivative then reverses as it would any.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {

void run_points_in_turn(Module& module, bool watches) {
  Rewriter r(module);
  Builder& b = r.b;
  // The count of invocations, and the count before this member's.
  Buffer* turn = watches ? module.sparse_integers("turns") : nullptr;
  std::map<const Buffer*, Buffer*> all_writers;
  Values coordinates;
  const auto rule = [&](Node* node) {
    if (node->op == Op::coordinate) return coordinates.at(node->number);
    if (!watches || node->op != Op::store || !node->buffer->is_result()) return r.copy(node);
    Buffer*& writers = all_writers[node->buffer];
    if (!writers) writers = module.sparse_integers("turns");
    Value index = r.get(node->args[0]), own = b.load(turn, b.index(0));
    Value last = b.load(writers, index);
    Value is_another = b.both(b.less(b.load(turn, b.index(1)), last), b.less(last, own));
    b.fail_if(is_another, "an element of " + node->buffer->name + " is written by two invocations" +
                              at(node) + "; add to a Sum, or give each element one writer");
    b.store(writers, index, own);
    return r.copy(node);
  };
  for (std::size_t i = 1; i < module.functions.size(); ++i) {
    r.block(module.functions[i].body, rule);
    module.functions[i].body = b.finish();
  }

  // The first point of each member runs them all.
  Value is_first = b.truth(true);
  for (int axis = 0; axis < std::ssize(module.grid); ++axis)
    is_first = b.both(is_first, b.equal(b.coordinate(axis), 0));
  b.when(is_first, [&] {
    if (watches) b.store(turn, b.index(1), b.load(turn, b.index(0)));
    for (const int slot : module.grid)
      coordinates.push_back(b.open_loop(b.extent(slot))->loop->counter);
    if (watches) b.store(turn, b.index(0), b.plus(b.load(turn, b.index(0)), 1));
    r.block(module.kernel(), rule);
    for (std::size_t i = 0; i < coordinates.size(); ++i) b.close_loop();
  });
  module.kernel() = b.finish();
}

}  // namespace ferrule::compiler
