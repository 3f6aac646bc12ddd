// Keeps a kernel that asks whether `T` is a float on the branch that its plain build takes.
//
// Glue renames `std::is_floating_point` and its `_v` to these, for the user's source alone. The
// real traits must stay false, as Ferrule's own overloads tell an `Active` from a float by them.

#ifndef FERRULE_AUTODIFF_TRAITS_H_
#define FERRULE_AUTODIFF_TRAITS_H_

#include <type_traits>

#include "ferrule/autodiff/active.h"

namespace ferrule::detail::ad {

template <class T>
struct Unlifted {
  using Type = T;
};
template <class V, class D, class Declared>
struct Unlifted<Active<V, D, Declared>> {
  using Type = Declared;
};

}  // namespace ferrule::detail::ad

namespace std {  // NOLINT(cert-dcl58-cpp)

template <class T>
struct ferrule_is_floating_point
    : is_floating_point<typename ferrule::detail::ad::Unlifted<remove_cv_t<T>>::Type> {};

template <class T>
inline constexpr bool ferrule_is_floating_point_v = ferrule_is_floating_point<T>::value;

}  // namespace std

#endif  // FERRULE_AUTODIFF_TRAITS_H_
