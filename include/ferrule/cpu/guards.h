// What the host's compiler and the C library call on a fault, in place of ending the process.
//
// python/ferrule/_native/guards.py has the flags that lead here. The compiler takes it that none of
// these throws, so they leave by a jump.

#pragma once

#include <cstdint>

#include "ferrule/cpu/failure.h"

#if defined(FERRULE_GUARDS_LIBRARY)
#include "ferrule/cpu/own_threads.h"
#endif

#define FERRULE_GUARD(symbol, ...)                                   \
  [[noreturn, gnu::used, gnu::cold]] inline __VA_ARGS__ asm(symbol); \
  inline __VA_ARGS__

namespace ferrule::detail::cpu {

#if defined(FERRULE_GUARDS_LIBRARY)

FERRULE_GUARD("__wrap___assert_fail",
              void on_assert(const char* condition, const char* file, unsigned line, const char*)) {
  leave(Failure().add("assert(%s) failed ", condition).add_line(file, static_cast<int>(line)).text);
}

using Size = std::size_t;
Size usable_bytes(void* block) asm("malloc_usable_size");

// These give zeros. They first touch the stack that the C library will need, as an overflow in
// there would leave its locks held.
// clang-format off
#define FERRULE_CLEARING(Result, name, params, ...)                                       \
  Result real_##name params asm("__real_" #name);                                         \
  [[gnu::used]] inline Result on_##name params asm("__wrap_" #name);                      \
  inline Result on_##name params {                                                        \
    static_cast<void>(*(static_cast<volatile char*>(__builtin_frame_address(0)) - 4096)); \
    __VA_ARGS__;                                                                          \
  }
#define FERRULE_NEW(name, params, args) \
  FERRULE_CLEARING(void*, name, params, return cleared(real_##name args, n))
FERRULE_CLEARING(void*, _Znwm, (Size n), return cleared(real__Znwm(n), n < kFresh ? n : 0))
FERRULE_NEW(_Znam, (Size n), (n))
FERRULE_NEW(_ZnwmSt11align_val_t, (Size n, Size to), (n, to))
FERRULE_NEW(_ZnamSt11align_val_t, (Size n, Size to), (n, to))
FERRULE_NEW(_ZnwmRKSt9nothrow_t, (Size n, void* tag), (n, tag))
FERRULE_NEW(_ZnamRKSt9nothrow_t, (Size n, void* tag), (n, tag))
FERRULE_NEW(aligned_alloc, (Size to, Size n), (to, n))
FERRULE_CLEARING(void*, malloc, (Size n), return __builtin_calloc(1, n))
FERRULE_CLEARING(int, posix_memalign, (void** at, Size to, Size n),
  const int error = real_posix_memalign(at, to, n);
  if (!error) cleared(*at, n);
  return error)
FERRULE_CLEARING(void*, realloc, (void* old, Size n),
  const Size kept = usable_bytes(old) < n ? usable_bytes(old) : n;
  char* const block = static_cast<char*>(real_realloc(old, n));
  if (usable_bytes(block) > kept) cleared(block + kept, usable_bytes(block) - kept);
  return block)
// clang-format on
#undef FERRULE_NEW
#undef FERRULE_CLEARING

#endif

#if defined(FERRULE_GUARDS_UNDEFINED)

// These are laid out as UndefinedBehaviorSanitizer has them, in GCC and in Clang.
namespace sanitizer {

struct Location {
  const char* file;
  std::int32_t line, column;
};

struct Type {
  std::uint16_t kind, info;
  char name[1];

  /// An integer of this type, which is passed by its address if it has more than 64 bits.
  long long read(std::uintptr_t value) const {
    const int bits = 1 << (info >> 1), unused = 64 - bits;
    if (unused < 0) return *reinterpret_cast<const long long*>(value);
    const bool is_signed = info & 1;
    return static_cast<long long>(value) << (is_signed ? unused : 0) >> (is_signed ? unused : 0);
  }
};

struct Subscript {
  Location at;
  const Type *array, *index;
};

[[noreturn]] inline void leave_from(const Location& at, Failure& failure) {
  leave(failure.add(" (").add_line(at.file ? at.file : "?", at.line).add(")").text);
}

}  // namespace sanitizer

#define FERRULE_FAULT(name, why)                                                          \
  FERRULE_GUARD("__ubsan_handle_" #name, void on_##name(const sanitizer::Location* at)) { \
    sanitizer::leave_from(*at, Failure().add(why));                                       \
  }
FERRULE_FAULT(divrem_overflow_abort, "an integer division by zero")
FERRULE_FAULT(missing_return, "a function ends without returning a value")
FERRULE_FAULT(type_mismatch_v1_abort, "a pointer is out of range of its array")
FERRULE_FAULT(shift_out_of_bounds_abort, "a shift is by the width or more")
FERRULE_FAULT(float_cast_overflow_abort, "a float does not fit its integer")
#undef FERRULE_FAULT

FERRULE_GUARD("__ubsan_handle_out_of_bounds_abort",
              void on_subscript(const sanitizer::Subscript* subscript, std::uintptr_t index)) {
  const char* const type = subscript->array->name;
  sanitizer::leave_from(subscript->at,
                        Failure().add("index %lld is out of range for an array of type %s",
                                      subscript->index->read(index), type));
}

/// It returns, as a length of zero does no harm.
extern "C" [[gnu::used]] inline void __ubsan_handle_vla_bound_not_positive(  // NOLINT
    const sanitizer::Location* at, std::uintptr_t length) {
  if (length != 0) sanitizer::leave_from(*at, Failure().add("a local array has a negative length"));
}

#endif

}  // namespace ferrule::detail::cpu

#undef FERRULE_GUARD
