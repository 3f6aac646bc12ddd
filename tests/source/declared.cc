// Ops in the many ways that people write them. test_declarations.py says what each must mean.

// clang-format off
// NOLINTBEGIN
#include <ferrule/ferrule.h>

/* A comment before a directive. */ #include <cmath>
#include <complex>
#include <concepts>
#include <cstddef>
#include <limits>
#include <vector>

namespace ferrule { class Context; }
namespace fr = ferrule;

FERRULE_KERNEL void qualified(::ferrule::In<float, "n"> x, fr::Out<double> y) {}

namespace picked {
using ferrule::In, ferrule::Out;
FERRULE_KERNEL void declared(In<std::int32_t> x, Out<::uint8_t, "2"> y) {}
}  // namespace picked

using namespace ferrule;

/// First line.
///
///   Indented line.
template <typename T, class U = T, int N = 4, bool Fast = true>
FERRULE_KERNEL void everything(Team, Index<"h,w-1"> at, In<T, "h,w"> x, InOut<U, "N"> state,
                               Sum<Complex<T>, "m/2+1"> total, Scratch<half, "h*w"> work) {}

/**
 * A block.
 *   Its second line.
 */
[[maybe_unused]] static FERRULE_FUNCTION auto decorated(
    const Context& ctx, const In<float, "...,n">& a /* first, */, In<float> const& b,  // second)
    [[maybe_unused]] Out<float, "...,n"> __attribute__((unused)) y, double const& scale) noexcept -> void {
  const char* misleading = R"x(} FERRULE_KERNEL void fake(Out<float> y) { ")x";
  char brace = '}';
  auto statement = ({ 1'000; });
}

/// About the file, not about what follows.

FERRULE_EFFECT void nothing(void) {}
int unrelated;  /// About the variable.
// A plain comment.
extern "C" { FERRULE_EFFECT void in_c(int lambda) {} }

#if 0
FERRULE_KERNEL void disabled(Out<float> y) { it's not even C++ }
#endif

using real = double;
typedef float single, *pointer;
typedef In<real, "n"> Vector;
template <class T, class Unused = void> using Matrix = In<T, "n,n">;
template <class T> using Spectrum = Out<Complex<T>, "n">;
namespace outer::inline v1 {
namespace {
FERRULE_KERNEL void before(Out<real> y) {}
}
using real = float;
namespace inner {
template <class S>
FERRULE_KERNEL void aliased(Vector v, Matrix<real> a, Matrix<S> b, Spectrum<::real> y, single s) {}
}  // namespace inner
}  // namespace outer::inline v1

namespace lib { using number = int16_t; }
namespace host {
using number = uint16_t;
namespace guest {
using namespace ::lib;
FERRULE_KERNEL void directive(Out<number> y) {}
}  // namespace guest
}  // namespace host

template <class T> concept Number = requires(T x) { x + x; };
template <std::floating_point A, Number B, std::convertible_to<float> C, std::size_t N = int{3}>
  requires(N > 0) && requires(A a) { a * a; }
FERRULE_KERNEL void constrained(In<A> a, In<B> b, Out<C> c) {}

FERRULE_EFFECT void builtins(unsigned long a, long unsigned int b, size_t c, unsigned d, short e,
                             signed char f, unsigned char g, long long h, std::ptrdiff_t i,
                             bfloat16 j, const bool k, std::vector<int>::size_type l,
                             decltype(1.0f * 2) m, std::conditional_t<(1 > 2), float, double> n) {}

template <class A, int N = 2> FERRULE_KERNEL void forward(In<A>, Out<A> result, float gain = 2);
template <class T, int N> FERRULE_KERNEL void forward(In<T> x, Out<T> y, float gain) {}
namespace later { FERRULE_KERNEL void outside(Out<float> y); }
void later::outside(Out<float> y) {}

#define ROWS "n"
constexpr char kDims[] = "k,3";
FERRULE_KERNEL void strings(In<float, ROWS "," "m"> a, In<float, R"(n, m)"> b, In<float, kDims> c,
                            Out<float, "\x6e"> größe) {}

#define UNARY(name, type) FERRULE_KERNEL void name(In<type> x, Out<type> y) { y = x; }
/// From a macro.
UNARY(generated, float)

FERRULE_EFFECT void literals(float a = 1e-6f, double b = 0.1f, float c = -.5, int d = 017,
                             int e = -0x1F, long f = 1'000'000L, int g = 0b101, bool h = false,
                             double i = 3, uint64_t j = 18446744073709551615ull, int k = {},
                             std::string_view l = "a\tb\101\u00e9" "\"", std::string_view m = "") {}

const float kEps = 0.25f;
enum { kSteps = 7 };
namespace scaled {
constexpr int kSize = 5;
template <int N = kSize * 2>
FERRULE_EFFECT void computed(float a = kEps * 2, double b = M_PI,
                             float c = -std::numeric_limits<float>::infinity(), unsigned d = -1,
                             int e = 'a', double f = 0x1p-2, int g = kSteps, long h = -1u,
                             std::string_view i = kDims, double j = 1 / 2, bool k = kSize < 3) {}
}  // namespace scaled

template <class T, int N = 3, int M = N + 1>
FERRULE_KERNEL void dependent(Out<T> y, T a = T(1e-6), T b = 1, T c = static_cast<T>(kEps), T d = T{},
                              T e = std::numeric_limits<T>::epsilon(), int f = 2 * N, T g = (T)1 / 2, T h = (T)3) {}

struct Helper { void qualified(int) {} };
namespace other { inline void everything(int) {} }
int main() {}
FERRULE_KERNEL constexpr void last(Out<int> y) {}
// NOLINTEND
