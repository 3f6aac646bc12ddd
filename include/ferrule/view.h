// A row-major view of one batch member's array.

#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "ferrule/config.h"
#include "ferrule/point.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/markers.h"
#else
#include "ferrule/bounds.h"
#endif

namespace ferrule::detail {

#if defined(FERRULE_READING)
// The compiler knows each array's name, and adds the checks itself.
struct ArrayName {
  ArrayName(const char*) {}
};

template <int Rank>
const Point<Rank>& in_range(ArrayName, const Point<Rank>& point, const Point<Rank>&, SourceLine) {
  return point;
}

void check_axis(const auto&...) {}

inline constexpr auto flat_index = reading::axis;
#else
using ArrayName = const char*;

FERRULE_FORCE_INLINE std::int64_t flat_index(std::int64_t outer, std::int64_t index,
                                             std::int64_t extent) {
  return outer * extent + index;
}
#endif

template <int Rank>
class Shape {
 public:
  FERRULE_FORCE_INLINE Shape(const Point<Rank>& extents, ArrayName name, std::int64_t row = 0)
      : row_(row), name_(name) {
    copy_point(extents_, extents, std::make_integer_sequence<int, Rank>());
  }

  /// The length of an axis. Negative axes count from the last, as in NumPy.
  FERRULE_FORCE_INLINE std::int64_t shape(int axis, const char* file = __builtin_FILE(),
                                          int line = __builtin_LINE()) const {
    if constexpr (kIsSafe) check_axis(name_, axis, extents_, SourceLine{file, line});
    return extents_[axis < 0 ? axis + Rank : axis];
  }

  /// The number of elements.
  template <int Axis = Rank - 1>
  FERRULE_FORCE_INLINE std::int64_t size() const {
    if constexpr (Axis > 0) return size<Axis - 1>() * extents_[Axis];
    return extents_[0];
  }

 protected:
  FERRULE_FORCE_INLINE Shape<Rank - 1> of_row(FirstIndex index) const {
    const Point<1> at = in_range<1>(name_, {{index.value}}, {{extents_[0]}}, index.at);
    return {rest_of(extents_), name_, flat_index(row_, at[0], extents_[0])};
  }

  // Recursion rather than a loop: it is gone before the optimiser splits up the structs.
  template <int Axis = Rank - 1>
  FERRULE_FORCE_INLINE std::int64_t offset(const Point<Rank>& at) const {
    std::int64_t outer = row_;
    if constexpr (Axis > 0) outer = offset<Axis - 1>(at);
    return flat_index(outer, at[Axis], extents_[Axis]);
  }

  Point<Rank> extents_;
  std::int64_t row_;  // Which row of a larger array this is. So each axis keeps its check.
  ArrayName name_;
};

/// Copying a view copies no element. `T` is const for an `In`.
template <class T, int Rank>
class View : public Shape<Rank>, public Subscripts<View<T, Rank>, Rank, T&> {
 public:
  FERRULE_FORCE_INLINE View(T* data, const Point<Rank>& extents, const char* name = "an array")
      : Shape<Rank>(extents, name), data_(data) {}

  /// A helper that takes an `In` also takes an `Out`.
  template <class U>
  requires std::is_same_v<const U, T> FERRULE_FORCE_INLINE View(const View<U, Rank>& other)
      : Shape<Rank>(other), data_(other.data_) {}

  // Assigning would only redirect the view, and leave the result unwritten.
  View(const View&) = default;
  View& operator=(const View&) = delete;

  FERRULE_FORCE_INLINE T* data() const { return data_ + this->row_ * this->size(); }
  FERRULE_FORCE_INLINE T* begin() const { return data(); }
  FERRULE_FORCE_INLINE T* end() const { return data() + this->size(); }

 private:
  friend Subscripts<View, Rank, T&>;
  template <class, int>
  friend class View;

  FERRULE_FORCE_INLINE View(const Shape<Rank>& shape, T* data) : Shape<Rank>(shape), data_(data) {}

  FERRULE_FORCE_INLINE auto row(FirstIndex index) const {
    return View<T, Rank - 1>(this->of_row(index), data_);
  }

  FERRULE_FORCE_INLINE T& element(const Point<Rank>& point, [[maybe_unused]] SourceLine at) const {
#if defined(__CUDACC__) && defined(FERRULE_HOST_OPS)
    FERRULE_ON_DEVICE_ELSE(void(), cuda::refuse_host_access());
#endif
    return data_[this->offset(kIsSafe ? in_range(this->name_, point, this->extents_, at) : point)];
  }

  T* data_;
};

}  // namespace ferrule::detail
