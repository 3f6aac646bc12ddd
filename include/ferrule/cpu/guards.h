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

// These give zeros. They first touch the stack that the C library will need, as an overflow in
// there would leave its locks held.
#define FERRULE_CLEARING(symbol, name, ...)                                               \
  void* real_##name(std::size_t) asm("__real_" symbol);                                   \
  [[gnu::used]] inline void* name(std::size_t bytes) asm("__wrap_" symbol);               \
  inline void* name(std::size_t bytes) {                                                  \
    static_cast<void>(*(static_cast<volatile char*>(__builtin_frame_address(0)) - 4096)); \
    return __VA_ARGS__;                                                                   \
  }
FERRULE_CLEARING("malloc", on_malloc, __builtin_calloc(1, bytes))
FERRULE_CLEARING("_Znwm", on_new,
                 __builtin_memset(real_on_new(bytes), 0, bytes <= kMostCleared ? bytes : 0))
FERRULE_CLEARING("_Znam", on_new_array, __builtin_memset(real_on_new_array(bytes), 0, bytes))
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

FERRULE_GUARD("__ubsan_handle_divrem_overflow_abort",
              void on_division(const sanitizer::Location* at, std::uintptr_t, std::uintptr_t)) {
  sanitizer::leave_from(*at, Failure().add("an integer division by zero"));
}

FERRULE_GUARD("__ubsan_handle_missing_return", void on_end(const sanitizer::Location* at)) {
  sanitizer::leave_from(*at, Failure().add("a function ends without returning a value"));
}

FERRULE_GUARD("__ubsan_handle_out_of_bounds_abort",
              void on_subscript(const sanitizer::Subscript* subscript, std::uintptr_t index)) {
  const char* const type = subscript->array->name;
  sanitizer::leave_from(subscript->at,
                        Failure().add("index %lld is out of range for an array of type %s",
                                      subscript->index->read(index), type));
}

FERRULE_GUARD("__ubsan_handle_type_mismatch_v1_abort",
              void on_pointer(const sanitizer::Location* at, std::uintptr_t)) {
  sanitizer::leave_from(*at, Failure().add("a pointer is out of range of its array"));
}

#endif

}  // namespace ferrule::detail::cpu

#undef FERRULE_GUARD
