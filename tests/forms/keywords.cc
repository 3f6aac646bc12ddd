// Ops with optional arguments, enums, and dims that name a value.

#include <ferrule/ferrule.h>

#include <optional>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void shift(Index<"n"> i, In<T, "n"> x, Out<T, "n"> y, std::optional<In<T, "n">> bias,
                          std::optional<In<T>> gain = std::nullopt) {
  y(i) = x(i) * gain.value_or(T(1)) + (bias ? (*bias)(i) : T(0));
}

namespace edges {
enum class Mode : uint8_t { zero, wrap = 7, clamp };
enum Sign { minus = -1, plus = 1 };

template <Sign S = plus>
FERRULE_KERNEL void look(In<float, "n"> x, In<int32_t> i, Out<float> y, Mode mode = Mode::wrap) {
  const int64_t n = x.size();
  if (mode == Mode::zero && i >= n) return;
  y = int{S} * x(mode == Mode::wrap ? i % n : min(i, n - 1));
}
}  // namespace edges

template <class T>
FERRULE_KERNEL void pool(Index<"n/width"> i, In<T, "n"> x, Out<T, "n/width"> y, int width = 2) {
  for (int k = 0; k < width; ++k) y(i) += x(i * width + k);
}

FERRULE_KERNEL void diagonal(Index<"min(m,n)"> i, In<float, "m,n"> x,
                             Out<float, "2,max(min(m, n), 3)"> y) {
  y(1, i) = x(i, i);
}
