// `with_derivative`, as the compiler reads it. A derivative of order `k` takes `k` passes, and gets
// a copy of the rule for each, which the other passes differentiate as any code.

#pragma once

#include <new>
#include <utility>

#include "ferrule/reading/markers.h"
#include "ferrule/scalar.h"

namespace ferrule::detail::reading {

/// As in src/compiler/read/calls.cc. A `closure` is the result of a function that has captures.
enum class Part { argument, tangent, result, closure };

/// Sets each float of `to` to that of `value`, with the derivative of `other`'s in one pass. An
/// argument then has no derivative, and a tangent nothing else.
template <Part P, class T>
void mark(T& to, const T& value, const T& other, int pass) {
  static_assert(!std::is_pointer_v<T> && std::is_trivially_destructible_v<T>,
                "with_derivative takes numbers, and arrays and plain structs of them");
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    to = P == Part::tangent ? T() : value;
  } else if constexpr (Real<T>) {
    const Compute<T> x = value, y = other;
    new (&to) T(for_pass(P == Part::tangent ? 0 : x, P == Part::argument ? 0 : y, pass, int(P)));
  } else if constexpr (requires { T(to.real(), to.imag()), typename T::value_type(to.imag()); }) {
    using Parts = typename T::value_type[2];
    mark<P>((Parts&)to, (const Parts&)value, (const Parts&)other, pass);
  } else if constexpr (requires { T::SizeAtCompileTime; }) {  // Eigen's.
    for (int i = 0; i < T::SizeAtCompileTime; ++i) mark<P>(to(i), value(i), other(i), pass);
  } else if constexpr (std::is_array_v<T> || requires { std::tuple_size<T>::value, to[0]; }) {
    for (unsigned i = 0; i < sizeof to / sizeof to[0]; ++i)
      mark<P>(to[i], value[i], other[i], pass);
  } else {
#if __has_builtin(__builtin_structured_binding_size)  // A linter's older Clang has no such packs.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wc++26-extensions"
    auto& [... fields] = to;
    auto& [... values] = value;
    auto& [... others] = other;
    (mark<P>(fields, values, others, pass), ...);
#pragma clang diagnostic pop
#endif
  }
}

/// A copy, as the compiler could not tell two uses of one array apart.
template <Part P, class T>
struct Marked {
  Marked(const T& x, const T& other, int pass) { mark<P>(value, x, other, pass); }
  T value;
};

template <class R, class F, class Jvp, class... A>
struct Ruled {
  /// Rules may use each other's helpers, so LLVM must not see the callee until it knows the pass.
  static R call(F function, Jvp jvp, const A&... x) {
    static constexpr decltype(&plainly) kWays[] = {plainly, by_rule};
    const int pass = next_pass();
    return kWays[pass > 0](pass, function, jvp, x...);
  }

  static R plainly(int, F function, Jvp, const A&... x) { return function(x...); }

  static R by_rule(int pass, F function, Jvp jvp, const A&... x) {
    constexpr Part kPart = std::is_class_v<F> && !std::is_empty_v<F> ? Part::closure : Part::result;
    return [&](const A&... held) {
      const R y = call(function, jvp, held...);
      const R dy = jvp(held..., y, Marked<Part::tangent, A>(x, x, pass).value...);
      return Marked<kPart, R>(y, dy, pass).value;
    }(Marked<Part::argument, A>(x, x, pass).value...);
  }
};

}  // namespace ferrule::detail::reading
