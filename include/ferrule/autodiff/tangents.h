// Forward mode's derivative part: one tangent for each of a fixed number of directions.

#ifndef FERRULE_AUTODIFF_TANGENTS_H_
#define FERRULE_AUTODIFF_TANGENTS_H_

#include <utility>

#include "ferrule/autodiff/active.h"

namespace ferrule::detail::ad {

template <int Count>
using Indices = std::make_integer_sequence<int, Count>;

// Packs rather than loops: the optimiser splits a struct into registers before it unrolls.
template <class V, class Method, class Directions>
struct Tangents;

template <class V, class Method, int... I>
struct Tangents<V, Method, std::integer_sequence<int, I...>> {
  V along[sizeof...(I)] = {(static_cast<void>(I), zero<V>())...};

  FERRULE_FORCE_INLINE static constexpr Tangents unit(int direction) {
    return {{(I == direction ? V(1) : zero<V>())...}};
  }

  template <class P>
  FERRULE_FORCE_INLINE static constexpr Tangents chain(const P& p, const Tangents& a) {
    return {{product(p, a.along[I])...}};
  }

  template <class P, class Q>
  FERRULE_FORCE_INLINE static constexpr Tangents chain(const P& p, const Tangents& a, const Q& q,
                                                       const Tangents& b) {
    return {{(product(p, a.along[I]) + product(q, b.along[I]))...}};
  }
};

struct Forward;

template <class F, int Order, class Declared>
struct JetOf {
  using Value = typename JetOf<F, Order - 1, F>::Type;
  using Type = Active<Value, Tangents<Value, Forward, Indices<1>>, Declared>;
};
template <class F, class Declared>
struct JetOf<F, 0, Declared> {
  using Type = F;
};

/// A number and its mixed derivatives along `Order` directions. It lies in memory as 2^Order
/// floats, where bit `k` of a float's place says whether it is differentiated along direction `k`.
template <class F, int Order, class Declared = F>
using Jet = typename JetOf<F, Order, Declared>::Type;

/// The derivative along all of a jet's directions.
template <class V>
FERRULE_FORCE_INLINE Plain<V> highest(const V& jet) {
  if constexpr (IsActive<V>) {
    return highest(jet.derivative.along[0]);
  } else {
    return jet + 0;  // No result shows the sign of `zero()`.
  }
}

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_TANGENTS_H_
