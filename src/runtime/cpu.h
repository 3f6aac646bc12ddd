// Running a call on the CPU.

#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/call.h"
#include "runtime/pace.h"
#include "runtime/sums.h"
#include "runtime/walk.h"

namespace ferrule::runtime {

/// Once this is known, calls need not ask XLA for their device, which is a tenth of their cost.
inline std::atomic<bool> has_one_cpu_device = false;

/// Runs calls that have one plan. Several threads may use it at once.
class CpuRunner {
 public:
  CpuRunner(const Program& program, const Plan& plan, const XLA_FFI_CallFrame& frame);

  /// Reports failures to `call`, or throws.
  void run(Call& call);

 private:
  void run_once(Call& call);
  void clear(const Call& call) const;
  Memory start_in_place(const Call& call, void** buffers) const;
  void run_ranges(Call& call, void* const* buffers);
  void run_parts(Call& call, void* const* buffers, const Sums& sums);
  void finish(const Call& call, const Sums& sums) const;

  template <class Work>
  void run_paced(Call& call, std::int64_t pieces, Work work);

  std::int64_t threads_;
  Route route_;
  SumPlan sums_;
  std::vector<int> cleared_;  // Each `Out` that the code does not clear itself.
  std::int64_t clearing_threads_ = 1;
  std::atomic<std::int64_t> careful_calls_ = 0;
  std::vector<int> in_place_;  // The arrays that have both an operand and a result.
  std::int64_t unit_;          // Threads take whole multiples of this many invocations.
  bool is_one_run_;            // There is nothing to copy or add up, and nothing to share.
  Pace pace_;
};

}  // namespace ferrule::runtime
