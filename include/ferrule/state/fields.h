// Visits the fields of a plain struct, a pair or a tuple.

#pragma once

#include <type_traits>
#include <utility>

namespace ferrule::detail {

/// Converts to the bases of `T` alone.
template <class T>
struct AnyBase {
  template <class Base>
  requires(std::is_base_of_v<Base, T> && !std::is_same_v<Base, T>) operator Base() const;
};

template <class T>
concept HasBase = std::is_aggregate_v<T> && requires {
  T{AnyBase<T>{}};
};

/// Zero if `T` cannot be taken apart, or has more than 16 fields.
template <class T>
constexpr int field_count() {
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::tuple_size<T>::value <= 16 ? std::tuple_size<T>::value : 0;
  } else if constexpr (!std::is_aggregate_v<T> || std::is_union_v<T> || HasBase<T>) {
    return 0;
  } else {
    // Empty braces initialise exactly one field, even if that is an array. So this counts the
    // lists of 1 to 17 of them that fit.
#define FERRULE_FIT_1(...) (requires { T{__VA_ARGS__}; } ? 1 : 0)
#define FERRULE_FIT_2(...) (FERRULE_FIT_1(__VA_ARGS__) + FERRULE_FIT_1(__VA_ARGS__, {}))
#define FERRULE_FIT_4(...) (FERRULE_FIT_2(__VA_ARGS__) + FERRULE_FIT_2(__VA_ARGS__, {}, {}))
#define FERRULE_FIT_8(...) (FERRULE_FIT_4(__VA_ARGS__) + FERRULE_FIT_4(__VA_ARGS__, {}, {}, {}, {}))
    constexpr int kCount = FERRULE_FIT_1({}) + FERRULE_FIT_8({}, {}) +
                           FERRULE_FIT_8({}, {}, {}, {}, {}, {}, {}, {}, {}, {});
    return kCount <= 16 ? kCount : 0;
  }
}

template <class T, class Visit>
void for_each_field(const T& object, Visit visit) {
  const auto visit_all = [&](const auto&... fields) { (visit(fields), ...); };
#define FERRULE_VISIT(count, ...)              \
  if constexpr (field_count<T>() == (count)) { \
    const auto& [__VA_ARGS__] = object;        \
    visit_all(__VA_ARGS__);                    \
  }
  FERRULE_VISIT(1, a)
  FERRULE_VISIT(2, a, b)
  FERRULE_VISIT(3, a, b, c)
  FERRULE_VISIT(4, a, b, c, d)
  FERRULE_VISIT(5, a, b, c, d, e)
  FERRULE_VISIT(6, a, b, c, d, e, f)
  FERRULE_VISIT(7, a, b, c, d, e, f, g)
  FERRULE_VISIT(8, a, b, c, d, e, f, g, h)
  FERRULE_VISIT(9, a, b, c, d, e, f, g, h, i)
  FERRULE_VISIT(10, a, b, c, d, e, f, g, h, i, j)
  FERRULE_VISIT(11, a, b, c, d, e, f, g, h, i, j, k)
  FERRULE_VISIT(12, a, b, c, d, e, f, g, h, i, j, k, l)
  FERRULE_VISIT(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  FERRULE_VISIT(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  FERRULE_VISIT(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  FERRULE_VISIT(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef FERRULE_VISIT
}

}  // namespace ferrule::detail
