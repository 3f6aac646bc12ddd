#include <ferrule/ferrule.h>

#include <cstdio>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void square(In<T> x, In<int32_t> id, Out<T> y) {
  y = x * x;
  printf("%d: %g\n", id, x);
  std::printf("%d: %g %g\n", id, x + 1, y);
}

FERRULE_KERNEL void total(Team team, In<float, "n"> x, Out<float> y) {
  printf("start\n");
  const float sum = team.sum(x.size(), [&](int64_t i) {
    printf("term %g\n", x(i));
    return x(i) * x(i);
  });
  team.once([&] { y = sum; });
}
