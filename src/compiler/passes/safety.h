// The passes that give an ordinary mistake a defined result or an error.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Checks each index before its access, each signed division for overflow, and each loop's count.
void add_checks(Module& module);

/// Where workers race only in adding to an array, lets them add in any order. That is done
/// `atomically` on CUDA. Otherwise it is for a gradient, which then only reads the cotangent.
void add_in_any_order(Module& module, bool atomically);

/// Why the points of the Index must take turns, or nothing. With `scatters`, so must any
/// stores of a derivative that may meet, as each of them would be given the cotangent.
std::string race_among_points(Module& module, bool scatters = false);

/// Marks the Sums that are `is_exclusive`.
void find_exclusive_sums(Module& module);

/// With `watches`, the call fails if two points store to one element.
void run_points_in_turn(Module& module, bool watches);

/// Makes serial each loop of a Team whose steps may update one element.
void order_racing_steps(Module& module);

/// Ahead of `settle_teams`: where a Team's lambda changes a captured local, or its steps may update
/// one element. Null if there is no such loop.
const Node* racing_team_loop(Module& module);

/// Drops each `begin_life`. If `safe`, gives zeros to each Out, Scratch, tile and local array that
/// may be read, or handed back if it `gives_results`, before it is written. An Out whose elements
/// have no owners is left to the launch, as `starts_at_zero`. Returns a note on each, for
/// `explain`.
std::vector<std::string> clear_unwritten(Module& module, bool safe, bool gives_results);

}  // namespace ferrule::compiler
