// Ties the kernel's arrays to those of the call.

#ifndef FERRULE_SRC_COMPILER_ARRAYS_H_
#define FERRULE_SRC_COMPILER_ARRAYS_H_

#include "compiler/pipeline.h"

namespace ferrule::compiler {

std::vector<Buffer*> declare_arrays(const Request& request, Module& module);

/// After forward mode: a Sum gives only its highest derivative.
void keep_highest_sums(Module& module, const Request& request);

/// Before reverse mode: cotangents belong to the highest derivatives of the results, and gradients
/// to the values of the arguments.
void attach_cotangents(Module& module, const Request& request);

/// After it: a gradient that one invocation owns is not cleared by the runtime.
void clear_owned_gradients(Module& module);

}  // namespace ferrule::compiler

#endif  // FERRULE_SRC_COMPILER_ARRAYS_H_
