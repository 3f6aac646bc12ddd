// Remembers what each step of a loop computes for the whole gang, as the next gang wants it too.
//
// A value is found by all that it was computed from, so a table never changes a result.

#ifndef FERRULE_LANES_RECALL_H_
#define FERRULE_LANES_RECALL_H_

#include "ferrule/lanes/records.h"

namespace ferrule::detail::lanes {

/// A tuple that is quick to compile.
template <class... A>
struct Values {};
template <class A, class... Rest>
struct Values<A, Rest...> {
  A first;
  [[no_unique_address]] Values<Rest...> rest;
};

FERRULE_FORCE_INLINE Values<> values() { return {}; }
template <class A, class... Rest>
FERRULE_FORCE_INLINE Values<A, Rest...> values(A first, Rest... rest) {
  return {first, values(rest...)};
}

template <int Place>
FERRULE_FORCE_INLINE auto value_at(const auto& list) {
  if constexpr (Place == 0) {
    return list.first;
  } else {
    return value_at<Place - 1>(list.rest);
  }
}

template <class A>
FERRULE_FORCE_INLINE auto bits_of(const A& a) {
  std::conditional_t<sizeof(A) <= 4, uint32_t, uint64_t> bits = 0;
  __builtin_memcpy(&bits, &a, sizeof(A) < 8 ? sizeof(A) : 8);
  return bits;
}

/// Only numbers are ever the same: the bits of a string are its address.
FERRULE_FORCE_INLINE bool same(const Values<>&) { return true; }
template <class A, class... Rest>
FERRULE_FORCE_INLINE bool same(const Values<A, Rest...>& list, const A& a, const Rest&... rest) {
  constexpr bool kIsNumber = (Real<A> || kIsComplex<A> || std::is_enum_v<A>)&&sizeof(A) <= 8;
  return kIsNumber && bits_of(list.first) == bits_of(a) && same(list.rest, rest...);
}

inline constexpr std::size_t kTableBytes = 32768;

/// One loop's table, on one thread. Only slots that bear `stamp` hold values.
struct Table {
  char* slots;
  uint64_t stamp;
};

/// `Site` tells loops apart. `given` is what the values come from, besides the loops' counters.
template <class Site, class... Given>
[[gnu::noinline]] Table open_table(Given... given) noexcept {
  static thread_local struct {
    alignas(64) char slots[kTableBytes];
    uint64_t stamp;
    alignas(Values<Given...>) char last[sizeof(Values<Given...>)];
  } kept;
  auto* const last = reinterpret_cast<Values<Given...>*>(kept.last);
  if (kept.stamp == 0 || !same(*last, given...)) {
    *last = values(given...);
    ++kept.stamp;
  }
  return {kept.slots, kept.stamp};
}

template <class Site, class... Given>
FERRULE_FORCE_INLINE Table table(Site, const Given&... given) {
  return open_table<Site, Given...>(given...);
}

/// What `compute()` gives at these values of the counters, the innermost last.
template <class Compute, class... Counters>
FERRULE_FORCE_INLINE const auto& recall(const Table& table, Compute compute,
                                        const Counters&... counters) {
  struct Slot {
    uint64_t stamp;
    Values<Counters...> counters;
    decltype(compute()) found;
  };
  constexpr std::size_t kSize = std::size_t{2} << (63 - __builtin_clzll(sizeof(Slot) - 1));
  uint64_t place = 0;
  const auto mixed = [](const auto& a) FERRULE_INLINED -> uint64_t {
    return std::is_integral_v<std::remove_cvref_t<decltype(a)>>
               ? bits_of(a)
               : bits_of(a) * 0x9e3779b97f4a7c15 >> 48;
  };
  ((place = 21 * place + mixed(counters)), ...);
  Slot& slot = *reinterpret_cast<Slot*>(table.slots + place * kSize % kTableBytes);
  if (__builtin_expect(slot.stamp != table.stamp || !same(slot.counters, counters...), false)) {
    slot = {table.stamp, values(counters...), compute()};
  }
  return slot.found;
}

/// `a / b`, for code that runs before it is known to be wanted.
template <class A, class B>
FERRULE_FORCE_INLINE auto divide_early(const A& a, const B& b) {
  using T = decltype(a / b);
  if constexpr (std::is_integral_v<T>) {
    return quotient_of<T>(a, b);
  } else {
    return a / b;
  }
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_RECALL_H_
