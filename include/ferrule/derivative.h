// Gives a helper a derivative of its own, which every kernel that calls it then uses.

#pragma once

#include <type_traits>

#include "ferrule/config.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/rules.h"
#endif

namespace ferrule {

/// `y = function(x...)`, whose tangent is `jvp(x..., y, dx...)`. That must be linear in `dx`.
template <class F, class Jvp, class... A>
FERRULE_FORCE_INLINE auto with_derivative(F function, [[maybe_unused]] Jvp jvp, const A&... x) {
  using R = std::remove_cvref_t<decltype(function(x...))>;
  static_assert(!(requires { x.shape(0); } || ...), "with_derivative takes no view; pass a Vec");
  static_assert(std::is_invocable_v<Jvp, const A&..., const R&, const A&...>,
                "the rule must take the arguments, the result, and a tangent for each argument");
#if defined(FERRULE_READING)
  return detail::reading::Ruled<R, F, Jvp, A...>::call(function, jvp, x...);
#else
  return function(x...);
#endif
}

}  // namespace ferrule
