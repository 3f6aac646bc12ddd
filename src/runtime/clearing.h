// Gives zeros to each `Out` on the CPU, unless the code sees to that itself.

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/plan.h"
#include "runtime/program.h"

namespace ferrule::runtime {

class Clearing {
 public:
  Clearing(const Program& program, const Plan& plan, const XLA_FFI_CallFrame& frame);

  /// `buffers` has one for each array parameter.
  void run(const XLA_FFI_CallFrame& frame, void* const* buffers) const {
    if (threads_ > 1) return run_shared(frame, buffers);
    for (const Result& result : results_) std::memset(buffers[result.array], 0, result.bytes);
  }

 private:
  struct Result {
    std::size_t array;
    std::int64_t bytes;
  };

  void run_shared(const XLA_FFI_CallFrame& frame, void* const* buffers) const;

  std::vector<Result> results_;
  std::int64_t threads_ = 1;
};

}  // namespace ferrule::runtime
