// Lets a user's own `clamp`, `lerp`, `min`, `max` or `rsqrt` win even when it needs a conversion.
//
// Ferrule's templates match any arguments exactly. So `lerp(0.5, a, b)` would pass over the user's
// `float lerp(float t, float a, float b)`, whose parameters need not even mean the same. The
// overloads here look for such a function, by argument-dependent lookup, and call it. They lie
// outside `ferrule`, so that `ferrule::lerp` and the library's own calls never see them.

#pragma once

#include "ferrule/math/order.h"

/// An argument that brings the global namespace into the lookup.
template <class Base>
struct FerruleGlobal : Base {};

namespace ferrule::detail::deference {

template <class A>
struct Value {
  A value;
  FERRULE_FORCE_INLINE operator Compute<A>() const { return static_cast<Compute<A>>(value); }
};

/// Fits only a parameter whose type is deduced.
template <int Place, class A>
struct Opaque {};

/// Fits only an integer parameter.
template <int Place, class A>
struct Whole {
  template <Integer I>
  operator I() const;
};

template <bool Wrap, class A>
FERRULE_FORCE_INLINE auto wrap_if(A a) {
  if constexpr (Wrap) {
    return FerruleGlobal<Value<A>>{{a}};
  } else {
    return a;
  }
}

}  // namespace ferrule::detail::deference

// Wrapping one argument, the last or else the first, leaves the others to deduce a template's
// types. Two kinds of function are left to plain overloading. One that deduces every type wins
// anyway, and must not be instantiated with a wrapper: it shows by being ambiguous with `rivals`.
// One that takes integers would truncate a float.
// clang-format off
#define FERRULE_DEFER(name, ...)                                                                 \
  namespace ferrule_deference::name##_lookup {                                                   \
  template <class... A>                                                                          \
  concept Takes = requires(A... a) { name(a...); };                                              \
  template <class... A>                                                                          \
  FERRULE_FORCE_INLINE auto call(A... a) { return name(a...); }                                  \
  namespace rivals {                                                                             \
  template <class A> void name(A);                                                               \
  template <class A, class B> void name(A, B);                                                   \
  template <class A, class B, class C> void name(A, B, C);                                       \
  template <class... A>                                                                          \
  concept Alone = requires(A... a) { name(a...); };                                              \
  }                                                                                              \
  template <int... Place>                                                                        \
  struct Places {                                                                                \
    static constexpr int kCount = sizeof...(Place);                                              \
    template <int At, class... A>                                                                \
    static constexpr bool fits() {                                                               \
      if constexpr ((Integer<A> && ...) || !rivals::Alone<FerruleGlobal<Opaque<Place, A>>...>) { \
        return false;                                                                            \
      } else if constexpr (Takes<FerruleGlobal<Whole<Place, A>>...>) {                           \
        return false;                                                                            \
      } else if constexpr (Takes<decltype(wrap_if<Place == At>(A()))...>) {                      \
        return true;                                                                             \
      } else if constexpr (At > 0) {                                                             \
        return fits<0, A...>();                                                                  \
      }                                                                                          \
      return false;                                                                              \
    }                                                                                            \
    template <int At, class... A>                                                                \
    FERRULE_FORCE_INLINE static auto forward(A... a) {                                           \
      constexpr int kAt = Takes<decltype(wrap_if<Place == At>(a))...> ? At : 0;                  \
      return call(wrap_if<Place == kAt>(a)...);                                                  \
    }                                                                                            \
  };                                                                                             \
  using Own = Places<__VA_ARGS__>;                                                               \
  }                                                                                              \
  namespace ferrule_deference::overloads {                                                       \
  template <class... A>                                                                          \
    requires Reals<name##_lookup::Own::kCount, A...> &&                                          \
             (name##_lookup::Own::fits<sizeof...(A) - 1, A...>())                                \
  FERRULE_FORCE_INLINE auto name(A... a) {                                                       \
    return name##_lookup::Own::forward<sizeof...(A) - 1>(a...);                                  \
  }                                                                                              \
  }
// clang-format on

namespace ferrule_deference {
using ferrule::detail::Integer;
using ferrule::detail::Reals;
using namespace ferrule::detail::deference;
}  // namespace ferrule_deference

// NOLINTBEGIN(bugprone-branch-clone): separate tests keep the later ones from being instantiated.
FERRULE_DEFER(clamp, 0, 1, 2)
FERRULE_DEFER(lerp, 0, 1, 2)
// CUDA's own global functions would pass for the user's.
#if !defined(__CUDACC__) || defined(FERRULE_OWN_ORDER)
FERRULE_DEFER(min, 0, 1)
FERRULE_DEFER(max, 0, 1)
#endif
#if !defined(__CUDACC__)
FERRULE_DEFER(rsqrt, 0)
#endif
// NOLINTEND(bugprone-branch-clone)
#undef FERRULE_DEFER

namespace ferrule {
using namespace ferrule_deference::overloads;
}

// A plain `min` or `max` means Ferrule's where the standard library or CUDA has one too.
// These come last: the tests above would take them, and CUDA's behind them, for the user's.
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
