// Finds two workers that store to one element, by trying some of them on arrays of one length.
// It is the converse of `Workers::are_apart`: what it finds can happen, and it may miss some.

#pragma once

#include "compiler/passes/apart.h"

namespace ferrule::compiler {

/// Whether two of `workers` are seen to meet at `stores`. None is, at an index that data decides.
bool meet_in_an_example(Module& module, Workers& workers, const std::vector<const Site*>& stores);

}  // namespace ferrule::compiler
