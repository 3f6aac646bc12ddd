// The loops of a reversed kernel, in forms that vectorise.

#ifndef FERRULE_AUTODIFF_REVERSAL_LOOPS_H_
#define FERRULE_AUTODIFF_REVERSAL_LOOPS_H_

#include <cstdint>

#include "ferrule/autodiff/reversal/memory.h"

namespace ferrule::detail::ad::reversal {

template <class I>
struct Range {
  I begin, end;
};

/// Of `for (I i = begin; i < end; ++i)`.
template <class I, class Begin, class End>
requires std::is_integral_v<End> FERRULE_FORCE_INLINE Range<I> range(Begin begin, End end) {
  const auto first = static_cast<I>(begin);
  using Both = std::common_type_t<I, End>;
  return {first, static_cast<Both>(first) < static_cast<Both>(end) ? static_cast<I>(end) : first};
}

/// A sum in `Lanes` parts. Any but a `T` keeps the order of its additions.
template <class X, int Lanes>
struct Parts {
  FERRULE_FORCE_INLINE explicit Parts(X& whole) : total(whole) {}
  FERRULE_FORCE_INLINE Parts& lane(int) { return *this; }
  X& total;
};

template <IsActive T, int Lanes>
struct Parts<T, Lanes> {
  using F = Plain<T>;

  struct Lane {
    FERRULE_FORCE_INLINE ~Lane() { part = total.value; }
    F& part;
    T total;
  };

  FERRULE_FORCE_INLINE explicit Parts(T& whole) : total(whole) {
    for (F& part : parts) part = zero<F>();
  }
  FERRULE_FORCE_INLINE ~Parts() { total.value += cpu::fold<Add<F>, Lanes>(parts); }
  FERRULE_FORCE_INLINE Lane lane(int number) { return {parts[number], parts[number]}; }

  T& total;
  alignas(64) F parts[Lanes];
};

/// Calls `body(i, totals...)`, which only adds to the totals.
template <int Lanes, class I, class Body, class... X>
FERRULE_FORCE_INLINE void sweep(Range<I> counts, Body body, X&... totals) {
  I i = counts.begin;
  if constexpr ((IsActive<X> || ...)) {
    if (counts.end - i >= Lanes) {
      [&](auto&&... parts) {
        for (; i <= counts.end - Lanes; i += Lanes) {
#pragma GCC unroll 1
          for (int lane = 0; lane < Lanes; ++lane) {
            [&](auto&&... own) { body(i + lane, own.total...); }(parts.lane(lane)...);
          }
        }
      }(Parts<X, Lanes>(totals)...);
    }
  }
  for (; i < counts.end; ++i) body(i, totals...);
}

/// In the order of the kernel's own `team.sum`.
template <class T, class Terms>
FERRULE_FORCE_INLINE T team_sum(Range<std::int64_t> counts, Terms term) {
  auto value = [&](std::int64_t i) { return plain(term(i)); };
  return cpu::reduce<Add<Plain<T>>>(counts.end, value);
}

template <int Longest, class I, class Body>
FERRULE_FORCE_INLINE void in_pieces(Range<I> counts, Body body) {
  while (counts.begin < counts.end) {
    const I end = counts.end - counts.begin > Longest ? counts.begin + Longest : counts.end;
    body(Range<I>{std::exchange(counts.begin, end), end});
  }
}

// A loop of `best = choose(best, term(i))`, where `choose` picks the larger or the smaller. The
// ways to write that differ only for ties and NaN, which take the slow path.

template <bool Larger>
struct TeamChoice {
  template <class T>
  FERRULE_FORCE_INLINE T operator()(const T& best, const auto& term) const {
    return Extreme<Larger, Plain<T>>::combine(plain(best), plain(term));
  }
};

template <bool Larger, class T>
FERRULE_FORCE_INLINE T worst() {
  return Extreme<Larger, Plain<T>>::identity();
}

template <bool Larger, class I, class T, class Choose, class Terms>
FERRULE_FORCE_INLINE void keep_best(Range<I> counts, T& best, Choose choose, Terms term) {
  if (counts.begin == counts.end) return;
  auto value = [&](std::int64_t i) { return plain(term(static_cast<I>(counts.begin + i))); };
  const auto found = cpu::reduce<Extreme<Larger, Plain<T>>>(counts.end - counts.begin, value);
  if (std::is_same_v<Choose, TeamChoice<Larger>> || (found == found && best == best)) {
    best = choose(best, T(found));
  } else {
    for (I i = counts.begin; i < counts.end; ++i) best = choose(best, term(i));
  }
}

/// Replaces each of `terms` by its adjoint. `bests` has room for as many.
template <class T, class Choose, class F>
[[gnu::noinline]] T share_in_order(std::int64_t count, T best, Choose choose, T adjoint, F* terms,
                                   F* bests) {
  for (std::int64_t i = 0; i < count; ++i) {
    bests[i] = best.value;
    best = choose(best, T(terms[i]));
  }
  for (std::int64_t i = count; i-- > 0;) {
    T share = reversal::adjoint<T>();
    pull_back(take(adjoint), choose, operand(T(bests[i]), adjoint), operand(T(terms[i]), share));
    terms[i] = share.value;
  }
  return adjoint;
}

/// The same for a Team. As on the tape, the last NaN takes all.
template <class F>
[[gnu::noinline]] void share_equally(std::int64_t count, F best, F adjoint, F* terms) {
  std::int64_t ties = 0, last_nan = -1;
  for (std::int64_t i = 0; i < count; ++i) {
    ties += terms[i] == best;
    if (terms[i] != terms[i]) last_nan = i;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    terms[i] = terms[i] == best ? adjoint / static_cast<F>(ties) : i == last_nan ? adjoint : 0;
  }
}

/// The reverse of `keep_best`: calls `back(i, share)` for each term that has a share of `adjoint`.
/// The terms are stored, as two copies of their code may round differently.
template <bool Larger, int Number, class I, class T, class Choose, class Terms, class A, class Back>
FERRULE_FORCE_INLINE void share_best(Range<I> counts, const T& start, Choose choose, Terms term,
                                     A& adjoint, Back back) {
  if constexpr (IsActive<T>) {
    using F = Plain<T>;
    const std::int64_t count = counts.end - counts.begin;
    if (count == 0 || adjoint == 0) return;
    F* const terms = array_in<F>(numbered_block<Number>, 2 * count);
    for (std::int64_t i = 0; i < count; ++i)
      terms[i] = term(static_cast<I>(counts.begin + i)).value;
    auto stored = [&](std::int64_t i) { return terms[i]; };
    const F best = cpu::reduce<Extreme<Larger, F>>(count, stored);
    using Count = std::conditional_t<sizeof(F) == 4, std::uint32_t, std::uint64_t>;
    Count ties = 0, place = 0;
    for (Count i = 0; i < static_cast<Count>(count); ++i) {
      ties += terms[i] == best;
      place += terms[i] == best ? i : 0;
    }
    std::int64_t first = 0, last = count;
    if (ties == 1 && count <= INT32_MAX && (Larger ? best > start : best < start)) {
      last = (first = place) + 1;
      terms[first] = take(adjoint).value;
    } else if constexpr (std::is_same_v<Choose, TeamChoice<Larger>>) {
      share_equally(count, best, take(adjoint).value, terms);
    } else {
      adjoint = share_in_order(count, start, choose, adjoint, terms, terms + count);
    }
    for (std::int64_t i = first; i < last; ++i) {
      if (terms[i] != 0) back(static_cast<I>(counts.begin + i), T(terms[i]));
    }
  }
}

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_LOOPS_H_
