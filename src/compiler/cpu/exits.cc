// By lanes, a loop that exits on data spends much of a step on masks.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {

void tighten_exits(Module& module) {
  Rewriter r(module);
  r.run([&](Node* node) {
    if (node->op != Op::select || node->args[0]->op != Op::bit_and) return r.copy(node);
    for (const int i : {0, 1}) {
      Value way = node->args[0]->args[i], ran = node->args[0]->args[1 - i];
      if (way->op != Op::result || way->owner->loop->count || ran->id > way->owner->id) continue;
      Value otherwise = r.get(node->args[2]);
      Value left_this_way = r.b.select(r.get(way), r.get(node->args[1]), otherwise);
      return r.b.select(r.get(ran), left_this_way, otherwise);
    }
    return r.copy(node);
  });
}

}  // namespace ferrule::compiler
