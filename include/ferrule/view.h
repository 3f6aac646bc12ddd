// A row-major view of one batch member's array.

#ifndef FERRULE_VIEW_H_
#define FERRULE_VIEW_H_

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/point.h"

#if defined(__CUDACC__) && defined(FERRULE_HOST_OPS)
#include "ferrule/cuda/host_access.h"
#endif

#if defined(FERRULE_CHECKED_VIEWS)
#include "ferrule/checked/bounds.h"
#endif

#if defined(FERRULE_READING)
#include "ferrule/reading/markers.h"
#endif

namespace ferrule::detail {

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

template <int Rank>
class Shape {
 public:
  /// Only a checked build keeps `name`, for its messages.
  FERRULE_FORCE_INLINE explicit Shape(const Point<Rank>& extents,
                                      [[maybe_unused]] const char* name = "an array")
      : extents_(extents) {
#if defined(FERRULE_CHECKED_VIEWS)
    checked_name_ = name;
#endif
  }

  /// The length of an axis. Negative axes count from the last, as in NumPy.
  FERRULE_FORCE_INLINE std::int64_t shape(int axis) const {
#if defined(FERRULE_CHECKED_VIEWS)
    if (axis < -Rank || axis >= Rank) checked::fail_axis(checked_name_, axis, extents_);
#endif
    return extents_[axis < 0 ? axis + Rank : axis];
  }

  /// The number of elements.
  FERRULE_FORCE_INLINE std::int64_t size() const { return size_through<Rank - 1>(); }

 protected:
  // Recursion rather than a loop: it is gone before the optimiser splits up the structs.
  template <int Axis = Rank - 1>
  FERRULE_FORCE_INLINE std::int64_t offset(const Point<Rank>& at) const {
#if defined(FERRULE_CHECKED_VIEWS)
    if constexpr (Axis == Rank - 1) checked::check_index(checked_name_, at, extents_);
#endif
    std::int64_t outer = 0;
    if constexpr (Axis > 0) outer = offset<Axis - 1>(at);
#if defined(FERRULE_READING)
    return reading::axis(outer, at[Axis], extents_[Axis]);
#else
    return outer * extents_[Axis] + at[Axis];
#endif
  }

  Point<Rank> extents_;

 private:
#if defined(FERRULE_CHECKED_VIEWS)
  const char* checked_name_;
#endif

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
class View : public Shape<Rank> {
 public:
  FERRULE_FORCE_INLINE View(T* data, const Point<Rank>& extents, const char* name = "an array")
      : Shape<Rank>(extents, name), data_(data) {}

  /// A helper that takes an `In` also takes an `Out`.
  template <class U>
  requires std::is_same_v<const U, T> FERRULE_FORCE_INLINE View(const View<U, Rank>& other)
      : Shape<Rank>(other), data_(other.data()) {}

  // Assigning would only redirect the view, and leave the result unwritten.
  View(const View&) = default;
  View& operator=(const View&) = delete;

  template <class... I>
  FERRULE_FORCE_INLINE T& operator()(const I&... index) const {
#if defined(__CUDACC__) && defined(FERRULE_HOST_OPS)
    FERRULE_ON_DEVICE_ELSE(void(), cuda::refuse_host_access());
#endif
    return data_[this->offset(point_of<Rank>(index...))];
  }

  template <class I>
  FERRULE_FORCE_INLINE T& operator[](const I& index) const {
    return (*this)(index);
  }

  FERRULE_FORCE_INLINE T* data() const { return data_; }

 private:
  T* data_;
};

}  // namespace ferrule::detail

#endif  // FERRULE_VIEW_H_
