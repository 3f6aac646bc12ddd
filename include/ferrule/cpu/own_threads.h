// Gives each thread that the op's code starts a way out, so that a failure there fails the call.
//
// The linker leads `std::thread` and `pthread_create` here: see python/ferrule/_native/guards.py.

#pragma once

#include <typeinfo>

#include "ferrule/abi.h"
#include "ferrule/cpu/failure.h"

namespace ferrule::detail::cpu {

int print_to(int descriptor, const char* format, ...) asm("dprintf");

/// Made by the thread that starts another, and destroyed as that one ends.
class OwnThread {
 public:
  explicit OwnThread(Exit& starter)
      : services_(starter.services), family_(Family::join(starter.started)) {}
  OwnThread(const OwnThread&) = delete;
  OwnThread& operator=(const OwnThread&) = delete;
  ~OwnThread() { family_->release(); }

  template <class Body>
  void run(const Body& body) const {
    try {
      Exit(nullptr, services_, true).run(body);
    } catch (const std::exception& error) {
      // The op may now wait for ever for this thread's work, and then never says why.
      print_to(2, "ferrule: a thread that an op started has failed: %s\n", error.what());
      StrayFailures::record(error.what());
    }
  }

 private:
  const FerruleServices* services_;
  Family* family_;
};

using ThreadFunction = void* (*)(void*);

int create_thread(void* thread, const void* attributes, ThreadFunction function,
                  void* argument) asm("__real_pthread_create");
[[gnu::used]] inline int create_own_thread(void* thread, const void* attributes,
                                           ThreadFunction function,
                                           void* argument) asm("__wrap_pthread_create");

inline int create_own_thread(void* thread, const void* attributes, ThreadFunction function,
                             void* argument) {
  if (!this_thread.exit) return create_thread(thread, attributes, function, argument);
  struct Start {
    OwnThread own;
    ThreadFunction function;
    void* argument;

    static void* run(void* self) {
      struct Owner {
        Start* start;
        ~Owner() { delete start; }
      } const owner{static_cast<Start*>(self)};
      void* result = nullptr;
      owner.start->own.run([&] { result = owner.start->function(owner.start->argument); });
      return result;
    }
  };
  auto* const start = new Start{OwnThread(*this_thread.exit), function, argument};
  const int error = create_thread(thread, attributes, Start::run, start);
  if (error) delete start;
  return error;
}

#if defined(__GLIBCXX__)

#define FERRULE_START_THREAD \
  "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE"

/// Has the layout of `std::thread::_State`, which is part of libstdc++'s ABI.
struct ThreadState {
  virtual ~ThreadState() = default;
  virtual void run() = 0;
};

// To a sanitizer, libstdc++'s objects are of another type.
#define FERRULE_ANY_STATE __attribute__((no_sanitize("vptr"), noinline)) inline

FERRULE_ANY_STATE void run_state(ThreadState& state) { state.run(); }
FERRULE_ANY_STATE void delete_state(ThreadState* state) { delete state; }

FERRULE_ANY_STATE bool is_async([[maybe_unused]] ThreadState& state) {
#if defined(__cpp_rtti)
  return __builtin_strstr(typeid(state).name(), "_Async_state") != nullptr;
#else
  return false;
#endif
}

/// `state` is a `std::unique_ptr`, which is passed by its address.
void start_thread(void* thread, ThreadState** state,
                  void (*depend)()) asm("__real_" FERRULE_START_THREAD);
[[gnu::used]] inline void start_own_thread(void* thread, ThreadState** state,
                                           void (*depend)()) asm("__wrap_" FERRULE_START_THREAD);

inline void start_own_thread(void* thread, ThreadState** state, void (*depend)()) {
  struct Start final : ThreadState {
    Start(Exit& starter, ThreadState* inner) : own(starter), inner(inner) {}
    ~Start() override { delete_state(inner); }

    void run() override {
      // That one hands exceptions to its future, which after a jump would never be ready.
      if (is_async(*inner)) return run_state(*inner);
      own.run([&] { run_state(*inner); });
    }

    OwnThread own;
    ThreadState* inner;
  };
  if (this_thread.exit) *state = new Start(*this_thread.exit, *state);
  start_thread(thread, state, depend);
}

#undef FERRULE_ANY_STATE
#undef FERRULE_START_THREAD

#endif

}  // namespace ferrule::detail::cpu
