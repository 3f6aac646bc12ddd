// A Sum of vectors or matrices, which is a Sum of their parts with one more axis.

#pragma once

#include "ferrule/sum.h"

namespace ferrule::detail {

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
