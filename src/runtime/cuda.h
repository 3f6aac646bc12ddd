// Running a call on CUDA. The runtime links no CUDA library: all device work is the op library's.

#ifndef FERRULE_SRC_RUNTIME_CUDA_H_
#define FERRULE_SRC_RUNTIME_CUDA_H_

#include "runtime/call.h"
#include "xla/frame.h"

namespace ferrule::runtime {

class CudaRunner {
 public:
  CudaRunner(const Layout&, const Plan&, const XLA_FFI_CallFrame&) {}

  void run(Call& call) const {
    void* data[kMaxArrays];
    const void* initial[kMaxArrays];
    for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
      data[i] = call.buffer(i);
      initial[i] = call.operand(i);
    }
    call.stream = xla::stream(call.frame);
    call.device = xla::device_ordinal(call.frame);
    FerruleCall whole = call.describe(data);
    whole.initial = initial;
    call.entry.run(&whole, 0, call.plan.invocations);
  }
};

}  // namespace ferrule::runtime

#endif  // FERRULE_SRC_RUNTIME_CUDA_H_
