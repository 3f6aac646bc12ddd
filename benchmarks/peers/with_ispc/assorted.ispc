// Rendering, particles, integration, a mixture, an alignment and a product, in ISPC.
#include "common.isph"

#define GMM_DIMS 20

static inline float scene(Vec3 p, IN(spheres), uniform int count) {
  float nearest = p.y + 1;
  for (uniform int s = 0; s < count; ++s) {
    Vec3 d = p - vec(spheres[4 * s], spheres[4 * s + 1], spheres[4 * s + 2]);
    nearest = min(nearest, sqrt(dot3(d, d)) - spheres[4 * s + 3]);
  }
  return nearest;
}

export void sphere_trace(IN(spheres), OUT(image), uniform int count, uniform int side, RANGE) {
  for (uniform int i = begin; i < end; ++i) {
    foreach (j = 0 ... side) {
      Vec3 ray = unit(vec((j + 0.5f) / side - 0.5f, 0.5f - (i + 0.5f) / side, 1));
      float t = 0, open = 0;
      bool hit = false;
      for (int step = 0; step < 64 && t < 20; ++step) {
        float d = scene(ray * t, spheres, count);
        if (d < 1e-3f) {
          hit = true;
          break;
        }
        t += d;
      }
      if (hit) {
        const uniform float e = 0.02f;
        Vec3 p = ray * t, dx = vec(e, 0, 0), dy = vec(0, e, 0), dz = vec(0, 0, e);
        Vec3 normal = unit(vec(scene(p + dx, spheres, count) - scene(p - dx, spheres, count),
                               scene(p + dy, spheres, count) - scene(p - dy, spheres, count),
                               scene(p + dz, spheres, count) - scene(p - dz, spheres, count)));
        for (uniform int s = 1; s <= 5; ++s) {
          uniform float reach = 0.15f * s;
          open += scene(p + normal * reach, spheres, count) / reach;
        }
      }
      image[i * side + j] = open / 5;
    }
  }
}

export void nbody(IN(pos), IN(mass), OUT(acc), uniform int n, RANGE) {
  foreach (i = begin ... end) {
    Vec3 here = load3(pos, 3 * i), pull = vec(0, 0, 0);
    for (uniform int j = 0; j < n; ++j) {
      Vec3 d = vec(pos[3 * j], pos[3 * j + 1], pos[3 * j + 2]) - here;
      float r2 = dot3(d, d) + 0.01f;
      pull = pull + d * (mass[j] / (r2 * sqrt(r2)));
    }
    store3(acc, 3 * i, pull);
  }
}

export void warp(IN(image), IN(flow), OUT(warped), uniform int h, uniform int w, RANGE) {
  for (uniform int i = begin; i < end; ++i) {
    foreach (j = 0 ... w) {
      float y = clamp(i + flow[2 * (i * w + j)], 0.0f, h - 1.0f);
      float x = clamp(j + flow[2 * (i * w + j) + 1], 0.0f, w - 1.0f);
      int y0 = min((int)y, h - 2), x0 = min((int)x, w - 2);
      int at = y0 * w + x0;
      float fy = y - y0, fx = x - x0;
      float top = (1 - fx) * image[at] + fx * image[at + 1];
      float bottom = (1 - fx) * image[at + w] + fx * image[at + w + 1];
      warped[i * w + j] = (1 - fy) * top + fy * bottom;
    }
  }
}

// Scalar, as lanes may collide. Each thread has a grid of its own.
export void deposit(IN(pos), IN(charge), OUT(grid), uniform int n, RANGE) {
  for (uniform int p = begin; p < end; ++p) {
    uniform int i = (uniform int)pos[2 * p], j = (uniform int)pos[2 * p + 1];
    uniform float fi = pos[2 * p] - i, fj = pos[2 * p + 1] - j, q = charge[p];
    uniform float* uniform cell = grid + i * n + j;
    cell[0] += q * (1 - fi) * (1 - fj);
    cell[1] += q * (1 - fi) * fj;
    cell[n] += q * fi * (1 - fj);
    cell[n + 1] += q * fi * fj;
  }
}

