// Runs the points of an Index in turn, in loops that a derivative then reverses as it would any.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {

void run_points_in_turn(Module& module) {
  Rewriter r(module);
  Builder& b = r.b;
  // The first point of each member runs them all.
  Value is_first = b.truth(true);
  for (int axis = 0; axis < std::ssize(module.grid); ++axis)
    is_first = b.both(is_first, b.equal(b.coordinate(axis), 0));
  b.when(is_first, [&] {
    for (const int slot : module.grid)
      r.coordinates.push_back(b.open_loop(b.extent(slot))->loop->counter);
    r.block(module.kernel());
    for (std::size_t i = 0; i < module.grid.size(); ++i) b.close_loop();
  });
  module.kernel() = b.finish();
}

}  // namespace ferrule::compiler
