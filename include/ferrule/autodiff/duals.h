// A gradient by forward mode, for a kernel with a few inputs: each has a tangent of its own.
//
// It needs no memory but registers, so it vectorises across invocations as the kernel does.

#ifndef FERRULE_AUTODIFF_DUALS_H_
#define FERRULE_AUTODIFF_DUALS_H_

#include "ferrule/autodiff/holders.h"

namespace ferrule::detail::ad {

template <class V, int Count>
struct Duals {
  using Derivative = Tangents<V, Duals, Indices<Count>>;
  template <class S>
  using Lift = Active<V, Derivative, S>;

  FERRULE_FORCE_INLINE SerialTeam<PlainLoops> team() const { return {}; }

  FERRULE_FORCE_INLINE void pull_back(Plain<V> cotangent, const Derivative& result) {
    gradient = Derivative::chain(Unit<1>(), gradient, V(cotangent), result);
  }

  Derivative gradient;
};

template <class V, int Count, class Directions>
struct Sink<Tangents<V, Duals<V, Count>, Directions>> {
  template <class T>
  FERRULE_FORCE_INLINE void add(std::int64_t offset, int sign, const T& term) const {
    method->pull_back(sign * cotangent[offset], term.derivative);
  }

  Duals<V, Count>* method;
  const Plain<V>* cotangent;
};

template <class V, int Count, class Specification>
struct Holder<Duals<V, Count>, Port<Specification, V>> {
  using P = Port<Specification, V>;
  using T = typename Duals<V, Count>::template Lift<typename P::Declared>;
  static constexpr int kCells = P::kRole == Role::sum ? 0 : P::kSize;

  FERRULE_FORCE_INLINE Holder(Duals<V, Count>& running, const P& given)
      : method(running), port(given) {
    if constexpr (P::kRole == Role::in || P::kRole == Role::inout) load(Indices<kCells>());
  }

  FERRULE_FORCE_INLINE decltype(auto) argument() {
    if constexpr (P::kRole == Role::sum) {
      return sum_of<T, P::kRank>({&method, port.cotangent}, port.extents, port.name);
    } else {
      using Element = std::conditional_t<P::kRole == Role::in, const T, T>;
      return in_memory<P::kRank, Element>(cells, port.extents);
    }
  }

  FERRULE_FORCE_INLINE void seed() const {
    if constexpr (P::kRole == Role::out || P::kRole == Role::inout) pull_back(Indices<kCells>());
  }

  template <int... I>
  FERRULE_FORCE_INLINE void load(Sequence<I...>) {
    ((cells[I] = {port.values[I], T::Derivative::unit(P::kFirst < 0 ? -1 : P::kFirst + I)}), ...);
  }

  template <int... I>
  FERRULE_FORCE_INLINE void pull_back(Sequence<I...>) const {
    (method.pull_back(port.cotangent[I], cells[I].derivative), ...);
  }

  Duals<V, Count>& method;
  const P& port;
  T cells[kCells > 0 ? kCells : 1];
};

template <class Gradient, class P>
FERRULE_FORCE_INLINE void store_gradient(const Gradient& gradient, const P& port) {
  if constexpr (requires { requires P::kFirst >= 0; }) {
    for (int i = 0; i < P::kSize; ++i) {
      add_to(port.total + i, highest(gradient.along[P::kFirst + i]));
    }
  }
}

template <class Kernel, class V, int Count, class... Ports>
FERRULE_FORCE_INLINE void by_duals(const Ports&... ports) {
  Duals<V, Count> method;
  run_kernel<Kernel>(method, ports...);
  (store_gradient(method.gradient, ports), ...);
}

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_DUALS_H_
