// From LLVM's text to the IR. All memory is still reached by address.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// The name of the buffer through which functions pass their arguments and results.
inline constexpr std::string_view kMailbox = "the mailbox";

/// `arrays` are what the kernel's params point to. It refuses what the module's route does not
/// take.
void read(Module& module, std::string_view text, const std::vector<Buffer*>& arrays);

/// Whether a derivative's code for the kernel differs from its value's: it has a helper's rules, or
/// leaves out what prints. A product might then be fused in one of them alone.
bool varies_by_build(std::string_view text);

}  // namespace ferrule::compiler
