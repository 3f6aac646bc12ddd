// From the IR of one invocation to a library for the CPU.

#ifndef FERRULE_SRC_COMPILER_CPU_CPU_H_
#define FERRULE_SRC_COMPILER_CPU_CPU_H_

#include <set>

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Lanes across invocations have 32-bit offsets, and serve only arrays shorter than this.
inline constexpr int64_t kLongestForLanes = int64_t{1} << 29;

/// Puts the kernel in its loops over a run of invocations. Each access to an array that members do
/// not share gains, as its last operand, the offset of the member's part.
void add_launch(Module& module);

/// Leaves a schedule other than `serial` to just those loops whose steps are shown to be
/// independent. Returns, for each other loop that had one, why it lost it.
std::map<Schedule, std::string> find_parallel_loops(Module& module);

/// Whether a dim has a part in it.
bool follows_a_dim(Value value, int depth = 0);

/// Gives the gangs that touch no border of the Index their own code. It needs lanes across
/// invocations.
void split_interior(Module& module);

/// Shortens the steps of loops that exit on data. It comes last, as it counts on the printed code
/// giving zero for a value from a branch that was skipped.
void tighten_exits(Module& module);

/// How one version of a kernel uses the vector registers.
struct Plan {
  int lanes = 0;
  std::set<const Node*> loops;           // Those whose steps run side by side.
  std::set<const Buffer*, ById> staged;  // Arrays whose rows are copied side by side.
  const Node* invocations = nullptr;     // If that loop is one of them.
  double cost = 0;                       // Roughly, the cycles of an invocation.
};

/// The cheapest plan that runs invocations side by side, or the cheapest that does not.
Plan plan_lanes(const Module& module, int register_bytes, bool large, bool across_invocations);

struct Version {
  std::deque<Function> functions;
  Plan plan;
};

/// The text of the library. `ganged` may be null. With `unrolled`, whole gangs get their own code.
std::string emit_cpu(Module& module, const Version& in_turn, const Version* ganged, bool unrolled,
                     const std::vector<Type>& statics);

}  // namespace ferrule::compiler

#endif  // FERRULE_SRC_COMPILER_CPU_CPU_H_
