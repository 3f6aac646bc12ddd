// Launches a reversed kernel. One call of it may run a row of invocations: points along the last
// axis of its Index, or else members of the batch.

#ifndef FERRULE_AUTODIFF_REVERSAL_LAUNCH_H_
#define FERRULE_AUTODIFF_REVERSAL_LAUNCH_H_

#include <cstdint>

#include "ferrule/autodiff/reversal/arrays.h"
#include "ferrule/autodiff/reversal/loops.h"
#include "ferrule/cpu/launch.h"

namespace ferrule::detail::ad::reversal {

/// The kernel's last argument is then the number of invocations.
template <class Op>
struct ByRows : Op {
  static constexpr bool kRunsRows = true;
};

template <class Op>
void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
  cpu::Launch<Op>::run(call, begin, end);  // It returns after a failure too.
  free_blocks();
}

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_LAUNCH_H_
