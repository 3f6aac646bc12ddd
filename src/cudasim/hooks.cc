// What compilers call from code built with -fsanitize=thread, in place of ThreadSanitizer's
// runtime, and the C library's functions that the linker diverts here.

#include <cstring>

#include "cudasim/accesses.h"
#include "cudasim/grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

namespace ferrule::cudasim {
namespace {

using Mode = Access::Mode;

/// Inlined, so that the return address is the hook's.
__attribute__((always_inline)) inline void see(const volatile void* address, size_t bytes,
                                               bool reads, bool writes, Mode mode = Mode::kPlain) {
  if (!observing.load(std::memory_order_relaxed)) return;
  check_access({static_cast<const char*>(const_cast<const void*>(address)), bytes, reads, writes,
                mode, __builtin_return_address(0)});
}

/// Compilers promise only 8 bytes of alignment for a 16-byte access.
void check_alignment(const void* address, size_t bytes) {
  const size_t alignment = std::min<size_t>(bytes, 8);
  if (reinterpret_cast<std::uintptr_t>(address) % alignment == 0 || !self.in_kernel) return;
  crash("accesses " + std::to_string(bytes) + " bytes at a misaligned address",
        caller(running.site), cudaErrorMisalignedAddress);
}

}  // namespace

void note_atomic(const void* address, size_t bytes, Atomic kind) {
  check_alignment(address, bytes);
  // An exchange may be a first write, so it does not count as a read of what was there.
  see(address, bytes, kind != Atomic::kExchange, true,
      kind == Atomic::kUpdate ? Mode::kAtomic : Mode::kLock);
}

#define FERRULE_ACCESS(name, bytes, writes)                             \
  FERRULE_EXPORT void __tsan_##name(void* address) {                    \
    check_alignment(address, bytes);                                    \
    see(address, bytes, !writes, writes);                               \
  }                                                                     \
  FERRULE_EXPORT void __tsan_unaligned_##name(void* address) {          \
    see(address, bytes, !writes, writes);                               \
  }                                                                     \
  FERRULE_EXPORT void __tsan_volatile_##name(void* address) {           \
    if (self.in_kernel) step_in_turn(writes);                           \
    see(address, bytes, !writes, writes, Mode::kVolatile);              \
  }                                                                     \
  FERRULE_EXPORT void __tsan_unaligned_volatile_##name(void* address) { \
    see(address, bytes, !writes, writes, Mode::kVolatile);              \
  }
#define FERRULE_ACCESSES(bytes) \
  FERRULE_ACCESS(read##bytes, bytes, false) FERRULE_ACCESS(write##bytes, bytes, true)
FERRULE_ACCESSES(1)
FERRULE_ACCESSES(2)
FERRULE_ACCESSES(4)
FERRULE_ACCESSES(8)
FERRULE_ACCESSES(16)

FERRULE_EXPORT void __tsan_read_range(void* address, size_t bytes) {
  see(address, bytes, true, false);
}
FERRULE_EXPORT void __tsan_write_range(void* address, size_t bytes) {
  see(address, bytes, false, true);
}
FERRULE_EXPORT void __tsan_vptr_read(void** address) { see(address, 8, true, false); }
FERRULE_EXPORT void __tsan_vptr_update(void** address, void*) { see(address, 8, false, true); }
FERRULE_EXPORT void __tsan_init() {}
FERRULE_EXPORT void __tsan_atomic_signal_fence(int) {}
FERRULE_EXPORT void __tsan_atomic_thread_fence(int) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  fence();
}

#define FERRULE_UPDATE(bits, name, builtin)                           \
  FERRULE_EXPORT std::uint##bits##_t __tsan_atomic##bits##_##name(    \
      std::uint##bits##_t* address, std::uint##bits##_t value, int) { \
    see(address, bits / 8, true, true, Mode::kAtomic);                \
    return __atomic_##builtin(address, value, __ATOMIC_SEQ_CST);      \
  }
