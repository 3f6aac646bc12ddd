// How a checked build sees loads and stores: it is compiled as for ThreadSanitizer, and these
// functions stand in for that tool's runtime. Views therefore hand out plain references.

#ifndef FERRULE_CHECKED_HOOKS_H_
#define FERRULE_CHECKED_HOOKS_H_

#include <cstddef>
#include <cstdint>

#include "ferrule/checked/watch.h"

// NOLINTBEGIN(bugprone-macro-parentheses, misc-definitions-in-headers)

// The compiler has its own declarations of these symbols, so ours have other names in C++.
#define FERRULE_QUOTE_TOKENS(text) #text
#define FERRULE_QUOTE(text) FERRULE_QUOTE_TOKENS(text)
#define FERRULE_SYMBOL(prefix, name) asm(FERRULE_QUOTE(__USER_LABEL_PREFIX__) prefix #name)
#define FERRULE_HOOK_AS(prefix, Result, name, ...)            \
  Result on_##name(__VA_ARGS__) FERRULE_SYMBOL(prefix, name); \
  __attribute__((used, visibility("hidden"))) FERRULE_UNSEEN Result on_##name(__VA_ARGS__)
#define FERRULE_HOOK(...) FERRULE_HOOK_AS("__tsan_", __VA_ARGS__)

namespace ferrule::detail::checked {

FERRULE_UNSEEN inline void see(const volatile void* address, std::size_t bytes, bool writes,
                               bool atomic = false) {
  if (observer) observer->see(address, static_cast<int64_t>(bytes), writes, atomic);
}

FERRULE_UNSEEN inline void see_update(const volatile void* address, std::size_t bytes) {
  see(address, bytes, false, true);
}

#define FERRULE_PLAIN_HOOKS(bytes)                                               \
  FERRULE_HOOK(void, read##bytes, void* at) { see(at, bytes, false); }           \
  FERRULE_HOOK(void, write##bytes, void* at) { see(at, bytes, true); }           \
  FERRULE_HOOK(void, unaligned_read##bytes, void* at) { see(at, bytes, false); } \
  FERRULE_HOOK(void, unaligned_write##bytes, void* at) { see(at, bytes, true); }
FERRULE_PLAIN_HOOKS(1)
FERRULE_PLAIN_HOOKS(2)
FERRULE_PLAIN_HOOKS(4)
FERRULE_PLAIN_HOOKS(8)
FERRULE_PLAIN_HOOKS(16)

FERRULE_HOOK(void, read_range, void* at, std::size_t bytes) { see(at, bytes, false); }
FERRULE_HOOK(void, write_range, void* at, std::size_t bytes) { see(at, bytes, true); }
FERRULE_HOOK(void, vptr_read, void** at) { see(at, sizeof *at, false); }
FERRULE_HOOK(void, vptr_update, void** at, void*) { see(at, sizeof *at, true); }
FERRULE_HOOK(void, init, void) {}
FERRULE_HOOK(void, ignore_thread_begin, void) {}
FERRULE_HOOK(void, ignore_thread_end, void) {}
FERRULE_HOOK(void, atomic_signal_fence, int) {}
FERRULE_HOOK(void, atomic_thread_fence, int) { __sync_synchronize(); }

// An unwatched function's `__atomic` builtins stay as they are.
#define FERRULE_UPDATE_HOOK(bits, T, name)                      \
  FERRULE_HOOK(T, atomic##bits##_##name, T* at, T value, int) { \
    see_update(at, sizeof(T));                                  \
    return __atomic_##name(at, value, __ATOMIC_SEQ_CST);        \
  }
#define FERRULE_SWAP_HOOK(bits, T, strength)                                                       \
  FERRULE_HOOK(bool, atomic##bits##_compare_exchange_##strength, T* at, T* old, T value, int,      \
               int) {                                                                              \
    see_update(at, sizeof(T));                                                                     \
    return __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
#define FERRULE_ATOMIC_HOOKS(bits, T)                                                     \
  FERRULE_HOOK(T, atomic##bits##_load, T* at, int) {                                      \
    see_update(at, sizeof(T));                                                            \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                         \
  }                                                                                       \
  FERRULE_HOOK(T, atomic##bits##_exchange, T* at, T value, int) {                         \
    see(at, sizeof(T), true, true);                                                       \
    return __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST);                              \
  }                                                                                       \
  FERRULE_HOOK(void, atomic##bits##_store, T* at, T value, int order) {                   \
    on_atomic##bits##_exchange(at, value, order);                                         \
  }                                                                                       \
  FERRULE_SWAP_HOOK(bits, T, strong)                                                      \
  FERRULE_SWAP_HOOK(bits, T, weak)                                                        \
  FERRULE_HOOK(T, atomic##bits##_compare_exchange_val, T* at, T old, T value, int, int) { \
    on_atomic##bits##_compare_exchange_strong(at, &old, value, 0, 0);                     \
    return old;                                                                           \
  }                                                                                       \
  FERRULE_UPDATE_HOOK(bits, T, fetch_add)                                                 \
  FERRULE_UPDATE_HOOK(bits, T, fetch_sub)                                                 \
  FERRULE_UPDATE_HOOK(bits, T, fetch_and)                                                 \
  FERRULE_UPDATE_HOOK(bits, T, fetch_nand)                                                \
  FERRULE_UPDATE_HOOK(bits, T, fetch_or)                                                  \
  FERRULE_UPDATE_HOOK(bits, T, fetch_xor)
FERRULE_ATOMIC_HOOKS(8, std::uint8_t)
FERRULE_ATOMIC_HOOKS(16, std::uint16_t)
FERRULE_ATOMIC_HOOKS(32, std::uint32_t)
FERRULE_ATOMIC_HOOKS(64, std::uint64_t)

// The linker sends the op's calls of these functions here. Newer Clangs do so themselves.
#if defined(FERRULE_CHECKED_WRAPS)
#define FERRULE_REAL "__real_"
#else
#define FERRULE_REAL ""
#endif
void* real_memmove(void*, const void*, std::size_t) FERRULE_SYMBOL(FERRULE_REAL, memmove);
void* real_memset(void*, int, std::size_t) FERRULE_SYMBOL(FERRULE_REAL, memset);

#define FERRULE_COPY_HOOK(prefix, name)                                                 \
  FERRULE_HOOK_AS(prefix, void*, name, void* to, const void* from, std::size_t bytes) { \
    see(from, bytes, false);                                                            \
    see(to, bytes, true);                                                               \
    return real_memmove(to, from, bytes);                                               \
  }
#define FERRULE_MEMORY_HOOKS(space, prefix)                                        \
  namespace space {                                                                \
  FERRULE_COPY_HOOK(prefix, memcpy)                                                \
  FERRULE_COPY_HOOK(prefix, memmove)                                               \
  FERRULE_HOOK_AS(prefix, void*, memset, void* to, int value, std::size_t bytes) { \
    see(to, bytes, true);                                                          \
    return real_memset(to, value, bytes);                                          \
  }                                                                                \
  }
FERRULE_MEMORY_HOOKS(from_linker, "__wrap_")
FERRULE_MEMORY_HOOKS(from_compiler, "__tsan_")

}  // namespace ferrule::detail::checked

// NOLINTEND(bugprone-macro-parentheses, misc-definitions-in-headers)

#endif  // FERRULE_CHECKED_HOOKS_H_
