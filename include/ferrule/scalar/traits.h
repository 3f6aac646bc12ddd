// Which types are real numbers, and the type in which a mix of them is computed.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"

namespace ferrule {

template <class T>
class Complex;

namespace detail {

template <class Format>
class Float16;
template <class F>
class Unrounded;

template <class T>
struct ComputeOf : std::type_identity<T> {};
template <class Format>
struct ComputeOf<Float16<Format>> : std::type_identity<float> {};
template <class F>
struct ComputeOf<Unrounded<F>> : std::type_identity<F> {};

/// The type in which values of `T` are computed: `float` for the 16-bit floats, else `T`.
template <class T>
using Compute = typename ComputeOf<std::remove_cv_t<T>>::type;

/// A 16-bit float, or the result of arithmetic on one.
template <class T>
concept Narrow = !std::is_same_v<Compute<T>, std::remove_cv_t<T>>;

/// An integer, `bool`, or the constant of a plain `enum`.
template <class T>
concept Integer = std::is_integral_v<T> ||(std::is_enum_v<T>&& std::is_convertible_v<T, int>);

template <class T>
concept Builtin = Integer<T> || std::is_floating_point_v<T>;

/// What Ferrule's own maths accepts. Other scalar classes bring overloads of their own.
template <class T>
concept Real = Builtin<T> || Narrow<T>;

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<Complex<T>> = true;

template <class F, class... A>
concept AnyComputesIn = (std::is_same_v<Compute<A>, F> || ...);

/// The widest float among `A`, in which they are computed together; `double` if there is none.
template <class... A>
using CommonFloat = std::conditional_t<
    AnyComputesIn<long double, A...>, long double,
    std::conditional_t<AnyComputesIn<float, A...> && !AnyComputesIn<double, A...>, float, double>>;

/// The result of a float function of `A`.
template <class... A>
using FloatResult =
    std::conditional_t<(Narrow<A> || ...), Unrounded<CommonFloat<A...>>, CommonFloat<A...>>;

template <class To, class From>
FERRULE_FORCE_INLINE constexpr To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace detail
}  // namespace ferrule
