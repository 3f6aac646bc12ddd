// Forward mode's derivative part: one tangent for each of a fixed number of directions.

#ifndef FERRULE_AUTODIFF_TANGENTS_H_
#define FERRULE_AUTODIFF_TANGENTS_H_

#include <utility>

#include "ferrule/autodiff/active.h"

namespace ferrule::detail::ad {

// Not the standard one: in a number's type, that would let `max(a, b)` find `std::max`.
template <int... I>
struct Sequence {};

template <int... I>
Sequence<I...> sequence_of(std::integer_sequence<int, I...>);

template <int Count>
using Indices = decltype(sequence_of(std::make_integer_sequence<int, Count>()));

// Packs rather than loops: the optimiser splits a struct into registers before it unrolls.
template <class V, class Method, class Directions>
struct Tangents;

template <class V, class Method, int... I>
struct Tangents<V, Method, Sequence<I...>> {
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

/// Tangents that are mostly those of constants. The compiler works out which are `live`, and the
/// others cost nothing, so a multiplication need not test for zeros as it runs.
template <class F, class Directions>
struct SparseTangents;

template <class F, int... I>
struct SparseTangents<F, Sequence<I...>> {
  F along[sizeof...(I)] = {(static_cast<void>(I), zero<F>())...};
  bool live[sizeof...(I)] = {(static_cast<void>(I), false)...};

  FERRULE_FORCE_INLINE static constexpr SparseTangents unit(int direction) {
    return {{(I == direction ? F(1) : zero<F>())...}, {(I == direction)...}};
  }

  FERRULE_FORCE_INLINE constexpr void seed(int direction, bool on) {
    along[direction] = on ? F(1) : zero<F>();
    live[direction] = on;
  }

  template <class P>
  FERRULE_FORCE_INLINE static constexpr SparseTangents chain(const P& p, const SparseTangents& a) {
    return {{times(p, a.along[I], a.live[I])...}, {a.live[I]...}};
  }

  template <class P, class Q>
  FERRULE_FORCE_INLINE static constexpr SparseTangents chain(const P& p, const SparseTangents& a,
                                                             const Q& q, const SparseTangents& b) {
    return {{(times(p, a.along[I], a.live[I]) + times(q, b.along[I], b.live[I]))...},
            {static_cast<bool>(a.live[I] | b.live[I])...}};
  }

 private:
  template <class P>
  FERRULE_FORCE_INLINE static constexpr F times(const P& p, F tangent, bool) {
    return product(p, tangent);
  }

  FERRULE_FORCE_INLINE static constexpr F times(const Factor<F>& p, F tangent, bool is_live) {
    return keep_if(is_live, p.value * tangent);
  }
};

struct Forward;

template <class F, int Order, class Declared>
struct JetOf {
  using Value = typename JetOf<F, Order - 1, F>::Type;
  using Type = Active<Value, Tangents<Value, Forward, Indices<1>>, Declared>;
  static_assert(sizeof(Type) == sizeof(F) << Order);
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
