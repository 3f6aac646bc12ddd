// Ops whose integer T would lose a fraction, and ops that keep integers.

#include <ferrule/ferrule.h>

#include <cmath>
#include <concepts>
#include <limits>

using namespace ferrule;

template <class T>
constexpr T kQuarter = T(0.25);

template <class T>
FERRULE_INLINE T halved(T v) {
  constexpr auto kHalf = static_cast<T>(0.5);
  return kHalf * v;
}

template <class T>
FERRULE_KERNEL void helper(In<T> x, Out<T> y) {
  y = halved(x);
}

template <class T>
FERRULE_KERNEL void constant(In<T> x, Out<T> y) {
  y = kQuarter<T> * x;
}

template <class T>
FERRULE_KERNEL void update(InOut<T> x) {
  x *= 0.5f;
}

template <class T>
FERRULE_KERNEL void summed(In<T> x, Sum<T> y) {
  y += 0.5f * x;
}

template <class T>
FERRULE_KERNEL void root(In<T> x, Out<float> y) {
  y = std::sqrt(x / 12);
}

template <std::floating_point T>
FERRULE_KERNEL void for_floats(In<T> x, Out<T> y) {
  y = x / 2;
}

template <class T>
FERRULE_EFFECT void effect(In<T> x, Out<T> y, T step = T(0.5)) {
  y = x + step;
}

template <class T>
FERRULE_KERNEL void scaled(In<T> x, Out<T> y, T scale = 2.0, T shift = 0.5) {
  y = x * scale + shift;
}

template <class I, class T, int Bytes = sizeof(T)>
FERRULE_KERNEL void gather(In<I> at, In<T, "n"> x, Out<T> y, Out<I> bytes) {
  y = 0.5f * x(at);
  bytes = Bytes;
}

template <class T>
FERRULE_KERNEL void whole(In<T, "n"> x, Out<T> y, T least = std::numeric_limits<T>::min()) {
  const T start = -1.0;
  const auto steps = static_cast<long long>(sqrt(x.size()) + 0.5f * x(0));
  y = max(start + x(1) / 2 + steps + T(round(0.3f * x(2))), least);
}

template <std::integral T>
FERRULE_KERNEL void for_integers(In<T> x, Out<T> y, T shift = 1.5) {
  y = 0.5f * x + shift;
}

template <class T>
FERRULE_KERNEL void neither(In<T> x, Out<T> y) {
  y = 0.5f * (x % 4);
}

template <class T>
FERRULE_KERNEL void from_infinity(In<T> x, Out<T> y) {
  y = min(x, std::numeric_limits<T>::infinity());
}

template <class T>
FERRULE_KERNEL void from_a_limit(In<T> x, Out<T> y) {
  using Limits = std::numeric_limits<T>;
  y = min(x, Limits::has_infinity ? Limits::infinity() : Limits::max());
}
