// CUDA's atomic functions, and its loads and stores with cache hints.
//
// One thread runs at a time, so a plain update is atomic.

#pragma once

#include <type_traits>

#include "ferrule/cudasim/launch.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

namespace ferrule::cudasim {

/// Hidden from the instrumentation, which would take it for a plain read and write.
template <class T, class Update>
__attribute__((no_sanitize("thread"))) T update_unseen(T* address, Atomic kind, Update next) {
  const T old = *address;
  const T value = next(old);
  *address = value;
  // A failed exchange, or adding zero, is how a thread waits for another.
  if constexpr (std::is_integral_v<T>) {
    const T other = ~old;
    if (value == old && (kind != Atomic::kUpdate || next(other) == other)) poll();
  }
  return old;
}

/// Inlined, as its callers are, so that the access is traced to the user's line.
template <class T, class Update>
__attribute__((always_inline)) inline T update(T* address, Atomic kind, Update next) {
#if defined(FERRULE_READING)  // The compiler takes this as one update.
  T value = next(*address), old;
  __atomic_exchange(address, &value, &old, __ATOMIC_SEQ_CST);
  return old;
#endif
  if constexpr (kInstrumented) note_atomic(address, sizeof(T), kind);
  return update_unseen(address, kind, next);
}

}  // namespace ferrule::cudasim

/// The rest are parameters that come before `value`.
#define FERRULE_ATOMIC_IN_SCOPE(name, T, kind, next, ...)                                        \
  __attribute__((always_inline)) inline T name(T* address, __VA_ARGS__ __VA_OPT__(, ) T value) { \
    return ::ferrule::cudasim::update(address, ::ferrule::cudasim::Atomic::kind,                 \
                                      [=](T old) -> T { return next; });                         \
  }
#define FERRULE_ATOMIC(name, ...)                    \
  FERRULE_ATOMIC_IN_SCOPE(name, __VA_ARGS__)         \
  FERRULE_ATOMIC_IN_SCOPE(name##_block, __VA_ARGS__) \
  FERRULE_ATOMIC_IN_SCOPE(name##_system, __VA_ARGS__)
#define FERRULE_CAS(T) FERRULE_ATOMIC(atomicCAS, T, kCompare, old == wanted ? value : old, T wanted)

#define FERRULE_CUDASIM_ATOMIC_ADD(T) FERRULE_ATOMIC(atomicAdd, T, kUpdate, old + value)
#define FERRULE_ORDERED_ATOMICS(T)                                 \
  FERRULE_ATOMIC(atomicMin, T, kUpdate, value < old ? value : old) \
  FERRULE_ATOMIC(atomicMax, T, kUpdate, value > old ? value : old) \
  FERRULE_ATOMIC(atomicAnd, T, kUpdate, (old & value))             \
  FERRULE_ATOMIC(atomicOr, T, kUpdate, old | value)                \
  FERRULE_ATOMIC(atomicXor, T, kUpdate, old ^ value)
/// Signed sums wrap around, so they are made unsigned.
#define FERRULE_INTEGER_ATOMICS(T)                                        \
  FERRULE_ATOMIC(atomicAdd, T, kUpdate, static_cast<T>(0U + old + value)) \
  FERRULE_ORDERED_ATOMICS(T)                                              \
  FERRULE_ATOMIC(atomicExch, T, kExchange, value)                         \
  FERRULE_CAS(T)

FERRULE_INTEGER_ATOMICS(int)
FERRULE_INTEGER_ATOMICS(unsigned)
FERRULE_INTEGER_ATOMICS(unsigned long long)
FERRULE_ORDERED_ATOMICS(long long)
FERRULE_CAS(unsigned short)
FERRULE_CUDASIM_ATOMIC_ADD(float)
FERRULE_CUDASIM_ATOMIC_ADD(double)
FERRULE_ATOMIC(atomicExch, float, kExchange, value)
FERRULE_ATOMIC(atomicSub, int, kUpdate, static_cast<int>(static_cast<unsigned>(old) - value))
FERRULE_ATOMIC(atomicSub, unsigned, kUpdate, old - value)
FERRULE_ATOMIC(atomicInc, unsigned, kUpdate, old >= value ? 0 : old + 1)
FERRULE_ATOMIC(atomicDec, unsigned, kUpdate, old == 0 || old > value ? value : old - 1)

#undef FERRULE_INTEGER_ATOMICS
#undef FERRULE_ORDERED_ATOMICS
#undef FERRULE_CAS

/// A load and a store, whose hints change nothing here.
#define FERRULE_HINTED(load, store)                       \
  auto load(const auto* address) { return *address; }     \
  template <class T>                                      \
  void store(T* address, std::type_identity_t<T> value) { \
    *address = value;                                     \
  }
FERRULE_HINTED(__ldca, __stwb)
FERRULE_HINTED(__ldcg, __stcg)
FERRULE_HINTED(__ldcs, __stcs)
FERRULE_HINTED(__ldcv, __stwt)
#undef FERRULE_HINTED
auto __ldg(const auto* address) { return *address; }
auto __ldlu(const auto* address) { return *address; }

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
