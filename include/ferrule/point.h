// The value of an Index parameter: one point of a grid.

#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ferrule/config.h"

namespace ferrule::detail {

template <int Rank>
struct Point {
  std::int64_t coordinates[Rank];

  FERRULE_FORCE_INLINE std::int64_t operator[](int axis) const { return coordinates[axis]; }

  /// For `auto [i, j] = at`.
  template <std::size_t Axis>
  FERRULE_FORCE_INLINE std::int64_t get() const {
    return coordinates[Axis];
  }

  FERRULE_FORCE_INLINE operator std::int64_t() const {
    static_assert(Rank == 1, "an Index with several axes is no integer: write auto [i, j] = at");
    return coordinates[0];
  }
};

/// Copies one coordinate at a time. GCC sees through a copy of the whole too late to notice
/// that two arrays share an extent.
template <int Rank, int... Axis>
FERRULE_FORCE_INLINE void copy_point(Point<Rank>& to, const Point<Rank>& from,
                                     std::integer_sequence<int, Axis...>) {
  ((to.coordinates[Axis] = from.coordinates[Axis]), ...);
}

template <int Rank>
FERRULE_FORCE_INLINE Point<Rank> copy_of(const Point<Rank>& from) {
  Point<Rank> to;
  copy_point(to, from, std::make_integer_sequence<int, Rank>());
  return to;
}

/// All but the first coordinate.
template <int Rank>
FERRULE_FORCE_INLINE Point<Rank - 1> rest_of(const Point<Rank>& from) {
  Point<Rank - 1> to;
  for (int axis = 1; axis < Rank; ++axis) to.coordinates[axis - 1] = from[axis];
  return to;
}

template <class I>
inline constexpr bool kIsIndex =
    std::is_integral_v<I> || std::is_enum_v<I> || std::is_same_v<I, Point<1>>;

/// The point that `x(i, j)` or `x(at)` names.
template <int Rank, class... I>
FERRULE_FORCE_INLINE Point<Rank> point_of(const I&... index) {
  if constexpr (sizeof...(I) == 1 && (std::is_same_v<I, Point<Rank>> && ...)) {
    return {index...};
  } else {
    static_assert(sizeof...(I) == Rank, "an array takes one index for each of its dims");
    static_assert((kIsIndex<I> && ...), "an index must be an integer: round it and cast it");
    return {{static_cast<std::int64_t>(index)...}};
  }
}

}  // namespace ferrule::detail

template <int Rank>
struct std::tuple_size<ferrule::detail::Point<Rank>> {
  static constexpr std::size_t value = Rank;
};

template <std::size_t Axis, int Rank>
struct std::tuple_element<Axis, ferrule::detail::Point<Rank>> {
  using type = std::int64_t;
};
