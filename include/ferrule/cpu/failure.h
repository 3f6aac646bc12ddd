// How host code leaves a failed invocation and tells the runtime why.
//
// A kernel leaves by a jump. Other host code owns resources, and leaves by an exception wherever
// one can pass. Where none can, as in a `noexcept` helper or after a signal, it too jumps.

#pragma once

#include <csetjmp>
#include <exception>

#include "ferrule/abi.h"
#include "ferrule/config.h"

namespace ferrule::detail::cpu {

class Failure : public std::exception {
 public:
  const char* what() const noexcept override { return text; }

  /// Appends as `printf` would, and drops what does not fit.
  template <class... Values>
  Failure& add(const char* format, Values... values) {
    const auto length = __builtin_strlen(text);
    if constexpr (sizeof...(Values) == 0) {
      __builtin_snprintf(text + length, sizeof text - length, "%s", format);
    } else {
      __builtin_snprintf(text + length, sizeof text - length, format, values...);
    }
    return *this;
  }

  /// Appends `at file:line`. A compiler may name the build's copy of the file.
  Failure& add_line(const char* file, int line) {
    constexpr char kMirror[] = "ferrule-src";
    const char* const mirror = __builtin_strstr(file, kMirror);
    const bool is_copy = mirror && file[0] != '/';
    return add("at %s:%d", is_copy ? mirror + sizeof kMirror - 1 : file, line);
  }

  char text[1024] = "";
};

// Declared by hand, as the C library's headers would take names that an op may have, such as
// `time`.
int sleep_for(unsigned microseconds) asm("usleep");

/// Shared by an `Exit` and the threads that were started under it, which may be using its stack and
/// its arrays. The last of them deletes it.
class Family {
 public:
  static Family* join(Family*& family) {
    if (!family) family = new Family;
    __atomic_add_fetch(&family->members_, 1, __ATOMIC_RELAXED);
    return family;
  }

  /// Waits for the threads to end, and returns whether they did.
  bool await() const {
    constexpr int kPatienceInMilliseconds = 60'000;
    for (int waited = 0; waited < kPatienceInMilliseconds; ++waited) {
      if (__atomic_load_n(&members_, __ATOMIC_ACQUIRE) == 1) return true;
      sleep_for(1000);
    }
    return false;
  }

  void release() {
    if (__atomic_sub_fetch(&members_, 1, __ATOMIC_ACQ_REL) == 0) delete this;
  }

 private:
  int members_ = 1;
};

class Exit;

struct ThisThread {
  Exit* exit;
  FerruleRescue* rescue;
  char reason[sizeof Failure::text];  // For the last jump.
};

inline thread_local ThisThread this_thread{};

[[noreturn]] inline void leave(const char* why);

/// The way out of the op's code that this thread is running.
class Exit {
 public:
  /// `call` is null on a thread that the op's code started, which may outlive the call.
  Exit(const FerruleCall* call, const FerruleServices* services, bool unwinds)
      : call(call), services(services), unwinds(unwinds) {
    thread_.exit = this;
    if (kIsSafe && services && !thread_.rescue) thread_.rescue = services->rescue_of_this_thread();
    if (!thread_.rescue) return;
    outer_leave_ = thread_.rescue->leave;
    thread_.rescue->leave = leave;
  }

  Exit(const Exit&) = delete;

  ~Exit() {
    if (started) started->release();
    if (thread_.rescue) thread_.rescue->leave = outer_leave_;
    thread_.exit = outer_;
  }

  /// Runs `body`. A jump out of it goes on from here as an exception.
  template <class Body>
  void run(const Body& body) {
    if (setjmp(target) != 0) throw Failure().add("%s", this_thread.reason);
    run_apart(body);
  }

  const FerruleCall* const call;
  const FerruleServices* const services;
  const bool unwinds;
  Family* started = nullptr;
  std::jmp_buf target;

 private:
  // A function that calls `setjmp` is hardly optimised.
  template <class Body>
  [[gnu::noinline]] static void run_apart(const Body& body) {
    body();
  }

  ThisThread& thread_ = this_thread;
  Exit* const outer_ = thread_.exit;
  void (*outer_leave_)(const char*) = nullptr;
};

#if defined(_OPENMP)
int is_in_openmp_region() noexcept asm("omp_in_parallel");
#else
inline bool is_in_openmp_region() { return false; }
#endif

/// Ends the process as an uncaught exception does, which prints `why`.
[[noreturn]] inline void give_up(const char* why) {
  // With no exit here, the op of another library may have called this one, and can be rescued.
  if (this_thread.exit && this_thread.rescue) this_thread.rescue->leave = nullptr;
  try {
    throw Failure().add("%s", why);
  } catch (...) {
    std::terminate();
  }
}

/// Jumps out of the op's code, unless other threads would be left at work on what it owned.
[[noreturn]] inline void leave(const char* why) {
  Exit* const exit = this_thread.exit;
  if (!exit || is_in_openmp_region() || (exit->started && !exit->started->await())) give_up(why);
  __builtin_snprintf(this_thread.reason, sizeof this_thread.reason, "%s", why);
  std::longjmp(exit->target, 1);
}

[[noreturn]] inline void fail(const Failure& failure) {
  const Exit* const exit = this_thread.exit;
  if (exit && !exit->unwinds && !is_in_openmp_region()) leave(failure.text);
  throw failure;
}

/// Failures on threads that the op's code started. Nothing tells for which call such a thread was
/// working, so they fail each call of the library that is running.
class StrayFailures {
 public:
  static unsigned count() { return __atomic_load_n(&count_, __ATOMIC_ACQUIRE); }

  static void record(const char* why) {
    const Lock lock;
    __builtin_snprintf(last_, sizeof last_, "%s", why);
    __atomic_store_n(&count_, count_ + 1, __ATOMIC_RELEASE);
  }

  static void report(const FerruleCall& call) {
    const Lock lock;
    call.fail(&call, last_);
  }

 private:
  struct Lock {
    Lock() {
      while (__atomic_test_and_set(&is_locked_, __ATOMIC_ACQUIRE)) {
      }
    }
    ~Lock() { __atomic_clear(&is_locked_, __ATOMIC_RELEASE); }
  };

  static inline bool is_locked_ = false;
  static inline unsigned count_ = 0;
  static inline char last_[sizeof Failure::text];
};

/// Fails the call, whatever the code goes on to do.
inline void record(const char* why) {
  const FerruleCall* const call = this_thread.exit ? this_thread.exit->call : nullptr;
  call ? call->fail(call, why) : StrayFailures::record(why);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_requirement(const char* message,
                                                                    const char* file, int line) {
  fail(Failure().add("%s (a require failed ", message).add_line(file, line).add(")"));
}

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail_access(const char* format, Values... values) {
  leave(Failure().add(format, values...).text);
}

/// Runs host code, and reports what ends it early as the call's failure.
template <class Body>
void report_exceptions(const FerruleCall& call, const Body& body, bool unwinds = true) noexcept {
  const unsigned strays = StrayFailures::count();
  try {
    Exit(&call, call.services, unwinds).run(body);
  } catch (const std::exception& error) {
    call.fail(&call, error.what());
  } catch (...) {
    call.fail(&call, "the code threw an exception that is not a std::exception");
  }
  if (StrayFailures::count() != strays) StrayFailures::report(call);
}

}  // namespace ferrule::detail::cpu
