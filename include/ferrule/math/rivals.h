// Makes a plain `min` or `max` mean Ferrule's where the standard library or CUDA has one too.

#pragma once

#include "ferrule/math/order.h"

namespace ferrule::detail::beside_std {

// These have the parameters of the standard's, which keep only a NaN that comes first, and win by
// being constrained.

template <class T>
requires(Real<T> && !Integer<T>) FERRULE_FORCE_INLINE constexpr T min(const T& a, const T& b) {
  return ferrule::min(a, b);
}

template <class T>
requires(Real<T> && !Integer<T>) FERRULE_FORCE_INLINE constexpr T max(const T& a, const T& b) {
  return ferrule::max(a, b);
}

}  // namespace ferrule::detail::beside_std

// `using namespace std;` brings them along, and `std::min` never finds them.
namespace std {  // NOLINT(cert-dcl58-cpp)
using namespace ferrule::detail::beside_std;
}

#if defined(FERRULE_OWN_ORDER)  // See ferrule/cuda/prelude.h.
namespace ferrule::detail::as_in_cuda {

using ferrule::max;
using ferrule::min;

// CUDA's also take classes that convert to numbers.

template <class... A>
requires(!Reals<2, A...>) FERRULE_FORCE_INLINE auto min(A... a)
    -> decltype(::ferrule_cuda_min(a...)) {
  return ::ferrule_cuda_min(a...);
}

template <class... A>
requires(!Reals<2, A...>) FERRULE_FORCE_INLINE auto max(A... a)
    -> decltype(::ferrule_cuda_max(a...)) {
  return ::ferrule_cuda_max(a...);
}

}  // namespace ferrule::detail::as_in_cuda

using namespace ferrule::detail::as_in_cuda;
#endif
