// The kernels of scalars.cc, with pointers to rows.
#include <ferrule/ferrule.h>
using namespace ferrule;

inline float dot(const float* a, const float* b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

FERRULE_KERNEL void gravity(Index<"n"> i, In<float, "n,3"> place, Out<float, "n,3"> pull) {
  const float* here = &place(i, 0);
  float* total = &pull(i, 0);
  for (int axis = 0; axis < 3; ++axis) total[axis] = 0;
  for (int64_t j = 0; j < place.shape(0); ++j) {
    const float* there = &place(j, 0);
    const float apart[3] = {there[0] - here[0], there[1] - here[1], there[2] - here[2]};
    const float squared = dot(apart, apart) + 0.01F;
    const float scale = 1 / (squared * sqrt(squared));
    for (int axis = 0; axis < 3; ++axis) total[axis] += apart[axis] * scale;
  }
}

FERRULE_KERNEL void lorenz(In<float, "3"> start, Out<float, "3"> end, int steps = 100) {
  float* p = end.data();
  for (int axis = 0; axis < 3; ++axis) p[axis] = start.data()[axis];
  for (int step = 0; step < steps; ++step) {
    const float slope[3] = {10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1],
                            p[0] * p[1] - 2.5F * p[2]};
    for (int axis = 0; axis < 3; ++axis) p[axis] += slope[axis] * 0.002F;
  }
}

FERRULE_KERNEL void march(In<float, "3"> ray, In<float, "m,3"> centres, Out<float> depth) {
  const float* direction = ray.data();
  const float* end = centres.data() + centres.size();
  float t = 0;
  for (int step = 0; step < 64 && t < 20; ++step) {
    float nearest = 100;
    for (const float* centre = centres.data(); centre != end; centre += 3) {
      float apart[3];
      for (int axis = 0; axis < 3; ++axis) apart[axis] = direction[axis] * t - centre[axis];
      nearest = min(nearest, sqrt(dot(apart, apart)) - 1);
    }
    t += nearest;
    if (nearest < 1e-3F) break;
  }
  depth = t;
}

FERRULE_KERNEL void reflect(In<float, "3"> ray, In<float, "3"> normal, Out<float, "3"> out) {
  const float *d = ray.data(), *n = normal.data();
  const float scale = 2 * dot(d, n) / dot(n, n);
  for (float* to = out.data(); to != out.data() + 3;) *to++ = *d++ - *n++ * scale;
}
