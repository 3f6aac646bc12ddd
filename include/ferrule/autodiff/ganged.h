// A gradient by duals for a gang of invocations at once, where every float is a scalar.

#ifndef FERRULE_AUTODIFF_GANGED_H_
#define FERRULE_AUTODIFF_GANGED_H_

#include "ferrule/autodiff/gang.h"

namespace ferrule::detail::ad::ganged {

using lanes::Lanes;

/// Each buffer is `Lanes`, a number that the gang shares, a `lanes::Total` or `None`.
template <class Specification, class Values, class Cotangent, class Total>
struct Port : Specification {
  Values& values;
  Cotangent& cotangent;
  Total& total;
};

template <class Specification, class, class Values, class Cotangent, class Total>
FERRULE_FORCE_INLINE auto port(const char*, const auto&, Values&& values, Cotangent&& cotangent,
                               Total&& total) {
  return Port<Specification, Values, Cotangent, Total>{{}, values, cotangent, total};
}

template <class Method, class P>
struct Holder : ad::Holder<Method, P> {
  using ad::Holder<Method, P>::Holder;
  FERRULE_FORCE_INLINE void pull_back(auto&) const {}
  FERRULE_FORCE_INLINE void store(const lanes::Mask&, const auto&) const {}
};

template <class F, int Count, class Specification, class Values, class Cotangent, class Total>
struct Holder<Duals<F, Count>, Port<Specification, Values, Cotangent, Total>> {
  using P = Port<Specification, Values, Cotangent, Total>;
  using T = typename Duals<F, Count>::template Lift<typename P::Declared>;
  using Derivative = typename Duals<Gang<F>, Count>::Derivative;
  static constexpr bool kUniform = P::kRole == Role::in && Real<std::remove_cvref_t<Values>>;

  FERRULE_FORCE_INLINE Holder(Duals<F, Count>&, const P& given) : port(given) {
    if constexpr (kUniform) {
      cell = {port.values, T::Derivative::unit(P::kFirst)};
    } else if constexpr (P::kRole != Role::out) {
      cell.held.number = {lanes::spread<F>(port.values).held, Derivative::unit(P::kFirst)};
    }
  }

  FERRULE_FORCE_INLINE auto& argument() { return cell; }

  FERRULE_FORCE_INLINE void pull_back(Derivative& gradient) const {
    if constexpr (P::kRole != Role::in) {
      Gang<F> cotangent = lanes::spread<F>(port.cotangent).held;
      gradient = Derivative::chain(Unit<1>(), gradient, cotangent, cell.held.number.derivative);
    }
  }

  FERRULE_FORCE_INLINE void store(const lanes::Mask& on, const Derivative& gradient) const {
    if constexpr (P::kFirst >= 0) {
      Lanes<F> found{(gradient.along[P::kFirst] + 0).pack};
      if constexpr (requires { port.total.terms; }) {
        lanes::set(on, *port.total.terms, found);
      } else {
        port.total = found;
      }
    }
  }

  const P& port;
  std::conditional_t<kUniform, T, Lanes<T>> cell{};
};

/// `Twin::twin` is the kernel's masked twin, on the duals.
template <class Twin, class F, int Count, class... Ports>
FERRULE_FORCE_INLINE void by_duals(const lanes::Mask& on, const Ports&... ports) {
  Duals<F, Count> method;
  [&](auto&&... holders) FERRULE_INLINED {
    Twin::twin(on, holders.argument()...);
    typename Duals<Gang<F>, Count>::Derivative gradient;
    (holders.pull_back(gradient), ...);
    (holders.store(on, gradient), ...);
  }(Holder<Duals<F, Count>, Ports>(method, ports)...);
}

}  // namespace ferrule::detail::ad::ganged

#endif  // FERRULE_AUTODIFF_GANGED_H_
