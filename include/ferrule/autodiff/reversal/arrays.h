// What a kernel's arrays are in its reverse. A scalar takes no index.

#ifndef FERRULE_AUTODIFF_REVERSAL_ARRAYS_H_
#define FERRULE_AUTODIFF_REVERSAL_ARRAYS_H_

#include <cstdint>

#include "ferrule/autodiff/ports.h"
#include "ferrule/autodiff/reversal/memory.h"
#include "ferrule/autodiff/reversal/runs.h"

namespace ferrule::detail::ad {

template <>
struct Sink<reversal::Untraced> {  // Only so that a helper which takes a Sum has a type.
  void add(std::int64_t, int, const auto&) const {}
};

}  // namespace ferrule::detail::ad

namespace ferrule::detail::ad::reversal {

template <class A>
using Number = std::remove_cvref_t<decltype(std::declval<A&>().data()[0])>;

/// The type of the kernel's parameter.
template <class A>
using Parameter = typename A::Parameter;

/// An In, a Sum, or an Out whose elements are each written once and never read. It works on the
/// call's own buffers.
template <class P>
class Direct : public GuardedShape<P::kRank == 0 ? 1 : P::kRank> {
 public:
  using F = typename P::Value;
  using T = Lift<F, typename P::Declared>;
  using Parameter =
      std::conditional_t<P::kRole == Role::sum, SumView<T, P::kRank>,
                         View<std::conditional_t<P::kRole == Role::in, const T, T>, P::kRank>>;

  FERRULE_FORCE_INLINE explicit Direct(const P& port)
      : Direct(port, port.values, port.cotangent, port.total) {}

  T* data() const;  // For `Number`.

  FERRULE_FORCE_INLINE T operator()(const auto&... index) const { return values_[at(index...)]; }

  FERRULE_FORCE_INLINE T or_zero(const auto&... index) const {
    return this->has(index...) ? values_[at(index...)] : 0;
  }

  /// The reverse of a load.
  template <class A>
  FERRULE_FORCE_INLINE void add(const A& adjoint, const auto&... index) const {
    if constexpr (P::kFirst >= 0) gradient_[at(index...)] += adjoint.value;
  }

  FERRULE_FORCE_INLINE void add_if_inside(const T& adjoint, const auto&... index) const {
    if (this->has(index...)) add(adjoint, index...);
  }

  /// The reverse of `+=`.
  FERRULE_FORCE_INLINE T adjoint(const auto&... index) const { return cotangent_[at(index...)]; }

  /// The reverse of `=`.
  FERRULE_FORCE_INLINE T take(const auto&... index) const {
    if constexpr (P::kRole == Role::scratch) return reversal::adjoint<T>();
    return adjoint(index...);
  }

  /// Whether an index of the last axis is below it, on it or above.
  FERRULE_FORCE_INLINE int side(std::int64_t index) const {
    return (index >= 0) + (index >= this->shape(-1));
  }

  /// The elements of an In, or the cotangents of an Out, from `index` on.
  FERRULE_FORCE_INLINE Stretch<T, P::kFirst >= 0> stretch(const auto&... index) const {
    if (!this->has(index...)) return {};
    const std::int64_t offset = at(index...);
    return {(P::kRole == Role::in ? values_ : cotangent_) + offset,
            P::kFirst >= 0 ? gradient_ + offset : nullptr};
  }

 protected:
  FERRULE_FORCE_INLINE Direct(const P& port, F* values, F* cotangent, F* gradient)
      : Direct::GuardedShape(port.extents, port.name),
        values_(values),
        cotangent_(cotangent),
        gradient_(gradient) {}

  FERRULE_FORCE_INLINE std::int64_t at(const auto&... index) const {
    if constexpr (P::kRank == 0) {
      return 0;
    } else {
      return this->template locate<false>(index...);
    }
  }

  F* values_;
  F* cotangent_;
  F* gradient_;
};

/// Any other array. Its values and their adjoints lie in the blocks `Values` and `Adjoints`.
template <int Values, int Adjoints, int Log, class P>
class Held : public Direct<P> {
 public:
  using F = typename Held::Direct::F;
  using T = typename Held::Direct::T;

  FERRULE_FORCE_INLINE explicit Held(const P& port)
      : Held::Direct(port, array_in<F>(numbered_block<Values>, port.size()),
                     array_in<F>(numbered_block<Adjoints>, port.size()), port.total) {
    for (std::int64_t i = 0; i < this->size(); ++i) {
      if constexpr (P::kRole == Role::inout) this->values_[i] = port.values[i];
      this->cotangent_[i] = P::kRole == Role::scratch ? 0 : port.cotangent[i];
    }
  }

  FERRULE_FORCE_INLINE void store(const T& value, const auto&... index) const {
    this->values_[this->at(index...)] = value.value;
  }

