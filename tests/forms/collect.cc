// Ops that collect extremes and lists.

#include <ferrule/collect.h>
#include <ferrule/derivative.h>
#include <ferrule/ferrule.h>
#include <ferrule/vec.h>

#include <cstdio>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void extremes(In<T> x, In<int32_t> bin, Max<T, "n"> top, Min<T> least) {
  top(bin).update(x * x - 2);
  least.update(x);
}

template <class T>
FERRULE_KERNEL void positive(In<T> x, Out<T> twice, List<T, "cap"> kept) {
  twice = 2 * x;
  if (x > 0) kept.push(x * x);
  if (x > 1) kept.push(-x);
}

template <class T>
FERRULE_KERNEL void by_bin(Index<"n"> i, In<Vec<T, 2>, "n"> x, In<int32_t, "n"> bin,
                           List<Vec<T, 2>, "bins,cap"> cells) {
  cells[bin(i)].push(3 * x(i));
}

FERRULE_INLINE float cube(float x) {
  return with_derivative([](float x) { return x * x * x; },
                         [](float x, float, float dx) { return 3 * x * x * dx; }, x);
}

FERRULE_KERNEL void ruled(Index<"n"> i, In<float, "n"> x, Max<float, "2,n"> top) {
  top[0][i].update(cube(x(i)) + x(i));
  top[1][i].update(stop_gradient(x(i) * x(i)) + x(i));
}

FERRULE_KERNEL void loud(In<float> x, Max<float> top) {
  printf("x is %g\n", x);
  top.update(x);
}
