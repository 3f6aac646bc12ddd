// Small kernels, each of which shows what a pass does.

#include <ferrule/ferrule.h>

#include <array>

using namespace ferrule;

FERRULE_KERNEL void product(In<float> a, In<float> b, Out<float> y) { y = a * b + b; }

FERRULE_KERNEL void stopped(In<float> a, Out<float> y) { y = stop_gradient(a) * a; }

FERRULE_KERNEL void either(In<float, "n"> a, In<float, "n"> b, In<int> k, Out<float> y) {
  const float* row = k > 0 ? a.data() : b.data();
  y = row[k & 1];
}

FERRULE_KERNEL void hits(In<float, "n"> x, In<int> k, Out<float> y) {
  struct Hit {
    float t;
    int id;
  } all[4] = {};
  all[k & 3] = {x(0), k};
  all[k >> 2 & 3] = all[k >> 4 & 3];
  y = all[k >> 6 & 3].t * all[k >> 8 & 3].id;
}

FERRULE_KERNEL void packed(In<float> a, In<float> b, In<int> k, Out<float> y) {
  using Pair = std::array<float, 2>;
  Pair all[4] = {};
  all[k & 3] = {a, b};
  all[k >> 2 & 3] = all[k >> 4 & 3];
  y = all[k >> 6 & 3][1];
}

FERRULE_KERNEL void count(In<int, "n"> x, Out<int> y) {
  y = 0;
  for (int i = 0; i < x.size(); ++i) y += x(i);
}

FERRULE_KERNEL void pick(In<float, "n"> x, In<int> k, Out<float, "n"> y) {
  for (int i = 0; i < x.size(); ++i) y(i) = x(i) * x(k);
}

FERRULE_KERNEL void running(In<float, "n"> x, Out<float, "n"> y) {
  for (int i = 0; i < x.size(); ++i) y(i) = x(i);
  for (int i = 1; i < x.size(); ++i) y(i) *= y(i / 2);
}

FERRULE_KERNEL void power(In<float> x, In<int> k, Out<float> y) {
  y = 1;
  for (int i = 0; i < k; ++i) y *= x;
}

FERRULE_KERNEL void total(In<float, "n"> x, Sum<float> y) {
  for (int i = 0; i < x.size(); ++i) y += x(i) * x(i);
}

FERRULE_KERNEL void flip(Index<"r,n"> at, In<float, "n,r"> x, Out<float, "r,n"> y) {
  y(at) = x(at[1], at[0]);
}

FERRULE_KERNEL void peak(Team team, In<float, "n"> x, Out<float> y) {
  const float top = team.max(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] { y = top; });
}
