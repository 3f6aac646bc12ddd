// Kernels whose LLVM text has most of what the reader knows, for the fuzzer to damage.

#include <ferrule/ferrule.h>

#include <array>
#include <vector>

using namespace ferrule;

struct Hit {
  float t;
  int id;
};

constexpr Hit kHits[] = {{0.5f, 3}, {2.0f, 1}, {-1.0f, 2}};

FERRULE_KERNEL void branching(In<float, "n"> x, Out<float, "n"> y, Sum<float, "4"> bins, int k) {
  std::array<Hit, 3> hits = {};
  for (int i = 0; i < x.size(); ++i) {
    require(x(i) < 100, "x is too large");
    switch (i * k % 5) {
      case 0:
        hits[i % 3] = kHits[k % 3];
        break;
      case 2:
        hits[k % 3] = {sin(x(i)), i};
        break;
      default:
        bins(i & 3) += abs(x(i)) / static_cast<double>(k);
    }
    y(i) = hits[i % 3].t * x(hits[0].id);
    if (y(i) == 2) break;
  }
}

FERRULE_KERNEL void teamed(Index<"r"> at, Team team, In<float, "r,n"> x, Out<float, "r,n"> y) {
  auto tile = team.tile<float, 4>();
  team.for_each(4, [&](int64_t i) { tile(i) = x(at, 0) * i; });
  const float top = team.max(x.shape(1), [&](int64_t i) { return x(at, i); });
  team.for_each(x.shape(1), [&](int64_t i) { y(at, i) = exp(x(at, i) - top) + tile(i % 4); });
}

struct Shape {
  virtual float area(float size) const { return size; }
};

struct Disc : Shape {
  float area(float size) const override { return 3 * size * size; }
};

inline float halved(const float* x, int n) {
  return n == 1 ? x[0] : halved(x, n / 2) * halved(x + n / 2, n - n / 2);
}

FERRULE_KERNEL void general(In<float, "n"> x, Out<float> y) {
  const std::vector<float> copy(x.data(), x.data() + x.size());
  const Shape square;
  const Disc disc;
  y = (x(0) > 0 ? square : disc).area(halved(copy.data(), static_cast<int>(copy.size())));
}
