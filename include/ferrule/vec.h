// Small vectors and matrices, for locals and as the elements of arrays.

#pragma once

#include <array>

#include "ferrule/ferrule.h"

namespace ferrule {

template <class T, int N>
struct Vec;

/// It is the `Vec` of its rows.
template <class T, int Rows, int Columns = Rows>
using Mat = Vec<Vec<T, Columns>, Rows>;

namespace detail {

template <class T>
struct ScalarOf : std::type_identity<T> {};
template <class T, int N>
struct ScalarOf<Vec<T, N>> : ScalarOf<T> {};

template <class T>
concept Number = Real<T> || kIsComplex<T>;

}  // namespace detail

/// Starts at zero. Arithmetic goes element by element, but for `*` with a matrix.
template <class T, int N>
struct Vec : std::array<T, N> {
  using Scalar = typename detail::ScalarOf<T>::type;
  static constexpr bool kIsMatrix = !std::is_same_v<T, Scalar>;

  FERRULE_FORCE_INLINE constexpr Vec() : std::array<T, N>{} {}

  /// From its elements, or from a matrix's rows.
  template <class... U>
  requires(sizeof...(U) == N && (std::is_constructible_v<T, U> && ...)) FERRULE_FORCE_INLINE
      constexpr Vec(const U&... parts)
      : std::array<T, N>{{T(parts)...}} {}

  /// `Mat<T, 2, 2>{a, b, c, d}`.
  template <detail::Number... U>
  requires(kIsMatrix && sizeof...(U) > N &&
           sizeof...(U) * sizeof(Scalar) == N * sizeof(T)) FERRULE_FORCE_INLINE
      constexpr Vec(const U&... numbers) {
    int i = 0;
    (((*this)(i / T().size(), i % T().size()) = Scalar(numbers), ++i), ...);
  }

  /// `Mat<T, 2, 2>{{a, b}, {c, d}}`.
  template <std::size_t... Lengths>
  requires(kIsMatrix && sizeof...(Lengths) == N &&
           ((Lengths * sizeof(Scalar) == sizeof(T)) && ...)) FERRULE_FORCE_INLINE
      constexpr Vec(const Scalar (&... rows)[Lengths]) {
    const Scalar* const all[] = {rows...};
    for (int i = 0; i < N; ++i) (*this)[i] = T::of([&](int j) { return all[i][j]; });
  }

  template <class U>
  requires(kIsMatrix != detail::Number<U>) FERRULE_FORCE_INLINE
      constexpr explicit Vec(const Vec<U, N>& other)
      : Vec(of([&](int i) { return other[i]; })) {}

  /// The vector of each `part(i)`, which are called in order.
  template <class F>
  FERRULE_FORCE_INLINE static constexpr Vec of(F part) {
    return [&]<int... I>(std::integer_sequence<int, I...>) { return Vec{T(part(I))...}; }
    (std::make_integer_sequence<int, N>());
  }

  FERRULE_FORCE_INLINE constexpr auto& operator()(int row, int column) {
    return (*this)[row][column];
  }
  FERRULE_FORCE_INLINE constexpr auto& operator()(int row, int column) const {
    return (*this)[row][column];
  }

