// A scatter is a store that may meet another worker's, as `y(order(i)) = x(i)` does. It runs in
// parallel, the code finds out whether two workers did meet, and only then do they take turns.
//
// The stores are computed again and compared with what stayed. That takes no memory, and no time
// for the elements that are left alone.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// For each buffer that is only stored to, a store that may meet another worker's.
using Scattered = std::map<const Buffer*, const Node*, ById>;

/// Among the steps of a Team's loop or, without one, among the points of the Index.
Scattered scattered_by(Module& module, const Node* loop = nullptr);

/// Whether a second run of the kernel would make the same stores.
bool can_repeat(Module& module, const Scattered& targets);

/// Each is a kernel of its own. A call runs `whole`, `check` and, if that fails, `turns`.
enum class Stage : std::uint8_t { whole, check, turns };

/// The text of the `fail` by which a `check` says that two points met.
inline constexpr std::string_view kMet = "two points store to one element";

void make_stage(Module& module, const Scattered& targets, Stage stage);

/// Follows each loop of a Team that scatters with its own check, and its stores in turn.
void check_scattering_steps(Module& module);

}  // namespace ferrule::compiler
