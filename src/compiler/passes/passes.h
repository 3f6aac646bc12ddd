// The passes that every platform shares. pipeline.cc puts them in order.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Gives each access the object that it reaches, and an offset in bytes. What cannot be followed
/// stays in raw memory, with the checks of bounds.h, or, on the direct route, is refused.
void follow_pointers(Module& module, bool safe, bool on_cpu);

/// Splits each object into one buffer for each type in it, and counts offsets in elements.
void type_memory(Module& module, bool on_cpu);

/// Finds counters, counts, folds, and the loops of a Team.
void analyse_loops(Module& module);

/// Whether a loop of a Team writes to a local array from outside its lambda.
bool changes_captured(const Node* loop);

/// Makes serial each loop of a Team that changes a captured local, and drops the markers.
void settle_teams(Module& module);

void remove_dead_code(Module& module);

/// Runs a `Rewriter` again for as long as it has `changed` something.
template <class Pass>
void run_until_settled(Module& module, int most_rounds = 8) {
  for (bool changed = true; changed && most_rounds-- > 0; remove_dead_code(module)) {
    Pass pass(module);
    pass.run();
    changed = pass.changed;
  }
}

/// Once all derivatives are taken, a `like` is its first operand.
void drop_stand_ins(Module& module);

/// Joins each `product` with the sum that it feeds. From then on nothing changes how those round.
void fuse(Module& module, Op product, Op fused);

/// Drops the checks, comparisons and conversions that are decided where no extent passes `longest`.
void use_ranges(Module& module, int64_t longest);

/// Moves out of loops the loads, checks and additions to memory that need happen only once.
void hoist(Module& module);

/// Turns axes into arithmetic.
void flatten(Module& module);

// These give an ordinary mistake a defined result or an error.

/// Checks each index before its access, each signed division for overflow, and each loop's count.
void add_checks(Module& module);

/// Whether it is a check that a view's own would not make.
bool checks_pointer(const Node* node);

/// Where workers race only in adding to an array, lets them add in any order. That is done
/// `atomically` on CUDA. Otherwise it is for a gradient, which then only reads the cotangent.
void add_in_any_order(Module& module, bool atomically);

/// Why the points of the Index must take turns, or nothing. See also scatters.h.
std::string race_among_points(Module& module, bool reverse = false);

/// Marks the Sums that are `is_exclusive`.
void find_exclusive_sums(Module& module);

void run_points_in_turn(Module& module);

/// Makes serial each loop of a Team whose steps may update one element.
void order_racing_steps(Module& module, bool reverse);

/// Ahead of `settle_teams`: where a Team's lambda changes a captured local, or its steps may update
/// one element. Null if there is no such loop.
const Node* racing_team_loop(Module& module);

/// Drops each `begin_life`. If `safe`, gives zeros to each Out, Scratch, tile and local array that
/// may be read, or handed back if it `gives_results`, before it is written. An Out whose elements
/// have no owners is left to the launch, as `starts_at_zero`. Returns a note on each, for
/// `explain`.
std::vector<std::string> clear_unwritten(Module& module, bool safe, bool gives_results);

}  // namespace ferrule::compiler
