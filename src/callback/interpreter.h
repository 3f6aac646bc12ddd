// Entering Python from XLA's threads, and keeping them out once Python shuts down.

#pragma once

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

namespace ferrule::callback {

namespace nb = nanobind;

/// Holds the GIL for its lifetime. Throws once Python is shutting down: a thread that asked for
/// the GIL then would be ended in the middle of XLA's code, which aborts the process.
class InPython {
 public:
  InPython() {
    ++inside_;
    if (closed_) {
      --inside_;
      throw std::runtime_error("ferrule: a callback cannot run, as Python is shutting down");
    }
    // One reference is never given back. Without it, each call from one of XLA's threads would
    // make and destroy a thread state, which costs more than the rest of the call.
    if (!PyGILState_GetThisThreadState()) {
      PyGILState_Ensure();
      PyEval_SaveThread();
    }
    state_ = PyGILState_Ensure();
  }

  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

  ~InPython() {
    PyGILState_Release(state_);
    --inside_;
  }

  /// Has Python's exit wait for the callbacks that are running, and refuse later ones.
  static void close_at_exit() {
    // `atexit` drops its arguments after the last hook has run and before threads are shut out.
    // So callbacks work in every hook, JAX's wait for pending effects among them.
    nb::capsule closer(&closed_, [](void*) noexcept {
      closed_ = true;
      nb::gil_scoped_release release;
      while (inside_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    nb::module_::import_("atexit").attr("register")(nb::builtins()["id"], closer);
    // A forked child has none of the threads that were counted.
    pthread_atfork(nullptr, nullptr, [] { inside_ = 0; });
  }

 private:
  static inline std::atomic<int> inside_ = 0;
  static inline std::atomic<bool> closed_ = false;
  PyGILState_STATE state_;
};

}  // namespace ferrule::callback
