// How glue hands a derivative's buffers to a method: one port for each parameter of the kernel.
//
// A method wraps each port in a holder, whose `argument()` the kernel gets. `Kernel::run<Lift>`
// calls the user's kernel with `Lift<S>` in place of each float type argument `S`.

#ifndef FERRULE_AUTODIFF_PORTS_H_
#define FERRULE_AUTODIFF_PORTS_H_

#include <cstdint>
#include <type_traits>

#include "ferrule/autodiff/active.h"
#include "ferrule/autodiff/tangents.h"
#include "ferrule/glue.h"

namespace ferrule::detail::ad {

using glue::Role;

/// A buffer that this derivative does not have.
struct None {};

/// A static value of a float type parameter.
template <class S>
struct Constant {
  S value;
};

/// A parameter that the kernel gets as it is.
template <class X>
struct Passed {
  X& value;
};

template <class X>
FERRULE_FORCE_INLINE Passed<X> pass(X& value) {
  return {value};
}

struct TeamPort {};

/// What is known of an array of the float type parameter `S` while compiling.
template <Role R, class S, int Rank, int Size = -1, int First = -1>
struct Spec {
  using Declared = S;
  static constexpr Role kRole = R;
  static constexpr int kRank = Rank;
  static constexpr int kSize = Size;    // Negative if it varies.
  static constexpr int kFirst = First;  // Its first direction, or negative if it has no gradient.
};

/// The lengths of an array's axes. A scalar has one axis of length 1.
template <int Rank>
using Extents = Point<Rank == 0 ? 1 : Rank>;

/// One batch member's buffers. `V` is the type of its values, and a jet in a higher derivative.
template <class Specification, class V>
struct Port : Specification {
  using Value = V;

  FERRULE_FORCE_INLINE std::int64_t size() const {
    return Shape < Port::kRank == 0 ? 1 : Port::kRank > (extents).size();
  }

  const char* name;
  Extents<Specification::kRank> extents;
  V* values;
  Plain<V>* cotangent;
  Plain<V>* total;  // Added to: a gradient, or in forward mode the tangent of a Sum.
};

template <class X>
concept IsSum = requires(const X& x) {
  first_element(x);
};

template <class To, class X>
FERRULE_FORCE_INLINE To* address(X& buffer) {
  const void* first = nullptr;
  if constexpr (IsSum<X>) {
    first = first_element(buffer);
  } else if constexpr (std::is_arithmetic_v<X>) {
    first = &buffer;
  } else if constexpr (!std::is_same_v<std::remove_cv_t<X>, None>) {
    first = buffer.data();
  }
  return static_cast<To*>(const_cast<void*>(first));
}

template <class X, int... Axis>
FERRULE_FORCE_INLINE auto extents_of(const X& buffer, Sequence<Axis...>) {
  if constexpr (sizeof...(Axis) == 0) {
    return Point<1>{{1}};
  } else {
    return Point<sizeof...(Axis)>{{buffer.shape(Axis)...}};
  }
}

/// `shaped` is any buffer with the array's dims. A `total` that is an Out starts from zero here.
template <class Specification, class V, class Shaped, class Values, class Cotangent, class Total>
FERRULE_FORCE_INLINE Port<Specification, V> port(const char* name, const Shaped& shaped,
                                                 Values&& values, Cotangent&& cotangent,
                                                 Total&& total) {
  Port<Specification, V> made{{},
                              name,
                              extents_of(shaped, Indices<Specification::kRank>()),
                              address<V>(values),
                              address<Plain<V>>(cotangent),
                              address<Plain<V>>(total)};
  if constexpr (!IsSum<Total> && !std::is_same_v<Total, None>) {
    for (std::int64_t i = 0; i < made.size(); ++i) made.total[i] = 0;
  }
  return made;
}

/// Adds as to a Sum: on CUDA other threads may add to the same element.
template <class F>
FERRULE_FORCE_INLINE void add_to(F* element, F term) {
  SumView<F, 0>{element} += term;
}

/// The kernel's parameter for an array that lies in memory.
template <int Rank, class T>
FERRULE_FORCE_INLINE decltype(auto) in_memory(T* data, const Extents<Rank>& extents) {
  if constexpr (Rank == 0) {
    return *data;
  } else {
    return View<T, Rank>(data, extents);
  }
}

/// A shape that can refuse an index, as a gradient writes wherever its kernel reads.
template <int Rank>
class GuardedShape : public Shape<Rank> {
 public:
  FERRULE_FORCE_INLINE GuardedShape(const Point<Rank>& extents, const char* name)
      : Shape<Rank>(extents, name), name_(name) {}

