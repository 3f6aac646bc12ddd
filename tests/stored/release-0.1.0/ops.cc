// The bundle and the programs beside this file name it by its digest, so it never changes.
#include <ferrule/ferrule.h>
using namespace ferrule;

template <class T>
FERRULE_KERNEL void wave(In<T> x, In<T> rate, Out<T> y) {
  y = exp(-rate * x) * cos(x);
}

template <class T>
FERRULE_KERNEL void energy(Team team, In<T, "n"> x, In<T, "n"> weight, Out<T> y) {
  const T total = team.sum(x.size(), [&](int64_t i) { return weight(i) * x(i) * x(i); });
  team.once([&] { y = total; });
}

template <class T>
FERRULE_KERNEL void slope(Index<"n-1"> i, In<T, "n"> x, In<float> step, Out<T, "n-1"> y) {
  y(i) = (x(i + 1) * x(i + 1) - x(i)) / step;
}

template <class T>
FERRULE_KERNEL void running(In<T, "n"> x, InOut<T, "n"> y, Scratch<T, "n"> products) {
  for (int64_t i = 0; i < x.size(); ++i) products(i) = i ? products(i - 1) * x(i) : x(i);
  for (int64_t i = 0; i < x.size(); ++i) y(i) *= products(i);
}
