// Loops whose indices and lengths come from the data, for Enzyme.
#include "common.h"

ITEM spmv(long row, Indices starts, Indices columns, In entries, In x, RESULTS) {
  float sum = 0;
  for (long k = starts[row]; k < starts[row + 1]; ++k) sum += entries[k] * x[columns[k]];
  return EMIT(row, sum);
}

template <int M>
ITEM lennard_jones(long i, In pos, Indices neighbours, Indices counts, RESULTS) {
  Vec3 here = load(pos + 3 * i), force{0, 0, 0};
  for (int k = 0; k < counts[i]; ++k) {
    Vec3 d = here - load(pos + 3L * neighbours[i * M + k]);
    float r2 = dot(d, d);
    if (r2 >= 2.5f * 2.5f) continue;
    float inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
    force = force + d * (24 * inverse2 * inverse6 * (2 * inverse6 - 1));
  }
  return EMIT(3 * i, force.x) + EMIT(3 * i + 1, force.y) + EMIT(3 * i + 2, force.z);
}

static INLINE float mix(float a, float b, float share) { return a + share * (b - a); }

template <long N>
static INLINE float bilinear(In corner, const Vec3& share) {
  float near = mix(corner[0], corner[2], share.z);
  float far = mix(corner[2 * N], corner[2 * N + 2], share.z);
  return mix(near, far, share.y);
}

template <long N>
static INLINE float trilinear(In corner, const Vec3& share) {
  return mix(bilinear<N>(corner, share), bilinear<N>(corner + 2 * N * N, share), share.x);
}

template <long N>
ITEM volume_render(long ray, In origin, In stride, In grid, RESULTS) {
  const Vec3 start = load(origin + 3 * ray), along = load(stride + 3 * ray);
  float clear = 1, gathered = 0;
  for (int step = 0; step < 96; ++step) {
    Vec3 p = start + along * step;
    if (min(p.x, min(p.y, p.z)) < 0 || max(p.x, max(p.y, p.z)) >= N - 1) break;
    int i = p.x, j = p.y, k = p.z;
    Vec3 share{p.x - i, p.y - j, p.z - k};
    const float* corner = grid + 2 * ((i * N + j) * N + k);
    float passed = exp(-trilinear<N>(corner, share));
    gathered += clear * (1 - passed) * trilinear<N>(corner + 1, share);
    clear *= passed;
    if (clear < 0.01f) break;
  }
  return EMIT(ray, gathered);
}