#define FERRULE_COMPARE(bits, T, name)                                                      \
  FERRULE_EXPORT int __tsan_atomic##bits##_compare_exchange_##name(T* address, T* expected, \
                                                                   T value, int, int) {     \
    see(address, bits / 8, true, true, Mode::kLock);                                        \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST,   \
                                       __ATOMIC_SEQ_CST);                                   \
  }
#define FERRULE_ATOMICS(bits, T)                                                               \
  FERRULE_EXPORT T __tsan_atomic##bits##_load(const T* address, int) {                         \
    see(address, bits / 8, true, false, Mode::kVolatile);                                      \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                         \
  }                                                                                            \
  FERRULE_EXPORT void __tsan_atomic##bits##_store(T* address, T value, int) {                  \
    see(address, bits / 8, false, true, Mode::kVolatile);                                      \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                        \
  }                                                                                            \
  FERRULE_EXPORT T __tsan_atomic##bits##_compare_exchange_val(T* address, T expected, T value, \
                                                              int, int) {                      \
    see(address, bits / 8, true, true, Mode::kLock);                                           \
    return __sync_val_compare_and_swap(address, expected, value);                              \
  }                                                                                            \
  FERRULE_COMPARE(bits, T, strong)                                                             \
  FERRULE_COMPARE(bits, T, weak)                                                               \
  FERRULE_UPDATE(bits, exchange, exchange_n)                                                   \
  FERRULE_UPDATE(bits, fetch_add, fetch_add)                                                   \
  FERRULE_UPDATE(bits, fetch_sub, fetch_sub)                                                   \
  FERRULE_UPDATE(bits, fetch_and, fetch_and)                                                   \
  FERRULE_UPDATE(bits, fetch_or, fetch_or)                                                     \
  FERRULE_UPDATE(bits, fetch_xor, fetch_xor)
FERRULE_ATOMICS(8, std::uint8_t)
FERRULE_ATOMICS(16, std::uint16_t)
FERRULE_ATOMICS(32, std::uint32_t)
FERRULE_ATOMICS(64, std::uint64_t)

#define FERRULE_MOVE(name)                                              \
  FERRULE_EXPORT void* name(void* to, const void* from, size_t bytes) { \
    see(from, bytes, true, false);                                      \
    see(to, bytes, false, true);                                        \
    return std::memmove(to, from, bytes);                               \
  }
#define FERRULE_SET(name)                                        \
  FERRULE_EXPORT void* name(void* to, int value, size_t bytes) { \
    see(to, bytes, false, true);                                 \
    return std::memset(to, value, bytes);                        \
  }
FERRULE_MOVE(__wrap_memcpy)
FERRULE_MOVE(__wrap_memmove)
FERRULE_MOVE(__tsan_memcpy)
FERRULE_MOVE(__tsan_memmove)
FERRULE_SET(__wrap_memset)
FERRULE_SET(__tsan_memset)

FERRULE_EXPORT int __wrap_memcmp(const void* a, const void* b, size_t bytes) {
  see(a, bytes, true, false);
  see(b, bytes, true, false);
  return std::memcmp(a, b, bytes);
}

#define FERRULE_ALLOCATE(name, allocate)             \
  FERRULE_EXPORT void* __wrap_##name(size_t bytes) { \
    void* memory = allocate(bytes);                  \
    note_device_heap(memory, bytes);                 \
    return memory;                                   \
  }
FERRULE_ALLOCATE(malloc, std::malloc)
FERRULE_ALLOCATE(_Znwm, ::operator new)
FERRULE_ALLOCATE(_Znam, ::operator new[])

extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned,
                                           const char*) noexcept;

FERRULE_EXPORT void __wrap___assert_fail(const char* condition, const char* file, unsigned line,
                                         const char* function) {
  if (!self.in_kernel) __assert_fail(condition, file, line, function);
  const Site site{file, static_cast<int>(line)};
  crash(std::string("fails the assertion ") + condition, {{}, site}, cudaErrorAssert);
}

FERRULE_EXPORT void __wrap_abort() {
  if (!self.in_kernel) std::abort();
  crash("calls abort()", caller());
}

}  // namespace ferrule::cudasim

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
