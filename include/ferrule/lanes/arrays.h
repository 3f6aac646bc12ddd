// Indexing by a gang: views, tables, local arrays and sums.
//
// Offsets between lanes have 32 bits. The launch loop sees to it that every valid one fits.

#ifndef FERRULE_LANES_ARRAYS_H_
#define FERRULE_LANES_ARRAYS_H_

#include "ferrule/lanes/records.h"
#include "ferrule/lanes/transfer.h"
#include "ferrule/sum.h"
#include "ferrule/team.h"
#include "ferrule/view.h"

namespace ferrule::detail::lanes {

/// The views of consecutive batch members: the first one's, and the distance to the next.
template <class V>
struct Members : V {
  int32_t stride;
};

template <class V>
struct ScalarOf<Members<V>> {
  using Type = V;
};

/// The members' views, copied so that element `k` of each lies at `data()[k * kGang + lane]`.
template <class V>
struct Staged : V {};

template <class V>
struct ScalarOf<Staged<V>> {
  using Type = V;
};

template <class V>
inline constexpr bool kIsStaged = false;
template <class V>
inline constexpr bool kIsStaged<Staged<V>> = true;

/// A view that the gang shares, with a staged copy of the rows from `first` on.
template <class V>
struct RowsAtPoints : V {
  decltype(std::declval<V>().data()) staged;
  int64_t first;
};

template <class T>
inline constexpr bool kIsHandle = std::is_array_v<T> || std::is_pointer_v<T>;
template <class T, int Rank>
inline constexpr bool kIsHandle<View<T, Rank>> = true;
template <class T, int Rank>
inline constexpr bool kIsHandle<SumView<T, Rank>> = true;
template <class V>
inline constexpr bool kIsHandle<RowsAtPoints<V>> = true;
template <int Rank>
inline constexpr bool kIsHandle<Point<Rank>> = true;
template <>
inline constexpr bool kIsHandle<Team> = true;

/// Passes an array or a point to a helper's parameter `P`, which must not convert it to a class.
template <class P, class A>
FERRULE_FORCE_INLINE A& handle(A& argument) {
  static_assert(kIsHandle<std::remove_cvref_t<P>>, "a helper turns an array into another type");
  return argument;
}

/// Where the lanes' elements lie in a view: at `common + offsets`.
struct Place {
  int64_t common = 0;
  Flags offsets{};
  bool is_run = true;  // Whether `offsets` counts the lanes. It is known at little or no cost.
};

template <class V, class... I>
FERRULE_FORCE_INLINE Place locate(const V& view, const I&... index) {
  Place at{0, {}, !Varying<V>};
  int axis = 0;
  const auto add = [&]<class A>(const A& i) FERRULE_INLINED {
    static_assert(std::is_integral_v<Scalar<A>> || std::is_enum_v<A>);
    const int64_t extent = view.shape(axis++);
    at.common *= extent;
    at.offsets = at.offsets * Flags::of(static_cast<int32_t>(extent));
    at.is_run &= (axis == sizeof...(I)) == Varying<A>;
    if constexpr (!Varying<A>) {
      at.common += static_cast<int64_t>(i);
    } else if constexpr (kIsRamp<A>) {
      at.common += i.first;
      at.offsets = at.offsets + Flags::lane_numbers();
    } else {
      at.offsets = at.offsets + spread<int32_t>(i).held;
      at.is_run = false;
    }
  };
  (add(index), ...);
  if constexpr (kIsStaged<V>) {
    at.common *= kGang;
    at.offsets = at.offsets * Flags::of(kGang) + Flags::lane_numbers();
  } else if constexpr (Varying<V>) {
    at.offsets = at.offsets + Flags::lane_numbers() * Flags::of(view.stride);
  }
  return at;
}

FERRULE_FORCE_INLINE Flags offsets_of(const Place& at) {
  return at.offsets + Flags::of(static_cast<int32_t>(at.common));
}

/// Whether the running lanes' offsets follow on from the first lane's, which may be idle.
FERRULE_FORCE_INLINE bool is_run(const Mask& on, const Flags& offsets) {
  // Near the end of the range, a run would wrap where an address does not.
  const int32_t first = offsets.r[0][0];
  Flags run = Flags::of(first) + Flags::lane_numbers();
  return first <= INT32_MAX - kGang && !(on.held & ~offsets.equal(run)).any();
}

template <class A>
FERRULE_FORCE_INLINE auto plain(const A& index) {
  if constexpr (MostlyRamp<A>) {
    return Ramp<Scalar<A>>{index.first};
  } else {
    return index;
  }
}

template <class A>
FERRULE_FORCE_INLINE bool is_plain(const A& index) {
  if constexpr (MostlyRamp<A>) return index.is_ramp();
  return true;
}

template <class T>
[[gnu::noinline, gnu::pure]] Lanes<T> gather_at_border(const T* from,
                                                       const Flags& offsets) noexcept {
  return gather({Truths::of(-1)}, from, offsets);
}

/// Consecutive elements from `first` on. If all lie inside a read-only view, idle lanes load theirs
/// too: the load then need not wait for the mask, which in a loop depends on the last step.
template <class V>
FERRULE_FORCE_INLINE auto load_row(const Mask& on, const V& view, int64_t first) {
  using T = std::remove_pointer_t<decltype(view.data())>;
  constexpr bool kIsFree = kHasMaskedMoves && Direct<std::remove_const_t<T>> && kEarlyMasks;
  if constexpr (!Varying<V> && std::is_const_v<T> && !kIsFree) {
    const int64_t room = view.size() - kGang + 1, starts = room & ~(room >> 63);
    if (__builtin_expect(static_cast<uint64_t>(first) < static_cast<uint64_t>(starts), true)) {
      return load_whole(view.data() + first);
    }
  }
  return load_run(on, view.data() + first);
}

/// The elements of a row at a clamped index: a run, with the element at a bound beside it.
template <class T, class I>
FERRULE_FORCE_INLINE Lanes<T> load_at_border(const Mask& on, const T* row,
                                             const Clamped<I>& index) {
  const Ramp<I> ramp{index.first};
  Mask below = where(on, ramp < index.low), above = where(on, ramp > index.high);
  Lanes<T> values = load_run(unless(unless(on, below), above), row + index.first);
  if (any(below)) set(below, values, row[index.low]);
  if (any(above)) set(above, values, row[index.high]);
  return values;
}

template <class T, class I>
[[gnu::noinline, gnu::pure]] Lanes<T> gather_wrapped(Mask on, const T* row,
                                                     Wrapped<I> index) noexcept {
  return gather(on, row, spread<int32_t>(index).held);
}

/// At a wrapped index: the end of the row, and then its start.
template <class T, class I>
FERRULE_FORCE_INLINE Lanes<T> load_at_border(const Mask& on, const T* row,
                                             const Wrapped<I>& index) {
  if (index.first < 0) return gather_wrapped(on, row, index);
  Mask before = first_lanes(index.period - index.first);
  return select(before, load_run(where(on, before), row + index.first),
                load_run(unless(on, before), row + index.first - index.period));
}

/// With `Likely`, offsets are often consecutive, as a wrapped or rounded coordinate's are.
template <bool Likely, class V, class... I>
FERRULE_FORCE_INLINE auto load(const Mask& on, const V& view, const I&... index) {
  if constexpr (kIsStaged<V> && !(Varying<I> || ...)) {
    return load_whole(view.data() + locate(view, index...).common);
  } else if constexpr (Likely && (MostlyRamp<I> || ...)) {
    if (__builtin_expect((is_plain(index) && ...), true)) {
      return load<Likely>(on, view, plain(index)...);
    }
    auto last = (void(0), ..., index);
    if constexpr (kHasMaskedMoves && MostlyRamp<decltype(last)> &&
                  (Varying<V> + ... + Varying<I>) == 1) {
      const int64_t row = locate(view, plain(index)...).common - last.first;
      return load_at_border(on, view.data() + row, last);
    } else {
      Flags offsets = offsets_of(locate(view, index...));
      return gather_at_border(view.data(), pick(on.held, offsets, Flags{}));
    }
  } else {
    Place at = locate(view, index...);
    if (at.is_run) return load_row(on, view, at.common);
    if (Likely && __builtin_expect(is_run(on, at.offsets), true)) {
      return load_run(on, view.data() + at.common + at.offsets.r[0][0]);
    }
    return gather(on, view.data(), offsets_of(at));
  }
}

template <bool Likely, class V, class J, class... I>
requires(!(Varying<I> || ...)) FERRULE_FORCE_INLINE
    auto load(const Mask& on, const RowsAtPoints<V>& view, const Ramp<J>& row, const I&... rest) {
  const V& whole = view;
  if (row.first != view.first) return load<Likely>(on, whole, row, rest...);
  return load_whole(view.staged + locate(whole, 0, rest...).common * kGang);
}

/// Before it is known which lanes will want it: those that lie outside the view get junk.
template <class V, class... I>
FERRULE_FORCE_INLINE auto load_ahead(const Mask& on, const V& view, const I&... index) {
  const uint64_t size = view.size() * (kIsStaged<V> ? kGang : 1);
  if constexpr (kIsStaged<V> && !(Varying<I> || ...)) {
    const uint64_t at = locate(view, index...).common;
    if (at >= size) return decltype(load_whole(view.data())){};
    return load_whole(view.data() + at);
  } else {
    Flags offsets = offsets_of(locate(view, index...)), own = offsets;
    if constexpr (Varying<V> && !kIsStaged<V>)
      own = own - Flags::lane_numbers() * Flags::of(view.stride);
    Mask inside{on.held & Words::from(own).below(Words::of(size))};
    return only(inside, [&](const Mask& some)
                            FERRULE_INLINED { return gather(some, view.data(), offsets); });
  }
}

template <bool Likely, class V, class A, class... I>
requires(!((Varying<V> || Varying<A>) || ... || Varying<I>)) FERRULE_FORCE_INLINE
    auto store(const Mask&, const A& value, const V& view, const I&... index) {
  using T = std::remove_pointer_t<decltype(view.data())>;
  return lanes_of(view(index...) = static_cast<T>(value));
}

template <bool Likely, class V, class A, class... I>
FERRULE_FORCE_INLINE auto store(const Mask& on, const A& value, const V& view, const I&... index) {
  Place at = locate(view, index...);
  auto* const base = view.data() + at.common;
  auto stored = spread<std::remove_pointer_t<decltype(view.data())>>(value);
  if constexpr (kIsStaged<V> && !(Varying<I> || ...)) {
    // A later load would wait long for a masked store.
    store_whole(base, select(on, stored, load_whole(base)));
  } else if (at.is_run) {
    store_run(on, base, stored);
  } else if (Likely && is_run(on, at.offsets)) {
    store_run(on, base + at.offsets.r[0][0], stored);
  } else {
    scatter(on, base, at.offsets, stored);
  }
  return stored;
}

/// An element of a C array, which may hold lanes, at an index that differs between lanes.
template <class T, std::size_t Size, class I>
FERRULE_FORCE_INLINE auto element(const Mask& on, const T (&array)[Size], const I& index) {
  Flags offsets = spread<int32_t>(index).held;
  if constexpr (!Varying<T>) {
    return gather(on, array, offsets);
  } else if constexpr (Direct<Scalar<T>> && !Long<Scalar<T>>) {
    const auto* values = reinterpret_cast<const Scalar<T>*>(array);
    return gather(on, values, offsets * Flags::of(kGang) + Flags::lane_numbers());
  } else {
    static_assert(Size <= 32, "a long local array has an index that differs between invocations");
    T found = array[0];
    for (int i = 1; i < int{Size}; ++i)
      found = select({offsets.equal(Flags::of(i))}, array[i], found);
    return found;
  }
}

template <class T, std::size_t Size, class I, class A>
FERRULE_FORCE_INLINE Lanes<T> set_element(const Mask& on, const A& value, Lanes<T> (&array)[Size],
                                          const I& index) {
  Lanes<T> stored = spread<T>(value);
  Lanes<int32_t> at = spread<int32_t>(index);
  if constexpr (Direct<T> && !Long<T> && Size > 8) {
    scatter(on, reinterpret_cast<T*>(array), (at * kGang).held + Flags::lane_numbers(), stored);
  } else {
    static_assert(Size <= 32, "a long local array has an index that differs between invocations");
    for (int i = 0; i < int{Size}; ++i) set(where(on, at == i), array[i], stored);
  }
  return stored;
}

/// A scalar `Sum`: each lane's own total.
template <class T>
struct Total {
  Lanes<Compute<T>>* terms;
};

template <class T>
struct ScalarOf<Total<T>> {
  using Type = SumView<T, 0>;
};

/// The sums of consecutive batch members, which `at(lane)` gives. They may all be one array.
template <class V, class At>
struct Sums : V {
  At at;
  bool shared;
};

template <class V, class At>
struct ScalarOf<Sums<V, At>> {
  using Type = V;
};

/// `sum += value`, or with `Negate`, `sum -= value`.
template <bool Negate, class T, class A>
FERRULE_FORCE_INLINE void add(const Mask& on, const A& value, const Total<T>& sum) {
  auto term = spread<Compute<T>>(value);
  set(on, *sum.terms, Negate ? *sum.terms - term : *sum.terms + term);
}

template <class T>
FERRULE_FORCE_INLINE T total_of(const Mask& on, const Lanes<T>& terms) {
  Spilled<T> values(select(on, terms, Lanes<T>{}));
  return cpu::fold<Add<typename Spilled<T>::Stored>, kGang>(values.values);
}

template <bool Negate, class T, int Rank, class At, class A, class... I>
FERRULE_FORCE_INLINE void add(const Mask& on, const A& value, const Sums<SumView<T, Rank>, At>& sum,
                              const I&... index) {
  auto given = spread<Compute<T>>(value);
  auto terms = Negate ? spread<Compute<T>>(-given) : given;
  if constexpr (!(Varying<I> || ...) && Direct<Compute<T>>) {
    if (sum.shared) return sum(index...) += total_of(on, terms);
  }
  [&](const auto& term, const auto&... at) {
    for_each_lane(on, [&](int lane) { sum.at(lane)(at(lane)...) += term(lane); });
  }(by_lane(terms), by_lane(index)...);
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_ARRAYS_H_
