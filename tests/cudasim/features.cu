// Every feature's handlers, as one build.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "cub_device.cu"
#include "cub_threads.cu"
#include "language.cu"
#include "numbers.cu"
#include "runtime.cu"
#include "threads.cu"
// NOLINTEND(bugprone-suspicious-include)