  FERRULE_FORCE_INLINE void add(const T& adjoint, const auto&... index) const {
    this->cotangent_[this->at(index...)] += adjoint.value;
  }

  FERRULE_FORCE_INLINE void add_if_inside(const T& adjoint, const auto&... index) const {
    if (this->has(index...)) add(adjoint, index...);
  }

  FERRULE_FORCE_INLINE T take(const auto&... index) const {
    return std::exchange(this->cotangent_[this->at(index...)], 0);
  }

  /// What is left at the end belongs to the values that the kernel was given.
  FERRULE_FORCE_INLINE void finish() const {
    if constexpr (P::kRole == Role::inout && P::kFirst >= 0) {
      for (std::int64_t i = 0; i < this->size(); ++i) this->gradient_[i] += this->cotangent_[i];
    }
  }

  // Two ways back to earlier values: a log of single elements, and a copy of all.

  FERRULE_FORCE_INLINE void log(const auto&... index) {
    const std::int64_t offset = this->at(index...);
    log_.push(offset, this->values_[offset]);
  }

  FERRULE_FORCE_INLINE std::int64_t mark() const { return log_.mark(); }

  FERRULE_FORCE_INLINE void undo(std::int64_t mark) {
    while (log_.mark() > mark) {
      std::int64_t offset;
      F value;
      log_.pop(offset, value);
      this->values_[offset] = value;
    }
  }

  template <int Copy>
  FERRULE_FORCE_INLINE const F* copy() const {
    F* const kept = array_in<F>(numbered_block<Copy>, this->size());
    for (std::int64_t i = 0; i < this->size(); ++i) kept[i] = this->values_[i];
    return kept;
  }

  FERRULE_FORCE_INLINE void restore(const F* kept) const {
    for (std::int64_t i = 0; i < this->size(); ++i) this->values_[i] = kept[i];
  }

 private:
  Trail<Log> log_;
};

/// An array that the kernel declares, or a variable for each of the invocations that run side by
/// side. It serves as a `Held` does, but is small enough that every way back is a copy.
template <class T, int Count>
class Local {
 public:
  struct alignas(64) Values {
    Plain<T> at[Count];
  };

  FERRULE_FORCE_INLINE Local() {
    if constexpr (IsActive<T>) adjoints_ = {};
  }

  template <int Axis>
  FERRULE_FORCE_INLINE static std::int64_t checked(std::int64_t i) {
    if (i < 0 || i >= Count) fail_index("a local array", Axis, i, Count);
    return i;
  }

  FERRULE_FORCE_INLINE T operator()(std::int64_t i) const { return values_.at[i]; }
  FERRULE_FORCE_INLINE void store(const T& value, std::int64_t i) { values_.at[i] = plain(value); }

  FERRULE_FORCE_INLINE void add(const auto& adjoint, std::int64_t i) {
    if constexpr (IsActive<T>) adjoints_.at[i] += adjoint.value;
  }
  FERRULE_FORCE_INLINE T adjoint(std::int64_t i) const { return adjoints_.at[i]; }
  FERRULE_FORCE_INLINE T take(std::int64_t i) { return std::exchange(adjoints_.at[i], {}); }

  FERRULE_FORCE_INLINE void log(std::int64_t) const {}
  FERRULE_FORCE_INLINE const Values& mark() const { return values_; }
  FERRULE_FORCE_INLINE void undo(const Values& kept) { values_ = kept; }

  template <int>
  FERRULE_FORCE_INLINE const Values& copy() const {
    return values_;
  }
  FERRULE_FORCE_INLINE void restore(const Values& kept) { values_ = kept; }

 private:
  Values values_, adjoints_;
};

/// A scalar's port as an array over `count` members of the batch. Its gradient is theirs alone.
template <Role R, class S, int Size, int First, class F>
FERRULE_FORCE_INLINE Port<Spec<R, S, 1, Size, First>, F> across(
    const Port<Spec<R, S, 0, Size, First>, F>& port, std::int64_t count) {
  for (std::int64_t i = 0; First >= 0 && i < count; ++i) port.total[i] = 0;
  return {{}, port.name, {{count}}, port.values, port.cotangent, port.total};
}

template <class X>
FERRULE_FORCE_INLINE View<X, 1> across(const Passed<X>& port, std::int64_t count) {
  return {&port.value, {{count}}};
}

template <class X>
struct Single {
  FERRULE_FORCE_INLINE X operator()() const { return value; }
  X* data() const;  // For `Number`.
  X value;
};

/// A parameter that is not of a float type parameter.
template <class X>
FERRULE_FORCE_INLINE auto without_adjoint(const Passed<X>& port) {
  if constexpr (requires { port.value.data(); }) {
    return port.value;
  } else {
    return Single<std::remove_cv_t<X>>{port.value};
  }
}

}  // namespace ferrule::detail::ad::reversal

#endif  // FERRULE_AUTODIFF_REVERSAL_ARRAYS_H_
