// Says what a plan does, in terms of the user's code.

#pragma once

#include "compiler/cpu/cpu.h"

namespace ferrule::compiler {

/// Why a call of these sizes passes over the version that runs its invocations together, or "".
std::string why_unsuited(const Module& module, const Version& ganged, int64_t members,
                         const std::vector<int64_t>& lengths);

/// The first line is the verdict. `why_not` says why invocations run in turn, if they do.
std::vector<std::string> explain(const Module& module, const Version& version,
                                 const std::string& why_not);

}  // namespace ferrule::compiler
