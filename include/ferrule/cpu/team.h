// On the CPU a Team is the vector lanes of one thread.
//
// The compiler reads its loops as ordinary ones, with a mark. Whatever LLVM makes of them, they
// still mean what one thread would do.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/reductions.h"
#include "ferrule/view.h"

namespace ferrule::detail::cpu {

/// A view of `Size` elements that last as long as the first object. Copies share them, as on CUDA.
template <class T, int Size>
class Tile : public View<T, 1> {
 public:
  FERRULE_FORCE_INLINE Tile(const Tile& other) : View<T, 1>(other) {}
  Tile(Tile&&) = delete;  // The elements would die with the source.

#if defined(FERRULE_READING)
  FERRULE_FORCE_INLINE Tile() : View<T, 1>(memory(), {{ Size }}) {}

 private:
  FERRULE_FORCE_INLINE static T* memory() {
    T like;
    return static_cast<T*>(reading::tile(&like, Size));
  }
#else
  FERRULE_FORCE_INLINE Tile() : View<T, 1>(storage_, {{Size}}, "a tile") {
    if constexpr (kIsSafe && std::is_trivially_default_constructible_v<T>) {
      __builtin_memset(static_cast<void*>(storage_), 0, sizeof storage_);
    }
  }

 private:
  alignas(64) T storage_[Size];
#endif
};

// The loops carry no `simd` pragma: it would assert that a lambda's local arrays and its additions
// to a Sum are independent.
class Team : public TeamCalls<Team> {
 public:
  /// Calls `f(i)` for each `i` in [0, count), in any order.
  template <class F>
  FERRULE_FORCE_INLINE void for_each(std::int64_t count, F&& f) const {
    steps(count, false, f);
  }

  /// Waits for the team's other threads. The compiler places its own barriers.
  FERRULE_FORCE_INLINE void sync() const {}

  /// Zeroed memory that the team shares, until the end of the scope.
  template <class T, int Size>
  FERRULE_FORCE_INLINE Tile<T, Size> tile() const {
    static_assert(Size > 0, "a tile needs at least one element");
    static_assert(sizeof(T) * Size <= (1 << 18), "a tile holds at most 256 KiB: use Scratch");
    return {};
  }

 private:
  friend TeamCalls;

  template <class F>
  FERRULE_FORCE_INLINE static void steps(std::int64_t count, [[maybe_unused]] bool is_reduction,
                                         F&& f) {
#if defined(FERRULE_READING)
    count = reading::team_size(count);
#pragma clang loop unroll(disable)
    for (std::int64_t i = 0; i < count; ++i) {
      reading::team_step(i, is_reduction);
      f(std::int64_t{i});
    }
#else
    for (std::int64_t i = 0; i < count; ++i) f(std::int64_t{i});
#endif
  }

  template <class Reduction, class F>
  FERRULE_FORCE_INLINE static auto reduce(std::int64_t count, F& f) {
    using Value = typename Reduction::Value;
    Value total = Reduction::identity();
    std::int64_t done = 0;
#if !defined(FERRULE_READING)
    // Several sums side by side vectorise, and lose less precision than one.
    constexpr int kLanes = 32;
    if (count >= kLanes) {
      Value lanes[kLanes];
      for (Value& lane : lanes) lane = total;
      for (; done <= count - kLanes; done += kLanes) {
        for (int i = 0; i < kLanes; ++i)
          lanes[i] = Reduction::combine(lanes[i], Value(f(done + i)));
      }
      for (const Value& lane : lanes) total = Reduction::combine(total, lane);
    }
#endif
    steps(count - done, true,
          [&](std::int64_t i) { total = Reduction::combine(total, Value(f(done + i))); });
    return total;
  }
};

}  // namespace ferrule::detail::cpu