  template <int Axis>
  FERRULE_FORCE_INLINE std::int64_t checked(std::int64_t index) const {
    if (index < 0) fail_index(name_, Axis, index, this->extents_[Axis]);
    if (index >= this->extents_[Axis]) fail_index(name_, Axis, index, this->extents_[Axis]);
    return index;
  }

 protected:
  template <int Axis = 0>
  FERRULE_FORCE_INLINE bool has() const {
    return true;
  }

  template <int Axis = 0>
  FERRULE_FORCE_INLINE bool has(std::int64_t index, auto... rest) const {
    return (index >= 0) & (index < this->extents_[Axis]) & has<Axis + 1>(rest...);
  }

  template <bool Check, class... I>
  FERRULE_FORCE_INLINE std::int64_t locate(const I&... index) const {
    const Point<Rank> at = point_of<Rank>(index...);
    if constexpr (Check) check<0>(at);
    return this->offset(at);
  }

 private:
  template <int Axis>
  FERRULE_FORCE_INLINE void check(const Point<Rank>& at) const {
    checked<Axis>(at[Axis]);
    if constexpr (Axis + 1 < Rank) check<Axis + 1>(at);
  }

  const char* name_;
};

/// Each method specialises this for its derivative part, with `add(offset, sign, term)`.
template <class D>
struct Sink;

template <class T, int Rank>
FERRULE_FORCE_INLINE SumView<T, Rank> sum_of(const Sink<typename T::Derivative>& sink,
                                             const Extents<Rank>& extents, const char* name) {
  if constexpr (Rank == 0) {
    return {sink, 0};
  } else {
    return {sink, extents, name};
  }
}

}  // namespace ferrule::detail::ad

namespace ferrule::detail {

template <class V, class D, class S>
class SumView<ad::Active<V, D, S>, 0> {
 public:
  FERRULE_FORCE_INLINE SumView(const ad::Sink<D>& sink, std::int64_t offset)
      : sink_(sink), offset_(offset) {}

  FERRULE_FORCE_INLINE void operator+=(const ad::Active<V, D, S>& term) const {
    sink_.add(offset_, 1, term);
  }
  FERRULE_FORCE_INLINE void operator-=(const ad::Active<V, D, S>& term) const {
    sink_.add(offset_, -1, term);
  }

 private:
  ad::Sink<D> sink_;
  std::int64_t offset_;
};

template <class V, class D, class S, int Rank>
class SumView<ad::Active<V, D, S>, Rank> : public ad::GuardedShape<Rank> {
 public:
  FERRULE_FORCE_INLINE SumView(const ad::Sink<D>& sink, const Point<Rank>& extents,
                               const char* name)
      : ad::GuardedShape<Rank>(extents, name), sink_(sink) {}

  template <class... I>
  FERRULE_FORCE_INLINE SumView<ad::Active<V, D, S>, 0> operator()(const I&... index) const {
    return {sink_, this->template locate<true>(index...)};
  }

  template <class I>
  FERRULE_FORCE_INLINE auto operator[](const I& index) const {
    return (*this)(index);
  }

 private:
  ad::Sink<D> sink_;
};

}  // namespace ferrule::detail

#endif  // FERRULE_AUTODIFF_PORTS_H_
