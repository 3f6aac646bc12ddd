// What the manual says of views, a Team and the maths, written as plainly as can be.

#ifndef FERRULE_TESTS_COMPILER_FUZZING_SERIAL_H_
#define FERRULE_TESTS_COMPILER_FUZZING_SERIAL_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <type_traits>

#include "jets.h"

#define FERRULE_INLINE inline

namespace serial {

using jets::Jet;
using std::abs, std::cos, std::exp, std::floor, std::log, std::sin, std::sqrt, std::tanh;

template <class A>
concept Plain = std::is_arithmetic_v<A>;

template <Plain A, Plain B>
std::common_type_t<A, B> min(A a, B b) {
  return a < b ? a : b;
}

template <Plain A, Plain B>
std::common_type_t<A, B> max(A a, B b) {
  return a > b ? a : b;
}

auto clamp(auto x, auto low, auto high) { return min(max(x, low), high); }
auto stop_gradient(Plain auto x) { return x; }

template <class Element>
struct View {
  Element* data;
  int64_t shape[3];

  Element& operator()(int64_t i, int64_t j = 0, int64_t k = 0) const {
    // The generator is at fault.
    if (i < 0 || i >= shape[0] || j < 0 || j >= shape[1] || k < 0 || k >= shape[2]) std::abort();
    return data[(i * shape[1] + j) * shape[2] + k];
  }
};

template <class Element, int Size>
struct Tile {
  Element data[Size];
  Element& operator()(int64_t i) { return data[i]; }
};

struct Team {
  static constexpr int kMostTerms = 64;

  void sync() const {}
  void once(auto f) const { f(); }

  void for_each(int64_t count, auto f) const {
    for (int64_t i = 0; i < count; ++i) f(i);
  }

  auto sum(int64_t count, auto f) const {
    decltype(f(0)) total = 0;
    for (int64_t i = 0; i < count; ++i) total += f(i);
    return total;
  }

  auto max(int64_t count, auto f) const { return reduce(count, f, true); }
  auto min(int64_t count, auto f) const { return reduce(count, f, false); }

  template <class Element, int Size>
  Tile<Element, Size> tile() const {
    return {};
  }

 private:
  template <Plain A>
  static A extreme(const A* terms, int64_t count, bool largest) {
    using Limits = std::numeric_limits<A>;
    if (count > 0)
      return *(largest ? std::max_element(terms, terms + count)
                       : std::min_element(terms, terms + count));
    if (Limits::has_infinity) return largest ? -Limits::infinity() : Limits::infinity();
    return largest ? Limits::lowest() : Limits::max();
  }

  static Jet extreme(const Jet* terms, int64_t count, bool largest) {
    return jets::extreme(terms, count, largest);
  }

  static auto reduce(int64_t count, auto f, bool largest) {
    decltype(f(0)) terms[kMostTerms];
    for (int64_t i = 0; i < count; ++i) terms[i] = f(i);
    return extreme(terms, count, largest);
  }
};

}  // namespace serial

#endif  // FERRULE_TESTS_COMPILER_FUZZING_SERIAL_H_
