// A row-major view of one batch member's array.

#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "ferrule/config.h"
#include "ferrule/point.h"

#if defined(__CUDACC__) && defined(FERRULE_HOST_OPS)
#include "ferrule/cuda/host_access.h"
#endif

#if defined(FERRULE_READING)
#include "ferrule/reading/markers.h"
#else
#include "ferrule/bounds.h"
#endif

namespace ferrule::detail {

#if defined(FERRULE_READING)
// As in ferrule/bounds.h, but the compiler finds the line itself, and adds the checks.
struct FirstIndex {
  template <class I>
  FERRULE_FORCE_INLINE FirstIndex(const I& index) : value(point_of<1>(index)) {}

  std::int64_t value;
};

template <class Array, int Rank, class Element>
class Subscripts {
 public:
  template <class... I>
  FERRULE_FORCE_INLINE Element operator()(const I&... index) const {
    return static_cast<const Array&>(*this).element(point_of<Rank>(index...));
  }

  template <class I>
  FERRULE_FORCE_INLINE decltype(auto) operator[](const I& index) const {
    if constexpr (std::is_same_v<I, Point<Rank>>) {
      return (*this)(index);
    } else if constexpr (Rank == 1) {
      return (*this)(FirstIndex(index).value);
    } else {
      return static_cast<const Array&>(*this).row(index);
    }
  }
};
#endif

template <int Rank>
class Shape {
 public:
#if defined(FERRULE_READING)
  FERRULE_FORCE_INLINE Shape(const Point<Rank>& extents, const char*) : extents_(extents) {}

  FERRULE_FORCE_INLINE std::int64_t shape(int axis) const {
    return extents_[axis < 0 ? axis + Rank : axis];
  }
#else
  /// `name` is for messages.
  FERRULE_FORCE_INLINE Shape(const Point<Rank>& extents, const char* name) : name_(name) {
    copy_point(extents_, extents, std::make_integer_sequence<int, Rank>());
  }

  /// The length of an axis. Negative axes count from the last, as in NumPy.
  FERRULE_FORCE_INLINE std::int64_t shape(int axis, const char* file = __builtin_FILE(),
                                          int line = __builtin_LINE()) const {
    if constexpr (kIsSafe) check_axis(name_, axis, extents_, {file, line});
    return extents_[axis < 0 ? axis + Rank : axis];
  }
#endif

  /// The number of elements.
  FERRULE_FORCE_INLINE std::int64_t size() const { return size_through<Rank - 1>(); }

 protected:
  template <int>
  friend class Shape;

  FERRULE_FORCE_INLINE Shape<Rank - 1> of_row(FirstIndex index) const {
#if defined(FERRULE_READING)
    Shape<Rank - 1> row(rest_of(extents_), "");
    row.row_ = reading::axis(row_, index.value, extents_[0]);
#else
    Shape<Rank - 1> row(rest_of(extents_), name_);
    const Point<1> at = in_range(name_, Point<1>{{index.value}}, {{extents_[0]}}, index.at);
    row.row_ = row_ * extents_[0] + at[0];
#endif
    return row;
  }

  // Recursion rather than a loop: it is gone before the optimiser splits up the structs.
  template <int Axis = Rank - 1>
  FERRULE_FORCE_INLINE std::int64_t offset(const Point<Rank>& at) const {
    std::int64_t outer = row_;
    if constexpr (Axis > 0) outer = offset<Axis - 1>(at);
#if defined(FERRULE_READING)
    return reading::axis(outer, at[Axis], extents_[Axis]);
#else
    return outer * extents_[Axis] + at[Axis];
#endif
  }

  Point<Rank> extents_;
  std::int64_t row_ = 0;  // Which row of a larger array this is. So each axis keeps its check.
#if !defined(FERRULE_READING)
  const char* name_;
#endif

 private:
  template <int Axis>
  FERRULE_FORCE_INLINE std::int64_t size_through() const {
    if constexpr (Axis == 0) {
      return extents_[0];
    } else {
      return size_through<Axis - 1>() * extents_[Axis];
    }
  }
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

#if defined(FERRULE_READING)
  FERRULE_FORCE_INLINE T& element(const Point<Rank>& point) const {
    return data_[this->offset(point)];
  }
#else
  FERRULE_FORCE_INLINE T& element(const Point<Rank>& point, [[maybe_unused]] SourceLine at) const {
#if defined(__CUDACC__) && defined(FERRULE_HOST_OPS)
    FERRULE_ON_DEVICE_ELSE(void(), cuda::refuse_host_access());
#endif
    return data_[this->offset(kIsSafe ? in_range(this->name_, point, this->extents_, at) : point)];
  }
#endif

  T* data_;
};

}  // namespace ferrule::detail
