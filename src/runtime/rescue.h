// Turns a fault that would end the process into the failure of the call that made it.

#pragma once

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "ferrule/abi.h"
#include "ferrule/cpu/addresses.h"
#include "xla/signals.h"

namespace ferrule::runtime {

using detail::cpu::AddressRange, detail::cpu::this_threads_stack, std::uintptr_t;

inline constexpr std::size_t kSignalStackBytes = 256 << 10;
// How far a faulting access may lie from the end of a stack, or from a null pointer.
inline constexpr uintptr_t kReach = 256 << 10;

// A handler finds its thread by a key, as the first use of a `thread_local` may allocate.
inline pthread_key_t thread_key;

struct Thread {
  Thread() {
    pthread_setspecific(thread_key, this);
    stack_t present{};
    if (sigaltstack(nullptr, &present) != 0 || !(present.ss_flags & SS_DISABLE)) return;
    signal_stack.ss_sp = std::malloc(kSignalStackBytes);
    signal_stack.ss_size = kSignalStackBytes;
    if (signal_stack.ss_sp) sigaltstack(&signal_stack, nullptr);
  }

  Thread(const Thread&) = delete;

  ~Thread() {
    pthread_setspecific(thread_key, nullptr);
    stack_t present{};
    if (sigaltstack(nullptr, &present) == 0 && present.ss_sp == signal_stack.ss_sp) {
      present.ss_flags = SS_DISABLE;
      sigaltstack(&present, nullptr);
    }
    std::free(signal_stack.ss_sp);
  }

  /// This thread, if it is running an op's code.
  static Thread* in_an_op() {
    auto* const thread = static_cast<Thread*>(pthread_getspecific(thread_key));
    return thread && thread->rescue.leave ? thread : nullptr;
  }

  bool is_at_end_of_stack(uintptr_t address) const {
    const auto end = reinterpret_cast<uintptr_t>(stack.start);
    return address + kReach - end < 2 * kReach;
  }

  FerruleRescue rescue{};
  const AddressRange stack = this_threads_stack();
  stack_t signal_stack{};
};

inline std::terminate_handler earlier_terminate = nullptr;

[[noreturn]] inline void on_terminate() {
  const Thread* const thread = Thread::in_an_op();
  // On another stack, such as the simulator's, there is no telling what a jump would skip.
  if (thread && thread->stack.holds(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)))) {
    char why[1024] = "the code called std::terminate";
    if (std::current_exception()) {
      try {
        throw;
      } catch (const std::exception& error) {
        std::snprintf(why, sizeof why, "%s", error.what());
      } catch (...) {
        std::snprintf(why, sizeof why, "the code threw an exception that is not a std::exception");
      }
      abi::__cxa_end_catch();  // The language counts `std::terminate` as having caught it.
    }
    thread->rescue.leave(why);
  }
  if (earlier_terminate) earlier_terminate();
  std::abort();
}

#if defined(__x86_64__)

inline xla::SignalChain chain;

/// Whether the instruction at `code` may hold a lock that the next allocation would wait for.
inline bool is_in_c_library(const void* code) {
  Dl_info here{}, library{};
  return dladdr(code, &here) && dladdr(dlsym(RTLD_DEFAULT, "malloc"), &library) &&
         here.dli_fbase == library.dli_fbase;
}

/// What the op did wrong, or null if it is nothing that the process can outlive.
inline const char* diagnose(const Thread& thread, const siginfo_t& info,
                            const mcontext_t& machine) {
  const auto top = static_cast<uintptr_t>(machine.gregs[REG_RSP]);
  const auto* const code = reinterpret_cast<const unsigned char*>(machine.gregs[REG_RIP]);
  if (info.si_code <= 0) return nullptr;  // Someone sent the signal.
  if (info.si_signo == SIGSEGV) {
    const auto address = reinterpret_cast<uintptr_t>(info.si_addr);
    if (is_in_c_library(code)) return nullptr;
    if (info.si_code == SEGV_MAPERR && address < kReach && thread.stack.holds(top))
      return "a null pointer is used";
    if (!thread.is_at_end_of_stack(top) || !thread.is_at_end_of_stack(address)) return nullptr;
    return "the code ran out of stack; a local array is too large, or a recursion too deep: use "
           "a Scratch or the heap";
  }
  if (!thread.stack.holds(top)) return nullptr;
  if (info.si_signo == SIGFPE && info.si_code == FPE_INTDIV) {
    return "an integer division overflows, or divides by zero";
  }
  const unsigned char* const op = code + (code[0] == 0x67);  // `ud2`, or `ud1` after its prefix.
  const bool is_trap = info.si_signo == SIGILL && op[0] == 0x0f && (op[1] == 0x0b || op[1] == 0xb9);
  return is_trap ? "a pointer is out of range of its array, or the code called __builtin_trap"
                 : nullptr;
}

inline void on_signal(int signal, siginfo_t* info, void* context) {
  const mcontext_t& machine = static_cast<const ucontext_t*>(context)->uc_mcontext;
  const Thread* const thread = Thread::in_an_op();
  if (const char* why = thread ? diagnose(*thread, *info, machine) : nullptr) {
    // A handler starts in the default mode, and XLA's threads flush subnormal numbers.
    __builtin_ia32_ldmxcsr(machine.fpregs->mxcsr);
    thread->rescue.leave(why);
  }
  chain.pass_on(signal, info, context);
}

#endif

/// As `FerruleServices::rescue_of_this_thread`.
///
/// The first call installs handlers for the process. They pass on each fault that is not one of
/// an op's to the handler that they replaced.
inline FerruleRescue* rescue_of_this_thread() noexcept {
  [[maybe_unused]] static const bool installed = [] {
    pthread_key_create(&thread_key, nullptr);
    earlier_terminate = std::set_terminate(on_terminate);
#if defined(__x86_64__)
    chain.install(on_signal);
#endif
    return true;
  }();
  thread_local Thread thread;
  return &thread.rescue;
}

}  // namespace ferrule::runtime
