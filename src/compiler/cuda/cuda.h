// From the IR of one invocation to a device function, which ferrule/cuda/launch.h runs.

#ifndef FERRULE_SRC_COMPILER_CUDA_CUDA_H_
#define FERRULE_SRC_COMPILER_CUDA_CUDA_H_

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// With a block for each invocation, finds the locals that its threads must share and the additions
/// that must be atomic. With a thread, makes every loop serial.
void map_to_threads(Module& module, bool has_block);

struct DeviceCode {
  std::string text;
  bool takes_tape = false;
};

/// `params` names the function's parameters: `p0` for an array, `t0` for a static value, `e0` for
/// an extent, `at` and `team`. `tape` is the slot of the Scratch that holds a tape and long locals,
/// or negative.
DeviceCode emit_cuda(const Module& module, const std::vector<std::string>& params, bool has_block,
                     int tape);

}  // namespace ferrule::compiler

#endif  // FERRULE_SRC_COMPILER_CUDA_CUDA_H_
