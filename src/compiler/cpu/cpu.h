// From the IR of one invocation to a library for the CPU.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Lanes across invocations have 32-bit offsets, and serve only arrays shorter than this.
inline constexpr int64_t kLongestForLanes = int64_t{1} << 29;

/// Has one invocation run all points along the last axes of the Index, if no gang fits in those.
void fold_short_axes(Module& module);

/// Puts the kernel in its loops over a run of invocations. Each access to an array that members do
/// not share gains, as its last operand, the offset of the member's part, or of the point's row. In
/// a `large` call, one invocation may run a few points, so that they can be jammed.
void add_launch(Module& module, bool large);

/// Leaves a schedule other than `serial` to just those loops whose steps are shown to be
/// independent. Returns why the invocations are not, or nothing.
std::string find_parallel_loops(Module& module);

/// Whether a dim has a part in it.
inline bool follows_a_dim(Value value) {
  return has_op(sources_of(value, 6, &Node::is_access), Op::extent);
}

/// Gives the gangs that touch no border of the Index their own code. It needs lanes across
/// invocations.
void split_interior(Module& module);

/// Splits each choice by "the loop ran, and was left this way". The builder then makes the second
/// half within the loop, which need not carry a mask for it.
void tighten_exits(Module& module);

/// How one version of a kernel uses the vector registers.
struct Plan {
  int lanes = 0;
  std::set<const Node*> loops;           // Those whose steps run side by side.
  std::set<const Buffer*, ById> staged;  // Arrays whose rows are copied side by side.
  const Node* invocations = nullptr;     // If that loop is one of them.
  bool is_long = false;                  // Its build must be kept short, at some cost in speed.
  double cost = 0;                       // Roughly, the cycles of an invocation.
  double gang_cost = 0;                  // And of a gang of them.

  /// Such invocations are not worth a thread in small numbers.
  bool is_brief() const { return cost < 16; }
};

/// The cheapest plan that runs invocations side by side, or the cheapest that does not. It has
/// `lanes`, unless that is zero.
Plan plan_lanes(const Module& module, int register_bytes, bool large, bool across_invocations,
                int lanes = 0);

/// How many steps of a loop are jammed together.
inline constexpr int kJammed = 4;
inline constexpr int kLargestJammed = 250;  // In nodes.

/// The loops whose steps are independent, and each go over the same vectors in an inner loop.
std::set<const Node*> loops_to_jam(const Plan& plan);
void jam(Module& module, const std::set<const Node*>& loops, bool fuses);

/// Of the calls for which a gang pays.
struct Limits {
  int narrowest = 4;               // The fewest invocations side by side.
  int64_t most_copied = 16 << 20;  // The bytes of the arrays of which each lane has its own.
};
Limits limits_of(const Module& module, const Plan& ganged, const Plan& in_turn);

struct Version {
  std::deque<Function> functions;
  Plan plan;
};

/// Why a call of these sizes passes over the version that runs its invocations together, or "".
std::string why_unsuited(const Module& module, const Plan& ganged, const Limits& limits,
                         int64_t members, const std::vector<int64_t>& lengths);

/// The first line is the verdict. `why_not` says why invocations run in turn, if they do.
std::vector<std::string> explain(const Module& module, const Version& version,
                                 const std::string& why_not);

/// Whether a derivative does so much for each element of its results that it pays to leave out the
/// guards of its products, look for NaN in the results, and only then run it with them.
bool pays_to_hurry(const Module& module);

/// The text of the library. `ganged` may be null. With `unrolled`, whole gangs get their own code.
/// A `stage` of a kernel that scatters is in a namespace of that name.
std::string emit_cpu(Module& module, const Version& in_turn, const Version* ganged,
                     const Limits& limits, bool unrolled, const std::vector<Type>& statics,
                     std::string_view stage);

}  // namespace ferrule::compiler
