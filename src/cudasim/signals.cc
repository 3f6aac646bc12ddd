// Turns what would end the process into a fault of the running kernel.

#include <pthread.h>

#include <atomic>

#include "cudasim/fiber.h"
#include "cudasim/grid.h"
#include "xla/signals.h"

namespace ferrule::cudasim {
namespace {

// Not a `thread_local`, whose first use may allocate.
std::atomic<pthread_t> kernel_thread{};
xla::SignalChain chain;
alignas(64) char signal_stack[256 << 10];

/// What the kernel did, or null if the signal is not of its making.
const char* diagnose(const siginfo_t& info) {
  if (info.si_code <= 0 || !pthread_equal(kernel_thread, pthread_self())) return nullptr;
  if (info.si_signo == SIGFPE) return " makes an integer division that overflows, or is by zero";
  if (info.si_signo != SIGSEGV) return " traps";
  return fiber::owns(info.si_addr) ? " runs out of stack: a local array is too large, or a "
                                     "recursion too deep"
                                   : nullptr;
}

void on_signal(int signal, siginfo_t* info, void* context) {
  const char* const what = diagnose(*info);
  if (!what) return chain.pass_on(signal, info, context);
  fault(cudaErrorLaunchFailure, {"crash", describe_running() + what, {{}, running.site}});
}

}  // namespace

void run_grid_catching_signals(const Kernel& kernel, const Configuration& configuration) {
  [[maybe_unused]] static const bool installed = (chain.install(on_signal), true);
  stack_t own{.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, earlier{};
  sigaltstack(&own, &earlier);
  kernel_thread = pthread_self();
  run_grid(kernel, configuration);
  kernel_thread = pthread_t{};
  sigaltstack(&earlier, nullptr);
}

}  // namespace ferrule::cudasim
