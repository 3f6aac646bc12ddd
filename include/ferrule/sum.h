// The value of a Sum parameter: an array that can only be added to.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/reductions.h"
#include "ferrule/view.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/sum_pointer.h"
#elif defined(__CUDACC__)
#include "ferrule/cuda/atomic_sum.h"
#elif defined(FERRULE_HOST_OPS)
#include "ferrule/cpu/shared_sum.h"
#endif

namespace ferrule::detail {

/// A plain pointer, or a class that has `+ offset` and `take<Raises>(term)`.
template <class T>
#if defined(FERRULE_READING)
using SumPointer = reading::SumPointer<Compute<T>>;
#elif defined(__CUDACC__)
using SumPointer = cuda::AtomicSumPointer<Compute<T>>;
#elif defined(FERRULE_HOST_OPS)
using SumPointer = cpu::SharedSumPointer<Compute<T>>;
#else
using SumPointer = Compute<T>*;
#endif

/// A `std::array`, a `Vec` or a `Mat`.
template <class T>
concept Vector = requires(T vector) {
  std::tuple_size<T>::value;
  vector[0];
};

template <class T, int Rank>
class SumView;

/// One element. On the CPU no other thread has the same memory, and a 16-bit float is held as a
/// `float` until the call ends.
template <class T>
requires(!Vector<T>) class SumView<T, 0> {
 public:
  FERRULE_FORCE_INLINE explicit SumView(SumPointer<T> element) : element_(element) {}

  SumView(const SumView&) = default;

  template <class U>
  FERRULE_FORCE_INLINE void operator+=(const U& value) const {
    take<false>(static_cast<Compute<T>>(value));
  }

  template <class U>
  FERRULE_FORCE_INLINE void operator-=(const U& value) const {
    *this += -static_cast<Compute<T>>(value);
  }

  /// The one update of a Sum of unsigned integers that keeps its largest term.
  FERRULE_FORCE_INLINE void raise(T bits) const { take<true>(bits); }

  template <class U>
  FERRULE_FORCE_INLINE void operator=(const U&) const {
    static_assert(sizeof(U) == 0, "a Sum takes only += and -=");
  }
  SumView& operator=(const SumView&) = delete;

  /// For the compiler's code, which adds to elements by their addresses.
  FERRULE_FORCE_INLINE friend SumPointer<T> first_element(const SumView& sum) {
    return sum.element_;
  }

 private:
  template <bool Raises, class Pointer = SumPointer<T>>
  FERRULE_FORCE_INLINE void take(Compute<T> term) const {
    if constexpr (std::is_pointer_v<Pointer>) {
      *element_ = Combining<Raises, Compute<T>>::combine(*element_, term);
    } else {
      Pointer(element_).template take<Raises>(term);
    }
  }

  SumPointer<T> element_;
};

template <class T, int Rank>
class SumView : public Shape<Rank>, public Subscripts<SumView<T, Rank>, Rank, SumView<T, 0>> {
 public:
  FERRULE_FORCE_INLINE SumView(SumPointer<T> data, const Point<Rank>& extents, const char* name)
      : Shape<Rank>(extents, name), data_(data) {}

  SumView(const SumView&) = default;
  SumView& operator=(const SumView&) = delete;

  FERRULE_FORCE_INLINE friend SumPointer<T> first_element(const SumView& sum) { return sum.data_; }

 private:
  friend Subscripts<SumView, Rank, SumView<T, 0>>;
  template <class, int>
  friend class SumView;

  FERRULE_FORCE_INLINE SumView(const Shape<Rank>& shape, SumPointer<T> data)
      : Shape<Rank>(shape), data_(data) {}

  FERRULE_FORCE_INLINE auto row(FirstIndex index) const {
    check(0, index.value);
    return SumView<T, Rank - 1>(this->of_row(index), data_);
  }

  FERRULE_FORCE_INLINE SumView<T, 0> element(const Point<Rank>& point, SourceLine at) const {
    for (int axis = 0; axis < Rank; ++axis) check(axis, point[axis]);
    return SumView<T, 0>(data_ + this->offset(in_range(this->name_, point, this->extents_, at)));
  }

  /// Also with `safe=False`.
  FERRULE_FORCE_INLINE void check([[maybe_unused]] int axis,
                                  [[maybe_unused]] std::int64_t index) const {
#if defined(FERRULE_READING)
    reading::check(data_.address, axis, index, this->extents_[axis]);
#endif
  }

  SumPointer<T> data_;
};

/// A Sum of vectors or matrices is a Sum of their parts, with one more axis.
template <Vector E, int Rank>
class SumView<E, Rank> {
  using Parts = SumView<typename E::value_type, Rank + 1>;
  static constexpr int kLength = std::tuple_size<E>::value;

 public:
  template <class Plain>
  FERRULE_FORCE_INLINE explicit SumView(const Plain& parts) : parts_(parts) {}

  FERRULE_FORCE_INLINE std::int64_t size() const { return parts_.size() / kLength; }
  FERRULE_FORCE_INLINE std::int64_t shape(int axis) const {
    return parts_.shape(axis - (axis < 0));
  }

  FERRULE_FORCE_INLINE auto operator[](FirstIndex index) const {
    if constexpr (Rank == 0) {
      return parts_[index];
    } else {
      return SumView<E, Rank - 1>(parts_[index]);
    }
  }

  template <int Axes>
  requires(Axes > 1) FERRULE_FORCE_INLINE auto operator[](const Point<Axes>& at) const {
    return (*this)(at);
  }

  template <class First, class... I>
  FERRULE_FORCE_INLINE auto operator()(const First& first, const I&... rest) const {
    if constexpr (Rank > 1 && std::is_same_v<First, Point<Rank>>) {
      return (*this)[first[0]](rest_of(first));
    } else if constexpr (sizeof...(I) > 0) {
      return (*this)[first](rest...);
    } else {
      return (*this)[first];
    }
  }

  FERRULE_FORCE_INLINE void operator+=(const E& term) const requires(Rank == 0) {
    for (int i = 0; i < kLength; ++i) parts_[i] += term[i];
  }

  FERRULE_FORCE_INLINE void operator-=(const E& term) const requires(Rank == 0) {
    for (int i = 0; i < kLength; ++i) parts_[i] -= term[i];
  }

 private:
  const Parts parts_;
};

}  // namespace ferrule::detail
