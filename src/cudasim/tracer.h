// Shows the device's work to code outside the simulator, which may count it.

#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::cudasim {

class Tracer {
 public:
  enum class Use : std::uint8_t { kLoad, kStore, kAtomic };

  virtual void begin_kernel(const char* name) = 0;
  virtual void begin_block(int threads) = 0;
  /// By the instruction at `code`, to memory that is neither shared nor the thread's own.
  virtual void access(int thread, const void* code, const void* address, std::size_t bytes,
                      Use use) = 0;
  /// All lanes that are left in a warp have met, at a barrier or a warp operation.
  virtual void converge(int warp) = 0;
  /// One side of a copy or fill, in the device's memory.
  virtual void transfer(std::size_t bytes) = 0;

 protected:
  ~Tracer() = default;
};

/// Null for none; set it between calls. It sees only instrumented code. A kernel's accesses go to
/// it unchecked.
__attribute__((visibility("default"))) extern Tracer* tracer;

}  // namespace ferrule::cudasim
