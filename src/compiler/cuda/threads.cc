// Every thread of a block runs the code outside its Team's loops, and has its own copy of what that
// computes. Only memory that is written inside those loops has to be shared.

#include <algorithm>

#include "compiler/cuda/cuda.h"
#include "compiler/emit/printer.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {

void map_to_threads(Module& module, bool has_block) {
  walk(module, [&](Node* node) {
    const Space space = node->buffer ? node->buffer->space : Space::local;
    if (node->op == Op::call || node->op == Op::external || space == Space::raw) {
      throw Refusal("on CUDA it cannot have recursion, the heap, variables or calls of a library",
                    node->place);
    }
    if (node->loop && !has_block) node->loop->schedule = Schedule::serial;
  });
  for (auto& entry : sites_of(module)) {
    Buffer* buffer = entry.first;
    const std::vector<Site>& sites = entry.second;
    const bool is_own = buffer->space == Space::local && buffer->per_step;
    buffer->is_shared =
        has_block && !is_own && (buffer->space == Space::argument || !fixed_size(module, *buffer));
    for (const Site& site : sites) {
      const auto team = std::ranges::find_if(
          site.loops, [](Node* each) { return each->loop->schedule == Schedule::team; });
      if (team == site.loops.end() || !site.node->writes() || is_own) continue;
      buffer->is_shared = true;
      const auto contends = [&](const Site& other) {
        return is_inside(other.node, *team) && may_meet_across(site, other, *team);
      };
      site.node->number = site.node->op == Op::accumulate && std::ranges::any_of(sites, contends);
    }
    for (const Site& site : sites) site.node->number |= buffer->is_contended;
  }
}

}  // namespace ferrule::compiler
