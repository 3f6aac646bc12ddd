// Handlers of faults that share their signals with those of Python, XLA and the user.

#pragma once

#include <csignal>
#include <initializer_list>

namespace ferrule::xla {

class SignalChain {
 public:
  void install(void (*handler)(int, siginfo_t*, void*)) {
    struct sigaction action {};
    action.sa_sigaction = handler;
    // No signal is blocked meanwhile, so a jump out of the handler has no mask to restore.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (const int signal : {SIGSEGV, SIGFPE, SIGILL}) {
      sigaction(signal, &action, &earlier_[signal]);
    }
  }

  /// Does what would have been done without the handler.
  void pass_on(int signal, siginfo_t* info, void* context) const {
    const struct sigaction& earlier = earlier_[signal];
    const bool is_function = earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
    if (!is_function || (earlier.sa_flags & SA_RESETHAND)) std::signal(signal, SIG_DFL);
    if (!is_function) {
      if (info->si_code <= 0) std::raise(signal);  // A true fault comes again by itself.
    } else if (earlier.sa_flags & SA_SIGINFO) {
      earlier.sa_sigaction(signal, info, context);
    } else {
      earlier.sa_handler(signal);
    }
  }

 private:
  struct sigaction earlier_[NSIG];
};

}  // namespace ferrule::xla
