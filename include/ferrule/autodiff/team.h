// The Team of a kernel that is being differentiated: one thread, on every platform.

#ifndef FERRULE_AUTODIFF_TEAM_H_
#define FERRULE_AUTODIFF_TEAM_H_

#include <cstdint>
#include <limits>

#include "ferrule/autodiff/math.h"
#include "ferrule/cpu/reduce.h"
#include "ferrule/cpu/team.h"
#include "ferrule/reductions.h"

namespace ferrule::detail::ad {

template <class T>
FERRULE_FORCE_INLINE void set_plain(T& x, Plain<T> value) {
  if constexpr (IsActive<T>) {
    ad::set_plain(x.value, value);
  } else {
    x = value;
  }
}

/// The largest or smallest term. Terms that tie share the derivative equally, as in `jnp.max`.
template <bool Larger, class T, class F>
FERRULE_FORCE_INLINE T shared_extreme(std::int64_t count, F& f) {
  Plain<T> best = (Larger ? -1 : 1) * std::numeric_limits<Plain<T>>::infinity();
  T total = 0;
  std::int64_t ties = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const T term = f(std::int64_t{i});
    if (term == best) {
      total += term;
      ++ties;
    } else if ((Larger ? term > best : term < best) || term != term) {
      best = plain(term);
      total = term;
      ties = 1;
    }
  }
  if (ties == 0) return best;
  if (ties > 1) total /= ties;
  set_plain(total, best);
  return total;
}

template <bool Larger, class T>
using Extreme = std::conditional_t<Larger, Largest<T>, Smallest<T>>;

/// How a method runs a Team's loops. This one needs to know nothing of them.
struct PlainLoops {
  template <class F>
  FERRULE_FORCE_INLINE static void for_each(PlainLoops*, std::int64_t count, F& f) {
    for (std::int64_t i = 0; i < count; ++i) f(std::int64_t{i});
  }

  template <class F>
  FERRULE_FORCE_INLINE static auto sum(PlainLoops*, std::int64_t count, F& f) {
    return cpu::reduce<Add<Term<F>>>(count, f);
  }

  template <bool Larger, class F>
  FERRULE_FORCE_INLINE static auto extreme(PlainLoops*, std::int64_t count, F& f) {
    using T = Term<F>;
    if constexpr (IsActive<T>) {
      return shared_extreme<Larger, T>(count, f);
    } else {
      return cpu::reduce<Extreme<Larger, T>>(count, f);
    }
  }
};

/// A kernel names one type of Team, so `Loops` also serves other methods, by a null pointer.
template <class Loops>
class SerialTeam {
 public:
  SerialTeam() = default;
  FERRULE_FORCE_INLINE explicit SerialTeam(Loops* loops) : loops_(loops) {}

  template <class F>
  FERRULE_FORCE_INLINE void for_each(std::int64_t count, F&& f) const {
    Loops::for_each(loops_, count, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE auto sum(std::int64_t count, F&& f) const {
    return Loops::sum(loops_, count, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE auto max(std::int64_t count, F&& f) const {
    return Loops::template extreme<true>(loops_, count, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE auto min(std::int64_t count, F&& f) const {
    return Loops::template extreme<false>(loops_, count, f);
  }

  template <class F>
  FERRULE_FORCE_INLINE void once(F&& f) const {
    f();
  }

  FERRULE_FORCE_INLINE void sync() const {}

  template <class T, int Size>
  FERRULE_FORCE_INLINE cpu::Tile<T, Size> tile() const {
    return {};
  }

 private:
  Loops* loops_ = nullptr;
};

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_TEAM_H_
