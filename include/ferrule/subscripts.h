// The ways to name an element or a row of an array, each with the line that does so.

#pragma once

#include "ferrule/point.h"

namespace ferrule::detail {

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
      : point(copy_of(point)), at{file, line} {}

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
