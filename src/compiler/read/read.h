// From LLVM's text to the IR. All memory is still reached by address.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// The name of the buffer through which functions pass their arguments and results.
inline constexpr std::string_view kMailbox = "the mailbox";

/// That buffer, which then has at least `bytes`.
Buffer& mailbox_of(Module& module, int64_t bytes = 8);

inline bool describes_class(const Buffer* global) {
  return global->name.starts_with("_ZT") || global->name.starts_with("`vtable for");
}

/// `arrays` are what the kernel's params point to. It refuses what the module's route does not
/// take.
void read(Module& module, std::string_view text, const std::vector<Buffer*>& arrays);

/// Whether a derivative's code for the kernel differs from its value's: it has a helper's rules, or
/// leaves out what prints. A product might then be fused in one of them alone.
bool varies_by_build(std::string_view text);

}  // namespace ferrule::compiler