static inline Vec3 lorenz(Vec3 s, Vec3 p) {
  return vec(p.x * (s.y - s.x), s.x * (p.y - s.z) - s.y, s.x * s.y - p.z * s.z);
}

export void rk4(IN(start), IN(params), OUT(last), RANGE) {
  const uniform float dt = 0.005f;
  foreach (i = begin ... end) {
    Vec3 s = load3(start, 3 * i), p = load3(params, 3 * i);
    for (uniform int step = 0; step < 200; ++step) {
      Vec3 k1 = lorenz(s, p);
      Vec3 k2 = lorenz(s + k1 * (dt / 2), p);
      Vec3 k3 = lorenz(s + k2 * (dt / 2), p);
      Vec3 k4 = lorenz(s + k3 * dt, p);
      s = s + (k1 + (k2 + k3) * 2.0f + k4) * (dt / 6);
    }
    store3(last, 3 * i, s);
  }
}

export void gmm(IN(x), IN(log_weights), IN(means), IN(factors), OUT(likelihood), uniform int k,
                RANGE) {
  foreach (p = begin ... end) {
    float point[GMM_DIMS], centred[GMM_DIMS], terms[LONGEST], largest = -3e38f, sum = 0;
    for (uniform int j = 0; j < GMM_DIMS; ++j) point[j] = x[p * GMM_DIMS + j];
    for (uniform int c = 0; c < k; ++c) {
      const uniform float* uniform factor = factors + c * GMM_DIMS * GMM_DIMS;
      float squares = 0;
#pragma unroll
      for (uniform int i = 0; i < GMM_DIMS; ++i) {
        centred[i] = point[i] - means[c * GMM_DIMS + i];
        float z = 0;
        for (uniform int j = 0; j <= i; ++j) z += factor[i * GMM_DIMS + j] * centred[j];
        squares += z * z;
      }
      terms[c] = log_weights[c] - 0.5f * squares;
      largest = max(largest, terms[c]);
    }
    for (uniform int c = 0; c < k; ++c) sum += exp(terms[c] - largest);
    likelihood[p] = largest + log(sum);
  }
}

export void soft_dtw(IN(a), IN(b), OUT(distance), uniform int n, RANGE) {
  const uniform float far = 1e9f;
  foreach (pair = begin ... end) {
    float row[LONGEST], second[LONGEST];
    for (uniform int j = 0; j < n; ++j) {
      row[j] = far;
      second[j] = b[pair * n + j];
    }
    for (uniform int i = 0; i < n; ++i) {
      float first = a[pair * n + i], corner = i == 0 ? 0.0f : far, left = far;
      for (uniform int j = 0; j < n; ++j) {
        float gap = first - second[j], above = row[j];
        float least = min(corner, min(above, left));
        float sum = exp(least - corner) + exp(least - above) + exp(least - left);
        row[j] = left = gap * gap + least - log(sum);
        corner = above;
      }
    }
    distance[pair] = row[n - 1];
  }
}

// Square matrices, four rows at a time. The range counts such blocks through the batch.
export void matmul(IN(a), IN(b), OUT(c), uniform int n, RANGE) {
  for (uniform int row = 4 * begin; row < 4 * end; row += 4) {
    const uniform float* uniform left = a + row * n;
    const uniform float* uniform right = b + row / n * n * n;
    foreach (j = 0 ... n) {
      float sums[4] = {0, 0, 0, 0};
      for (uniform int k = 0; k < n; ++k)
        for (uniform int u = 0; u < 4; ++u) sums[u] += left[u * n + k] * right[k * n + j];
      for (uniform int u = 0; u < 4; ++u) c[(row + u) * n + j] = sums[u];
    }
  }
}
