// What the compiler's code needs of the runtime on the CPU: static values, memory, and failure.

#pragma once

#define FERRULE_EMITTED

#include <initializer_list>
#include <utility>

#include "ferrule/abi.h"
#include "ferrule/emitted/numbers.h"

#if defined(__cpp_exceptions)
#include "ferrule/cpu/failure.h"
#define FERRULE_GUARDED(...) cpu::report_exceptions(*call, [=] { __VA_ARGS__; })
#else
#define FERRULE_GUARDED(...) __VA_ARGS__
#endif

#define FERRULE_INLINED __attribute__((always_inline))

// A jump out of the code passes over destructors, so the lock is taken ahead of it.
#define FERRULE_RUN(lock, ...) \
  [](const FerruleCall* call, i64 begin, i64 end) { lock FERRULE_GUARDED(__VA_ARGS__); }
#define FERRULE_ENTRY(name) \
  extern "C" __attribute__((visibility("default"))) const FerruleEntry ferrule_##name
#define FERRULE_RUNS_IN_TURN                                                  \
  extern "C" __attribute__((visibility("default"))) int ferrule_runs_in_turn( \
      const FerruleCall* call)

namespace ferrule::detail::emitted {

/// Of one thread's tape.
inline constexpr i64 kMostTapeBytes = i64{4} << 30;

struct Text {
  const u8* data;
  i64 length;

  i64 size() const { return length; }
};

inline Text static_text(const FerruleCall& call, int slot) {
  const FerruleText text = call.statics[slot].text;
  return {reinterpret_cast<const u8*>(call.statics) + text.offset, text.size};
}
inline const u8* text(const Text& text) { return text.data; }

/// A stack in one of the thread's areas. It moves as it grows.
struct Stack {
  char *start = nullptr, *top = nullptr, *end = nullptr;
};

/// One run of a range of invocations. Each way to fail returns false, for the code to return.
class Run {
 public:
  explicit Run(const FerruleCall& call) : call_(call) {}
  Run(const Run&) = delete;
  ~Run() {
    for (int area = 0; used_ >> area; ++area) call_.services->grow_area(area, 0, 0);
  }

  [[gnu::cold, gnu::noinline]] bool fail(const char* message) const {
    call_.fail(&call_, message);
    return false;
  }

  template <class... Values>
  [[gnu::cold, gnu::noinline]] bool fail(const char* format, Values... values) const {
    char text[2048];
    __builtin_snprintf(text, sizeof text, format, values...);
    return fail(text);
  }

  /// Finds room for arrays of these sizes in bytes, which `next_array` then hands out in turn.
  bool reserve(std::initializer_list<i64> sizes) {
    i64 total = 1;
    for (const i64 each : sizes) total += spaced(least(each, i64{1} << 52));
    next_ = grow(0, total, 0);
    return next_ || fail("cannot allocate the kernel's Scratch and local arrays");
  }

  void* next_array(i64 bytes) { return std::exchange(next_, next_ + spaced(bytes)); }

  [[gnu::cold, gnu::noinline]] Stack grown(int number, i64 used, i64 more) {
    const i64 bytes = most(2 * (used + more), i64{64} << 10);
    char* const start = used + more > kMostTapeBytes
                            ? nullptr
                            : grow(1 + number, least(bytes, kMostTapeBytes), used);
    if (start) return {start, start + used, start + least(bytes, kMostTapeBytes)};
    fail(
        "the gradient's tape needs more memory than there is, or than its limit of 4 GiB for a "
        "thread; split the kernel's longest loop into several calls, under jax.lax.scan");
    return {};
  }

 private:
  // A line more than they need keeps arrays of one size from meeting in the cache.
  static i64 spaced(i64 bytes) { return (bytes + 127) / 64 * 64; }

  char* grow(int area, i64 bytes, i64 kept) {
    used_ |= 1U << area;
    return static_cast<char*>(call_.services->grow_area(area, bytes, kept));
  }

  const FerruleCall& call_;
  char* next_ = nullptr;
  unsigned used_ = 0;
};

class Tape {
 public:
  explicit Tape(Run& run) : run_(run) {}

  template <class... T>
  FERRULE_FORCE_INLINE bool push(T... values) {
    if (!make_room<0>((0 + ... + (kStackOf<T> == 0 ? sizeof(T) : 0)))) return false;
    if (!make_room<1>((0 + ... + (kStackOf<T> == 1 ? sizeof(T) : 0)))) return false;
    (put(values), ...);
    return true;
  }

  template <class T>
  FERRULE_FORCE_INLINE T pop() {
    T value;
    __builtin_memcpy(&value, stacks_[kStackOf<T>].top -= sizeof(T), sizeof(T));
    return value;
  }

 private:
  // Vectors lie apart from small values, which would leave them across cache lines.
  template <class T>
  static constexpr int kStackOf = sizeof(T) >= 32;

  template <int Number>
  FERRULE_FORCE_INLINE bool make_room(i64 bytes) {
    Stack& stack = stacks_[Number];
    if (bytes == 0 || !unlikely(stack.end - stack.top < bytes)) return true;
    stack = run_.grown(Number, stack.top - stack.start, bytes);
    return stack.start != nullptr;
  }

  template <class T>
  FERRULE_FORCE_INLINE void put(T value) {
    char*& top = stacks_[kStackOf<T>].top;
    __builtin_memcpy(top, &value, sizeof(T));
    top += sizeof(T);
  }

  Run& run_;
  Stack stacks_[2];
};

}  // namespace ferrule::detail::emitted
