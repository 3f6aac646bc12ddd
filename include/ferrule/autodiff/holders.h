// Runs a kernel on ports. A holder keeps what one argument refers to, for as long as the kernel
// runs.

#ifndef FERRULE_AUTODIFF_HOLDERS_H_
#define FERRULE_AUTODIFF_HOLDERS_H_

#include "ferrule/autodiff/ports.h"
#include "ferrule/autodiff/team.h"

namespace ferrule::detail::ad {

/// Holds a port that has no derivative. Methods specialise their own holders for arrays.
template <class Method, class P>
struct Holder;

struct Inert {
  FERRULE_FORCE_INLINE void seed() const {}
};

template <class Method, class X>
struct Holder<Method, Passed<X>> : Inert {
  FERRULE_FORCE_INLINE Holder(Method&, const Passed<X>& port) : value(port.value) {}
  FERRULE_FORCE_INLINE X& argument() const { return value; }
  X& value;
};

template <class Method, class S>
struct Holder<Method, Constant<S>> : Inert {
  FERRULE_FORCE_INLINE Holder(Method&, const Constant<S>& port) : value(port.value) {}
  FERRULE_FORCE_INLINE typename Method::template Lift<S> argument() const { return value; }
  S value;
};

template <class Method>
struct Holder<Method, TeamPort> : Inert {
  FERRULE_FORCE_INLINE Holder(Method& running, TeamPort) : method(running) {}
  FERRULE_FORCE_INLINE auto argument() const { return method.team(); }
  Method& method;
};

template <class Method, class Kernel, class... Holders>
FERRULE_FORCE_INLINE void run_held(Holders&&... holders) {
  Kernel::template run<Method::template Lift>(holders.argument()...);
  (holders.seed(), ...);
}

/// Runs the kernel once, and then lets each holder pass its cotangent on.
template <class Kernel, class Method, class... Ports>
FERRULE_FORCE_INLINE void run_kernel(Method& method, const Ports&... ports) {
  run_held<Method, Kernel>(Holder<Method, Ports>(method, ports)...);
}

}  // namespace ferrule::detail::ad

#endif  // FERRULE_AUTODIFF_HOLDERS_H_
