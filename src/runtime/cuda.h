// Running a call on CUDA. The runtime links no CUDA library: all device work is the op library's.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/call.h"
#include "xla/frame.h"

namespace ferrule::runtime {

class CudaRunner {
 public:
  CudaRunner(const Program& program, const Plan& plan, const XLA_FFI_CallFrame&);

  /// For XLA's initialize stage, which precedes each run of a program and lies outside any graph.
  /// It lets a library load its code there, and throws if earlier work on the device has failed.
  static void prepare(const Program& program, const XLA_FFI_CallFrame& frame);

  void run(Call& call) const;

 private:
  std::vector<std::int64_t> extents_;
  std::vector<std::int64_t> sizes_;
  std::int64_t end_;
  const char* name_;
};

/// As `FerruleServices::collect_failure`.
void collect_failure(const FerruleCall* call) noexcept;

/// A failure on any device that nothing has reported yet, led by its op's name.
std::optional<std::string> take_cuda_failure();

}  // namespace ferrule::runtime
