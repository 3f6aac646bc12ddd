// Loops whose indices and lengths come from the data, in ISPC.
#include "common.isph"

// Lanes along a row.
export void spmv(INDICES(starts), INDICES(columns), IN(entries), IN(x), OUT(y), RANGE) {
  for (uniform int row = begin; row < end; ++row) {
    float sum = 0;
    foreach (k = starts[row] ... starts[row + 1]) sum += entries[k] * x[columns[k]];
    y[row] = reduce_add(sum);
  }
}

// Lanes along an atom's list.
export void lennard_jones(IN(pos), INDICES(neighbours), INDICES(counts), OUT(force),
                          uniform int longest, RANGE) {
  for (uniform int i = begin; i < end; ++i) {
    Vec3 here = vec(pos[3 * i], pos[3 * i + 1], pos[3 * i + 2]), sum = vec(0, 0, 0);
    foreach (k = 0 ... counts[i]) {
      Vec3 d = here - load3(pos, 3 * neighbours[i * longest + k]);
      float r2 = dot3(d, d);
      float inverse2 = 1 / r2;
      float inverse6 = inverse2 * inverse2 * inverse2;
      float strength = 24 * inverse2 * inverse6 * (2 * inverse6 - 1);
      sum = sum + d * select(r2 < 2.5f * 2.5f, strength, 0.0f);
    }
    force[3 * i] = reduce_add(sum.x);
    force[3 * i + 1] = reduce_add(sum.y);
    force[3 * i + 2] = reduce_add(sum.z);
  }
}

typedef float<2> Voxel;  // Density and colour.

// Both channels come in one gather.
static inline Voxel voxel(IN(grid), int at) {
  unsigned int64 both = ((const uniform unsigned int64* uniform)grid)[at];
  Voxel channels = {floatbits((unsigned int)both), floatbits((unsigned int)(both >> 32))};
  return channels;
}

static inline Voxel mix(Voxel a, Voxel b, float share) { return a + (b - a) * share; }

static inline Voxel bilinear(IN(grid), uniform int n, int at, float fy, float fz) {
  Voxel near = mix(voxel(grid, at), voxel(grid, at + 1), fz);
  Voxel far = mix(voxel(grid, at + n), voxel(grid, at + n + 1), fz);
  return mix(near, far, fy);
}

export void volume_render(IN(origin), IN(stride), IN(grid), OUT(light), uniform int n, RANGE) {
  foreach (ray = begin ... end) {
    Vec3 start = load3(origin, 3 * ray), along = load3(stride, 3 * ray);
    float clear = 1, gathered = 0;
    for (int step = 0; step < 96 && clear >= 0.01f; ++step) {
      Vec3 p = start + along * (float)step;
      if (min(p.x, min(p.y, p.z)) < 0 || max(p.x, max(p.y, p.z)) >= n - 1) break;
      int i = (int)p.x, j = (int)p.y, k = (int)p.z;
      int at = (i * n + j) * n + k;
      Voxel front = bilinear(grid, n, at, p.y - j, p.z - k);
      Voxel back = bilinear(grid, n, at + n * n, p.y - j, p.z - k);
      Voxel here = mix(front, back, p.x - i);
      float passed = exp(-here.x);
      gathered += clear * (1 - passed) * here.y;
      clear *= passed;
    }
    light[ray] = gathered;
  }
}
