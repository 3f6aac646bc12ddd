// The passes that every platform shares. pipeline.cc puts them in order.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Gives each access the object that it reaches, and an offset in bytes. What cannot be followed
/// stays in raw memory or, on the direct route, is refused.
void follow_pointers(Module& module);

/// Splits each object into one buffer for each type in it, and counts offsets in elements.
void type_memory(Module& module);

/// Finds counters, counts, folds, and the loops of a Team.
void analyse_loops(Module& module);

/// Whether a loop of a Team writes to a local array from outside its lambda.
bool changes_captured(const Node* loop);

/// Makes serial each loop of a Team that changes a captured local, and drops the markers.
void settle_teams(Module& module);

void remove_dead_code(Module& module);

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

}  // namespace ferrule::compiler