  FERRULE_FORCE_INLINE constexpr Vec operator-() const {
    return of([&](int i) { return -(*this)[i]; });
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_VEC_OPERATOR(op, for_matrices)                                       \
  FERRULE_FORCE_INLINE friend constexpr Vec operator op(                             \
      const Vec& a, const Vec& b) requires(for_matrices || !kIsMatrix) {             \
    return of([&](int i) { return a[i] op b[i]; });                                  \
  }                                                                                  \
  template <detail::Number U>                                                        \
  FERRULE_FORCE_INLINE friend constexpr auto operator op(const Vec& a, const U& b) { \
    return With<U>::of([&](int i) { return a[i] op number(b); });                    \
  }                                                                                  \
  template <detail::Number U>                                                        \
  FERRULE_FORCE_INLINE friend constexpr auto operator op(const U& a, const Vec& b) { \
    return With<U>::of([&](int i) { return number(a) op b[i]; });                    \
  }                                                                                  \
  template <class U>                                                                 \
  FERRULE_FORCE_INLINE constexpr Vec& operator op##=(const U& other) {               \
    return *this = Vec(*this op other);                                              \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  FERRULE_VEC_OPERATOR(+, true)
  FERRULE_VEC_OPERATOR(-, true)
  FERRULE_VEC_OPERATOR(*, false)
  FERRULE_VEC_OPERATOR(/, false)
#undef FERRULE_VEC_OPERATOR

  // Without these, a `std::array` would be ordered as a word in a dictionary is.
  friend void operator<=>(const Vec&, const Vec&) = delete;
  FERRULE_FORCE_INLINE friend Vec min(const Vec& a, const Vec& b) {
    return of([&](int i) { return min(a[i], b[i]); });
  }
  FERRULE_FORCE_INLINE friend Vec max(const Vec& a, const Vec& b) {
    return of([&](int i) { return max(a[i], b[i]); });
  }
  FERRULE_FORCE_INLINE friend Vec clamp(const Vec& v, const Vec& low, const Vec& high) {
    return min(max(v, low), high);
  }

 private:
  /// Integers and a float give floats.
  template <class U>
  using With = Vec<std::conditional_t<std::is_integral_v<Scalar> && !detail::Integer<U>,
                                      decltype(std::declval<T>() * std::declval<U>()), T>,
                   N>;

  /// `0.5 * v` stays in the vector's precision, but a fraction is never dropped ahead of its use.
  template <class U>
  FERRULE_FORCE_INLINE static constexpr auto number(const U& value) {
    return static_cast<std::conditional_t<std::is_floating_point_v<Scalar>, Scalar, U>>(value);
  }
};

template <detail::Number T, int N>
FERRULE_FORCE_INLINE constexpr T dot(const Vec<T, N>& a, const Vec<T, N>& b) {
  detail::Compute<T> total = a[0] * b[0];
  for (int i = 1; i < N; ++i) total += a[i] * b[i];
  return T(total);
}

template <detail::Real T, int N>
FERRULE_FORCE_INLINE auto length(const Vec<T, N>& v) {
  const Vec<std::conditional_t<std::is_integral_v<T>, double, T>, N> real(v);
  return ferrule::sqrt(dot(real, real));
}

template <detail::Number T>
FERRULE_FORCE_INLINE constexpr Vec<T, 3> cross(const Vec<T, 3>& a, const Vec<T, 3>& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

template <class T, int Rows, int Columns>
FERRULE_FORCE_INLINE constexpr Mat<T, Columns, Rows> transpose(const Mat<T, Rows, Columns>& m) {
  return Mat<T, Columns, Rows>::of(
      [&](int j) { return Vec<T, Rows>::of([&](int i) { return m[i][j]; }); });
}

template <detail::Number T, int Rows, int Columns>
FERRULE_FORCE_INLINE constexpr Vec<T, Rows> operator*(const Mat<T, Rows, Columns>& m,
                                                      const Vec<T, Columns>& v) {
  return Vec<T, Rows>::of([&](int i) { return dot(m[i], v); });
}

template <detail::Number T, int Rows, int Columns>
FERRULE_FORCE_INLINE constexpr Vec<T, Columns> operator*(const Vec<T, Rows>& v,
                                                         const Mat<T, Rows, Columns>& m) {
  return transpose(m) * v;
}

template <class T, int Rows, int Inner, int Columns>
FERRULE_FORCE_INLINE constexpr Mat<T, Rows, Columns> operator*(const Mat<T, Rows, Inner>& a,
                                                               const Mat<T, Inner, Columns>& b) {
  return Mat<T, Rows, Columns>::of([&](int i) { return a[i] * b; });
}

}  // namespace ferrule

template <class T, int N>
struct std::tuple_size<ferrule::Vec<T, N>> : std::tuple_size<std::array<T, N>> {};

template <std::size_t I, class T, int N>
struct std::tuple_element<I, ferrule::Vec<T, N>> : std::type_identity<T> {};
