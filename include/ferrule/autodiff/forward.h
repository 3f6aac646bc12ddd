// Forward mode, of any order. The buffers hold jets, so the kernel sees ordinary arrays of them.

#ifndef FERRULE_AUTODIFF_FORWARD_H_
#define FERRULE_AUTODIFF_FORWARD_H_

#include "ferrule/autodiff/holders.h"

namespace ferrule::detail::ad {

template <class V>
struct Sink<Tangents<V, Forward, Indices<1>>> {
  template <class T>
  FERRULE_FORCE_INLINE void add(std::int64_t offset, int sign, const T& term) const {
    add_to(tangent + offset, sign * highest(term));
  }

  Plain<V>* tangent;
};

template <class V>
struct Jets {
  template <class S>
  using Lift = Active<typename V::Value, typename V::Derivative, S>;

  FERRULE_FORCE_INLINE SerialTeam<PlainLoops> team() const { return {}; }
};

template <class V, class Specification>
struct Holder<Jets<V>, Port<Specification, V>> : Inert {
  using P = Port<Specification, V>;
  using T = typename Jets<V>::template Lift<typename P::Declared>;

  FERRULE_FORCE_INLINE Holder(Jets<V>&, const P& given) : port(given) {}

  FERRULE_FORCE_INLINE decltype(auto) argument() const {
    if constexpr (P::kRole == Role::sum) {
      return sum_of<T, P::kRank>({port.total}, port.extents, port.name);
    } else {
      using Element = std::conditional_t<P::kRole == Role::in, const T, T>;
      return in_memory<P::kRank>(reinterpret_cast<Element*>(port.values), port.extents);
    }
  }

  const P& port;
};

template <class Kernel, class V, class... Ports>
FERRULE_FORCE_INLINE void forward(const Ports&... ports) {
  Jets<V> method;
  run_kernel<Kernel>(method, ports...);
}

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_FORWARD_H_
