// Kernels with pointers that only the general route can check. Each is right for one `k`, and the
// line that another gets wrong has its name in a comment.

#include <ferrule/ferrule.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <vector>

using namespace ferrule;

using Row = In<float, "n">;
using Table = In<float, "m,n">;

FERRULE_INLINE float pairwise(const float* p, int64_t n) {
  if (n == 1) return *p;  // of_view of_local of_heap of_global in_team
  return pairwise(p, n / 2) + pairwise(p + n / 2, n - n / 2);
}

FERRULE_KERNEL void of_view(Row x, In<int32_t> k, Out<float> y) { y = pairwise(x.data(), k); }

FERRULE_KERNEL void of_local(Row x, In<int32_t> k, Out<float> y) {
  float own[4];
  for (int i = 0; i < 4; ++i) own[i] = 2 * x(i);
  y = pairwise(own, k);
}

FERRULE_KERNEL void in_team(Team team, Row x, In<int32_t> k, Scratch<float, "n"> work,
                            Out<float> y) {
  auto tile = team.tile<float, 4>();
  team.for_each(4, [&](int64_t i) { tile(i) = work(i) = x(i); });
  const float sum = team.sum(4, [&](int64_t i) { return tile(i) * pairwise(work.data(), k); });
  team.once([&] { y = sum; });
}

FERRULE_INLINE float corner(Table x, const int* columns, int depth) {
  if (depth == 0) return x(0, columns[1]);  // by_axis
  return corner(x, columns, depth - 1) * corner(x, columns, depth / 2);
}

FERRULE_KERNEL void by_axis(Table x, In<int32_t> k, Out<float> y) {
  const int columns[] = {0, k};
  y = corner(x, columns, k > 0);
}

FERRULE_KERNEL void swapped(Table x, In<int32_t> k, Scratch<float, "m,n"> a,
                            Scratch<float, "m,n"> b, Out<float> y) {
  const Scratch<float, "m,n">*from = &a, *to = &b;
  a(0, 1) = x(0, 1);
  for (int step = 0; step < 2 * k; ++step, std::swap(from, to))
    (*to)(0, 1) = 2 * (*from)(0, k);  // swapped
  y = a(0, 1);
}

struct Shape {
  FERRULE_INLINE virtual float at(const float* p) const = 0;
};
struct Left : Shape {
  FERRULE_INLINE float at(const float* p) const override { return p[-1]; }  // by_virtual
};
struct Right : Shape {
  FERRULE_INLINE float at(const float* p) const override { return p[1]; }
};

FERRULE_KERNEL void by_virtual(Row x, In<int32_t> k, Out<float> y) {
  const Left left;
  const Right right;
  const Shape* const shapes[] = {&right, &left};
  y = shapes[x(0) > 0]->at(x.data() + k);
}

FERRULE_KERNEL void allocated(Row x, In<int32_t> k, Out<float> y) {
  auto* const own = static_cast<float*>(malloc(x.size() * sizeof(float)));
  for (int i = 0; i < x.size(); ++i) own[i] = x(i) * x(i);
  y = own[k];  // allocated
  free(own);
}

FERRULE_KERNEL void counted(Row x, In<int32_t> k, Out<int32_t, "4"> y) {
  for (int i = 0; i < x.size(); ++i)
    __atomic_fetch_add(y.data() + int(x(i)) / k, i + 1, __ATOMIC_RELAXED);  // counted
}

#if !defined(__CUDACC__)

FERRULE_KERNEL void of_heap(Row x, In<int32_t> k, Out<float> y) {
  const std::vector<float> own(x.begin(), x.end());
  y = pairwise(own.data(), k);
}

FERRULE_KERNEL void of_global(Row x, In<int32_t> k, Out<float> y) {
  static const std::vector<float> weights{1, 2, 3};
  static float table[] = {weights[2], weights[1], weights[0], 0.5};
  y = x(0) * pairwise(table, k);
}

FERRULE_KERNEL void copied(Row x, In<int32_t> k, Out<float> y) {
  std::vector<float> own(k);
  std::copy(x.begin(), x.end(), own.begin());  // copied
  y = own[k - 1];
}

FERRULE_KERNEL void walked(Row x, In<int32_t> k, Out<float> y) {
  const std::vector<float> own(x.begin(), x.end());
  const float* p = own.data();
  while (*p < k) ++p;  // walked
  y = *p;
}

FERRULE_KERNEL void throwing(Row x, In<int32_t> k, Out<float> y) {
  if (k < 0) throw std::invalid_argument("k is negative");
  y = x.data()[k];  // throwing
}

#endif
