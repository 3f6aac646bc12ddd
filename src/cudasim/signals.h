// Turns what would end the process into a fault of the running kernel.

#pragma once

#include <csignal>

namespace ferrule::cudasim {

/// While one lives, this thread's integer divisions, traps and overflows of a fiber's stack are
/// faults. Any other signal goes where it went before. There is one at a time.
class CaughtSignals {
 public:
  CaughtSignals();
  CaughtSignals(const CaughtSignals&) = delete;
  CaughtSignals& operator=(const CaughtSignals&) = delete;
  ~CaughtSignals();

 private:
  stack_t earlier_stack_{};
};

}  // namespace ferrule::cudasim
