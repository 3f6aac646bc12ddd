// What simulated code asks of the simulator's runtime library, beyond CUDA's own API.

#pragma once

#include <cstddef>
#include <cstdint>

#include "ferrule/cudasim/runtime.h"

#pragma GCC visibility push(default)
namespace ferrule::cudasim {

struct Site {
  const char* file;
  int line;
};

/// The running thread's built-in variables. One kernel runs at a time.
struct Position {
  uint3 thread, block;
  dim3 block_size, grid_size;
};

#ifdef FERRULE_CUDASIM_OBSERVED
// A thread never sees it change, and reads of a constant are not instrumented.
extern const Position position;
#else
extern Position position;
#endif

/// What stood between `<<<` and `>>>`. The next kernel that is called while it lives takes it.
struct Configuration {
  Configuration(Site site, dim3 grid, dim3 block, std::size_t shared_bytes = 0,
                cudaStream_t stream = nullptr);
  Configuration(const Configuration&) = delete;
  ~Configuration();

  Site site;
  dim3 grid, block;
  std::size_t shared_bytes;
  cudaStream_t stream;
  Configuration* outer;
  cudaError_t status = cudaSuccess;
};

struct Kernel {
  const char* name;
  /// Runs one thread.
  void (*body)(const void* parameters);
  const void* parameters;
  std::size_t parameter_bytes;
  /// From `__launch_bounds__`.
  unsigned max_threads;
  bool instrumented;
};

/// Must be called by the `__global__` function itself, whose address identifies the kernel.
void launch(const Kernel& kernel);

using Unpacker = void (*)(const void* kernel, void** arguments);
/// Tells `cudaLaunchKernel` how to call a kernel whose type was cast away.
void declare_kernel(const void* kernel, Unpacker unpacker);

/// A `__device__`, `__constant__` or `__managed__` variable.
bool declare_variable(const void* address, std::size_t bytes, const char* name, bool managed);

struct Region;
Region* declare_shared(std::size_t bytes, const char* name);
Region* dynamic_shared();
void* shared_data(Region* variable);
/// Control has reached the declaration: the block's first thread to do so finds it uninitialised.
bool use_shared(Region* variable);

/// Whether the caller runs inside a kernel.
bool on_device();

/// Returns how many threads voted. `id` tells apart barriers on one line.
int barrier(Site site, int id, bool vote);

enum class WarpOp { kSync, kShuffle, kBallot, kMatch, kAdd, kMin, kMax, kAnd, kOr, kXor, kActive };
/// Waits for the lanes of `mask`.
std::uint64_t warp_op(Site site, WarpOp op, unsigned mask, std::uint64_t value, int source = 0);
int lane();

/// The thread is leaving a function by `return;`, so barriers need not wait for it if it exits.
void note_return();
/// The thread may be spinning: lets the others run now and then.
void poll();
void fence();

enum class Atomic { kUpdate, kCompare, kExchange };
void note_atomic(const void* address, std::size_t bytes, Atomic kind);

[[noreturn]] void trap(Site site);
/// PTX's `exit`: the running thread ends here, and nothing waits for it any more.
[[noreturn]] void exit_thread();

/// Has the open call's errors and findings carry this name, in place of its target's.
void name_call(const char* name);

/// How to destroy the state that a handler is about to hand to XLA.
void note_deleter(void (*deleter)(void*));

}  // namespace ferrule::cudasim
#pragma GCC visibility pop
