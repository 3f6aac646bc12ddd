// The value of a Sum parameter: an array that can only be added to.

#ifndef FERRULE_SUM_H_
#define FERRULE_SUM_H_

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/require.h"
#include "ferrule/scalar.h"
#include "ferrule/view.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/sum_pointer.h"
#elif defined(__CUDACC__)
#include "ferrule/cuda/atomic_sum.h"
#elif defined(FERRULE_HOST_OPS)
#include "ferrule/cpu/shared_sum.h"
#endif

namespace ferrule::detail {

/// Takes `pointer + offset`, `*pointer += term` and `*pointer -= term`.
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

template <class T, int Rank>
class SumView;

/// One element. On the CPU no other thread has the same memory, and a 16-bit float is held as a
/// `float` until the call ends.
template <class T>
class SumView<T, 0> {
 public:
  FERRULE_FORCE_INLINE explicit SumView(SumPointer<T> element) : element_(element) {}

  SumView(const SumView&) = default;

  template <class U>
  FERRULE_FORCE_INLINE void operator+=(const U& value) const {
    *element_ += term(value);
  }

  template <class U>
  FERRULE_FORCE_INLINE void operator-=(const U& value) const {
    *element_ -= term(value);
  }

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
  template <class U>
  FERRULE_FORCE_INLINE static Compute<T> term(const U& value) {
    if constexpr (std::is_convertible_v<U, Compute<T>>) {
      return value;
    } else {
      return static_cast<Compute<T>>(value);
    }
  }

  SumPointer<T> element_;
};

template <class T, int Rank>
class SumView : public Shape<Rank> {
 public:
  FERRULE_FORCE_INLINE SumView(SumPointer<T> data, const Point<Rank>& extents, const char* name)
      : Shape<Rank>(extents, name), data_(data), name_(name) {
    copy_point(this->extents_, extents, std::make_integer_sequence<int, Rank>());
  }

  FERRULE_FORCE_INLINE SumView(const SumView& other)
      : SumView(other.data_, other.extents_, other.name_) {}
  SumView& operator=(const SumView&) = delete;

  template <class... I>
  FERRULE_FORCE_INLINE SumView<T, 0> operator()(const I&... index) const {
    const Point<Rank> at = point_of<Rank>(index...);
#if !defined(FERRULE_CHECKED_VIEWS)  // There `offset` checks, and says more.
    check(at);
#endif
    return SumView<T, 0>(data_ + this->offset(at));
  }

  template <class I>
  FERRULE_FORCE_INLINE SumView<T, 0> operator[](const I& index) const {
    return (*this)(index);
  }

  FERRULE_FORCE_INLINE friend SumPointer<T> first_element(const SumView& sum) { return sum.data_; }

 private:
  // Two signed comparisons, not one unsigned: the compiler drops them inside a loop over the same
  // dim, which then vectorises.
  template <int Axis = 0>
  FERRULE_FORCE_INLINE void check(const Point<Rank>& at) const {
    const std::int64_t index = at[Axis], extent = this->extents_[Axis];
#if defined(FERRULE_READING)
    reading::check(data_.address, Axis, index, extent);
#else
    if (index < 0) fail_index(name_, Axis, index, extent);
    if (index >= extent) fail_index(name_, Axis, index, extent);
#endif
    if constexpr (Axis + 1 < Rank) check<Axis + 1>(at);
  }

  SumPointer<T> data_;
  const char* name_;
};

}  // namespace ferrule::detail

#endif  // FERRULE_SUM_H_
