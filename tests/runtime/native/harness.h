// Checks, and the layout of an op as Python would give it to the runtime.

#ifndef FERRULE_TESTS_RUNTIME_NATIVE_HARNESS_H_
#define FERRULE_TESTS_RUNTIME_NATIVE_HARNESS_H_

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <vector>

#include "ferrule/glue.h"
#include "stand_in.h"

namespace ferrule::test {

namespace glue = detail::glue;
using glue::Extent;
using glue::Stride;

/// The seed of the case that this thread is running.
inline thread_local unsigned current_seed = 0;

inline void expect(bool holds, const std::string& detail = "", const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed with seed %u: %s\n", file, line, current_seed,
               detail.c_str());
  std::_Exit(1);
}

inline void expect_success(const std::string& error, const char* file = __builtin_FILE(),
                           int line = __builtin_LINE()) {
  expect(error.empty(), error, file, line);
}

inline void expect_error(const std::string& error, const std::string& part,
                         const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  expect(error.find(part) != std::string::npos, "got '" + error + "'", file, line);
}

inline void run_test(const char* name, void (*test)()) {
  constexpr int kSecondsUntilDeadlocked = 600;
  alarm(kSecondsUntilDeadlocked);
  std::fprintf(stderr, "  %s\n", name);
  test();
}

#define FERRULE_RUN_TEST(test) run_test(#test, test)

template <class T, int Slot, Stride S, class... Extents>
using InOf = glue::Array<glue::Role::in, T, Slot, S, Extents...>;
template <class T, int Slot, class... Extents>
using OutOf = glue::Array<glue::Role::out, T, Slot, Stride::dense, Extents...>;
template <class T, int Slot, class... Extents>
using InOutOf = glue::Array<glue::Role::inout, T, Slot, Stride::dense, Extents...>;
template <class T, int Slot, Stride S, class... Extents>
using SumOf = glue::Array<glue::Role::sum, T, Slot, S, Extents...>;
template <class T, int Slot, class... Extents>
using ScratchOf = glue::Array<glue::Role::scratch, T, Slot, Stride::shared, Extents...>;

/// An Index comes first.
template <class... Extents>
glue::List<Extents...> points_of(glue::Grid<Extents...>, auto...);
glue::List<> points_of(auto...);

template <auto Function, class... Parameters>
struct Op {
  using Points = decltype(points_of(Parameters{}...));
  using Params = glue::List<Parameters...>;
  static constexpr const char* kNames[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i"};
  static constexpr std::string_view kSelfCleared = "";
  static constexpr std::string_view kMaxima = "";
  static constexpr bool kInTurn = false;
  static void call(auto&&... arguments) { Function(arguments...); }
};

template <class T>
inline constexpr const char* kDtype = std::is_same_v<T, std::int8_t>    ? "int8"
                                      : std::is_same_v<T, std::int32_t> ? "int32"
                                      : std::is_same_v<T, half>         ? "float16"
                                      : std::is_same_v<T, float>        ? "float32"
                                      : std::is_same_v<T, double>       ? "float64"
                                                                        : "complex128";

inline void describe(runtime::Layout&, auto /*param*/) {}

template <glue::Role R, class T, int Slot, Stride S, int... Dims>
void describe(runtime::Layout& layout, glue::Array<R, T, Slot, S, Extent<Dims>...>) {
  layout.arrays.push_back({std::string(1, 'a' + Slot), static_cast<runtime::Role>(R),
                           xla::find_dtype(kDtype<T>), std::vector<int>{Dims...},
                           static_cast<runtime::Stride>(S)});
}

template <int... Dims>
void describe(runtime::Layout& layout, glue::Grid<Extent<Dims>...>) {
  layout.grid = {Dims...};
}

template <class T, int Slot>
void describe(runtime::Layout& layout, glue::Static<T, Slot>) {
  layout.static_is_text.push_back(std::is_same_v<T, std::string_view>);
}

/// `dims` has a letter for each name.
template <auto Function, class... Params>
runtime::Layout layout_of(Op<Function, Params...>, const std::string& dims, bool parallel = true) {
  runtime::Layout layout{.name = "op", .parallel = parallel};
  for (const char name : dims) layout.extents.push_back({{name}, 'n', -1, 0});
  (describe(layout, Params{}), ...);
  return layout;
}

}  // namespace ferrule::test

#endif  // FERRULE_TESTS_RUNTIME_NATIVE_HARNESS_H_
