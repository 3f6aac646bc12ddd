// The kernels of scalars.cc, with std::array, range-for and the standard algorithms.
#include <ferrule/ferrule.h>

#include <algorithm>
#include <array>
#include <numeric>
using namespace ferrule;

using Triple = std::array<float, 3>;
constexpr std::array kAxes{0, 1, 2};

inline float dot(const Triple& a, const Triple& b) {
  return std::inner_product(a.begin() + 1, a.end(), b.begin() + 1, a[0] * b[0]);
}

FERRULE_KERNEL void gravity(Index<"n"> i, In<float, "n,3"> place, Out<float, "n,3"> pull) {
  Triple total{};
  for (int64_t j = 0; j < place.shape(0); ++j) {
    Triple apart;
    for (const int axis : kAxes) apart[axis] = place(j, axis) - place(i, axis);
    const float squared = dot(apart, apart) + 0.01F;
    for (float& part : apart) part *= 1 / (squared * sqrt(squared));
    std::transform(total.begin(), total.end(), apart.begin(), total.begin(), std::plus());
  }
  for (const int axis : kAxes) pull(i, axis) = total[axis];
}

FERRULE_KERNEL void lorenz(In<float, "3"> start, Out<float, "3"> end, int steps = 100) {
  Triple p{start(0), start(1), start(2)};
  for (int step = 0; step < steps; ++step) {
    const auto [x, y, z] = p;
    const Triple slope{10 * (y - x), x * (28 - z) - y, x * y - 2.5F * z};
    for (const int axis : kAxes) p[axis] += slope[axis] * 0.002F;
  }
  for (const int axis : kAxes) end(axis) = p[axis];
}

FERRULE_KERNEL void march(In<float, "3"> ray, In<float, "m,3"> centres, Out<float> depth) {
  float t = 0;
  for (int step = 0; step < 64 && t < 20; ++step) {
    float nearest = 100;
    for (int64_t k = 0; k < centres.shape(0); ++k) {
      Triple apart;
      for (const int axis : kAxes) apart[axis] = ray(axis) * t - centres(k, axis);
      nearest = min(nearest, sqrt(dot(apart, apart)) - 1);
    }
    t += nearest;
    if (nearest < 1e-3F) break;
  }
  depth = t;
}

FERRULE_KERNEL void reflect(In<float, "3"> ray, In<float, "3"> normal, Out<float, "3"> out) {
  const Triple d{ray(0), ray(1), ray(2)};
  Triple n{normal(0), normal(1), normal(2)};
  const float scale = 2 * dot(d, n) / dot(n, n);
  for (float& part : n) part *= scale;
  for (const int axis : kAxes) out(axis) = d[axis] - n[axis];
}
