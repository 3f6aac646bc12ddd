// On the CPU a Team is the vector lanes of one thread.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/cpu/reduce.h"
#include "ferrule/reductions.h"
#include "ferrule/view.h"

namespace ferrule::detail::cpu {

/// A view of `Size` elements that lie in the first object. Copies share them, as on CUDA.
template <class T, int Size>
class Tile : public View<T, 1> {
 public:
  FERRULE_FORCE_INLINE Tile() : View<T, 1>(storage_, {{Size}}, "a tile") {
    if constexpr (kIsSafe && std::is_trivially_default_constructible_v<T>) {
      __builtin_memset(static_cast<void*>(storage_), 0, sizeof storage_);
    }
  }
  FERRULE_FORCE_INLINE Tile(const Tile& other) : View<T, 1>(other) {}
  Tile(Tile&&) = delete;  // The elements would die with the source.

 private:
  alignas(64) T storage_[Size];
};

// The loops carry no `simd` pragma: it would assert that a lambda's local arrays and its additions
// to a Sum are independent. The launch loop's `__restrict` tells the vectoriser all that is true.
class Team : public Reductions<Team> {
 public:
  /// Calls `f(i)` for each `i` in [0, count), in any order.
  template <class F>
  FERRULE_FORCE_INLINE void for_each(std::int64_t count, F&& f) const {
    for (std::int64_t i = 0; i < count; ++i) f(std::int64_t{i});
  }

  /// Calls `f()` on one thread of the team.
  template <class F>
  FERRULE_FORCE_INLINE void once(F&& f) const {
    f();
  }

  /// Waits for the team's other threads.
  FERRULE_FORCE_INLINE void sync() const {}

  /// Zeroed memory that the team shares, until the end of the scope.
  template <class T, int Size>
  FERRULE_FORCE_INLINE Tile<T, Size> tile() const {
    static_assert(Size > 0, "a tile needs at least one element");
    static_assert(sizeof(T) * Size <= (1 << 18), "a tile holds at most 256 KiB: use Scratch");
    return {};
  }

 private:
  friend Reductions;

  template <class Reduction, class F>
  FERRULE_FORCE_INLINE static auto reduce(std::int64_t count, F& f) {
    return cpu::reduce<Reduction>(count, f);
  }
};

}  // namespace ferrule::detail::cpu
