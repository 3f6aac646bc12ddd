// A scatter is a store that may meet another worker's, as `y(order(i)) = x(i)` does. It runs in
// parallel, the code finds out whether two workers did meet, and only then do they take turns.
//
// That takes no memory, and no time for the elements that are left alone, as the array itself is
// the witness. Where the stores are cheap, they are made and then compared with what stayed. Where
// only their indices are, each point first stamps its elements with its number, and looks again.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// For each buffer that is only stored to, a store that may meet another worker's.
using Scattered = std::map<const Buffer*, const Node*, ById>;

/// Among the steps of a Team's loop or, without one, among the points of the Index.
Scattered scattered_by(Module& module, const Node* loop = nullptr);

/// What shows whether two points met. There is none if their indices cannot be computed twice.
enum class Witness : std::uint8_t { none, values, stamps };

Witness choose_witness(Module& module, const Scattered& targets);

/// Each is a kernel of its own. With values, a call runs `whole`, `check` and, if that fails,
/// `in_turn`. With stamps it runs `stamp`, `check`, and then `whole` or `in_turn`.
enum class Stage : std::uint8_t { whole, stamp, check, in_turn };

/// The text of the `fail` by which a `check` says that two points met.
inline constexpr std::string_view kMet = "two points store to one element";

void make_stage(Module& module, const Scattered& targets, Witness witness, Stage stage);

/// Follows each loop of a Team that scatters with its own check, and its stores in turn.
/// Adds what they scatter to `checked`.
void check_scattering_steps(Module& module, Scattered& checked);

}  // namespace ferrule::compiler
