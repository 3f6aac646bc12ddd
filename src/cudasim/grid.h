// Runs a kernel's threads.

#pragma once

#include <bit>

#include "cudasim/findings.h"

namespace ferrule::cudasim {

/// The running kernel, and its block as a flat index.
struct Running {
  const Kernel* kernel;
  Site site;
  std::uint32_t block;
  /// Counts the blocks of all launches.
  std::uint64_t block_serial;
};
inline Running running{};

/// How far the running block has come.
struct Progress {
  /// The running thread, as a flat index.
  int thread;
  /// A thread that ran to the kernel's end, or -1.
  int finished;
  /// Whether the running thread has passed a `return;` since it last waited.
  bool returned;
};
inline Progress progress{};

void for_lanes(unsigned mask, auto&& visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

/// Runs every block, unless a thread faults. Integer divisions, traps and overflows of a fiber's
/// stack are caught as faults. Any other signal goes where it went before.
void run_grid(const Kernel& kernel, const Configuration& configuration);
/// Comes before each block.
void hand_out_shared_memory();

/// Ends the running kernel with a sticky error. The threads' stacks are abandoned.
[[noreturn]] void fault(cudaError_t error, Finding finding);
/// The same, for the running thread's `deed`.
[[noreturn]] void crash(const std::string& deed, Place place,
                        cudaError_t error = cudaErrorLaunchFailure);

/// Comes before a volatile access. Taking turns here keeps a warp in step, as old code expects.
void step_in_turn(bool writes);

/// Such as "thread 3 of block (1, 2)", in the running kernel.
std::string describe_thread(int thread, std::uint32_t block);
/// Such as "thread 3 of block 1 of Kernel".
std::string describe_running();

}  // namespace ferrule::cudasim
