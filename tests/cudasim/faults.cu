// All that the simulator observes in its tests, as one build.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "../faults/handlers.cu"
#include "features.cu"
#include "kernel_faults.cu"
#include "stateful.cu"
#include "stream_faults.cu"
// NOLINTEND(bugprone-suspicious-include)
