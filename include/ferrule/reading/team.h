// A Team, as the compiler reads it: ordinary loops, with a mark. Whatever LLVM makes of them, they
// still mean what one thread would do. `cpu/team.h` documents the calls.

#pragma once

#include "ferrule/reading/markers.h"
#include "ferrule/reductions.h"
#include "ferrule/view.h"

namespace ferrule::detail::reading {

template <class T, int Size>
class Tile : public View<T, 1> {
 public:
  FERRULE_FORCE_INLINE Tile() : View<T, 1>(memory(), {{Size}}) {}
  FERRULE_FORCE_INLINE Tile(const Tile& other) : View<T, 1>(other) {}
  Tile(Tile&&) = delete;

 private:
  FERRULE_FORCE_INLINE static T* memory() {
    T like;
    return static_cast<T*>(tile(&like, Size));
  }
};

class Team : public Reductions<Team> {
 public:
  template <class F>
  FERRULE_FORCE_INLINE void for_each(int64_t count, F&& f) const {
    steps(count, false, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE void once(F&& f) const {
    for_each(1, [&](int64_t) { f(); });
  }

  /// The compiler places the barriers.
  FERRULE_FORCE_INLINE void sync() const {}

  template <class T, int Size>
  FERRULE_FORCE_INLINE Tile<T, Size> tile() const {
    static_assert(Size > 0, "a tile needs at least one element");
    static_assert(sizeof(T) * Size <= (1 << 18), "a tile holds at most 256 KiB: use Scratch");
    return {};
  }

 private:
  friend Reductions;

  template <class F>
  FERRULE_FORCE_INLINE static void steps(int64_t count, bool is_reduction, F&& f) {
    count = team_size(count);
#pragma clang loop unroll(disable)
    for (int64_t i = 0; i < count; ++i) {
      team_step(i, is_reduction);
      f(int64_t{i});
    }
  }

  template <class Reduction, class F>
  FERRULE_FORCE_INLINE auto reduce(int64_t count, F& f) const {
    using Value = typename Reduction::Value;
    Value total = Reduction::identity();
    steps(count, true, [&](int64_t i) { total = Reduction::combine(total, Value(f(int64_t{i}))); });
    return total;
  }
};

}  // namespace ferrule::detail::reading
