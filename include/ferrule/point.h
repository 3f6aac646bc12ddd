// Points: the value of an Index parameter, and the ways to name an element or a row of an array.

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

struct SourceLine {
  const char* file;
  int line;
};

/// The first index of `x(i, j)`. An operator can have no default arguments, but the conversion to
/// this can, and so learns the caller's line.
struct FirstIndex {
  // With a constraint on `I`, nvcc would give the line of this declaration.
  template <class I>
  FERRULE_FORCE_INLINE FirstIndex(const I& index, const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE())
      : value(point_of<1>(index)), at{file, line} {}

  std::int64_t value;
  SourceLine at;
};

/// The same for `x(at)`, with several axes.
template <int Rank>
struct WholeIndex {
  FERRULE_FORCE_INLINE WholeIndex(const Point<Rank>& point, const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE())
      : point(point), at{file, line} {}

  Point<Rank> point;
  SourceLine at;
};

/// Gives an array its `x(i, j)`, `x(at)` and `x[i]`, which call its `element`. A `Point` fits
/// both forms, and takes the one that is no template.
template <class Array, int Rank, class Element>
class Subscripts {
 public:
  template <class... I>
  FERRULE_FORCE_INLINE Element operator()(FirstIndex first, const I&... rest) const {
    return array().element(point_of<Rank>(first.value, rest...), first.at);
  }

  FERRULE_FORCE_INLINE Element operator()(WholeIndex<Rank> index) const requires(Rank > 1) {
    return array().element(index.point, index.at);
  }

  /// With several axes, the view of one row.
  template <class = void>
  FERRULE_FORCE_INLINE decltype(auto) operator[](FirstIndex index) const {
    if constexpr (Rank == 1) {
      return (*this)(index);
    } else {
      return array().row(index);
    }
  }

  FERRULE_FORCE_INLINE Element operator[](WholeIndex<Rank> index) const requires(Rank > 1) {
    return (*this)(index);
  }

 private:
  FERRULE_FORCE_INLINE const Array& array() const { return static_cast<const Array&>(*this); }
};

}  // namespace ferrule::detail

template <int Rank>
struct std::tuple_size<ferrule::detail::Point<Rank>> : std::integral_constant<std::size_t, Rank> {};

template <std::size_t Axis, int Rank>
struct std::tuple_element<Axis, ferrule::detail::Point<Rank>> : std::type_identity<std::int64_t> {};
