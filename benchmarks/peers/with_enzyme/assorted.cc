// Rendering, particles, integration, a mixture, an alignment and a product, for Enzyme.
#include "common.h"

template <int K>
static INLINE float scene(const Vec3& p, In spheres) {
  float nearest = p.y + 1;
  for (int s = 0; s < K; ++s) {
    Vec3 d = p - load(spheres + 4L * s);
    nearest = min(nearest, sqrt(dot(d, d)) - spheres[4 * s + 3]);
  }
  return nearest;
}

template <int K, int Side>
ITEM sphere_trace(long pixel, In spheres, RESULTS) {
  const long i = pixel / Side, j = pixel % Side;
  Vec3 ray = unit({(j + 0.5f) / Side - 0.5f, 0.5f - (i + 0.5f) / Side, 1});
  float t = 0;
  bool hit = false;
  for (int step = 0; step < 64 && t < 20; ++step) {
    float d = scene<K>(ray * t, spheres);
    if (d < 1e-3f) {
      hit = true;
      break;
    }
    t += d;
  }
  if (!hit) return EMIT(pixel, 0);
  const float e = 0.02f;
  Vec3 p = ray * t, dx{e, 0, 0}, dy{0, e, 0}, dz{0, 0, e};
  Vec3 normal = unit({scene<K>(p + dx, spheres) - scene<K>(p - dx, spheres),
                      scene<K>(p + dy, spheres) - scene<K>(p - dy, spheres),
                      scene<K>(p + dz, spheres) - scene<K>(p - dz, spheres)});
  float open = 0;
  for (int s = 1; s <= 5; ++s) open += scene<K>(p + normal * (0.15f * s), spheres) / (0.15f * s);
  return EMIT(pixel, open / 5);
}

template <int N>
ITEM nbody(long i, In pos, In mass, RESULTS) {
  Vec3 here = load(pos + 3 * i), pull{0, 0, 0};
  for (int j = 0; j < N; ++j) {
    Vec3 d = load(pos + 3L * j) - here;
    float r2 = dot(d, d) + 0.01f;
    pull = pull + d * (mass[j] / (r2 * sqrt(r2)));
  }
  return EMIT(3 * i, pull.x) + EMIT(3 * i + 1, pull.y) + EMIT(3 * i + 2, pull.z);
}

template <int H, int W>
ITEM warp(long pixel, In image, In flow, RESULTS) {
  const long i = pixel / W, j = pixel % W;
  float y = min(max(i + flow[2 * pixel], 0), H - 1);
  float x = min(max(j + flow[2 * pixel + 1], 0), W - 1);
  int y0 = min(y, H - 2), x0 = min(x, W - 2), at = y0 * W + x0;
  float fy = y - y0, fx = x - x0;
  float top = (1 - fx) * image[at] + fx * image[at + 1];
  float bottom = (1 - fx) * image[at + W] + fx * image[at + W + 1];
  return EMIT(pixel, (1 - fy) * top + fy * bottom);
}

template <int N>
ITEM deposit(long p, In pos, In charge, RESULTS) {
  int i = pos[2 * p], j = pos[2 * p + 1];
  float fi = pos[2 * p] - i, fj = pos[2 * p + 1] - j, loss = 0;
  for (int a = 0; a < 2; ++a) {
    for (int b = 0; b < 2; ++b) {
      float share = charge[p] * (a ? fi : 1 - fi) * (b ? fj : 1 - fj);
      out[(i + a) * N + j + b] += share;
      loss += share * cotangent[(i + a) * N + j + b];
    }
  }
  return loss;
}

static INLINE Vec3 lorenz(const Vec3& s, const Vec3& p) {
  return {p.x * (s.y - s.x), s.x * (p.y - s.z) - s.y, s.x * s.y - p.z * s.z};
}

ITEM rk4(long i, In start, In params, RESULTS) {
  const float dt = 0.005f;
  Vec3 s = load(start + 3 * i), p = load(params + 3 * i);
  for (int step = 0; step < 200; ++step) {
    Vec3 k1 = lorenz(s, p);
    Vec3 k2 = lorenz(s + k1 * (dt / 2), p);
    Vec3 k3 = lorenz(s + k2 * (dt / 2), p);
    Vec3 k4 = lorenz(s + k3 * dt, p);
    s = s + (k1 + (k2 + k3) * 2 + k4) * (dt / 6);
  }
  return EMIT(3 * i, s.x) + EMIT(3 * i + 1, s.y) + EMIT(3 * i + 2, s.z);
}

template <int K, int D>
ITEM gmm(long p, In x, In log_weights, In means, In factors, RESULTS) {
  float terms[K], largest = -3e38f, sum = 0;
  for (int c = 0; c < K; ++c) {
    float squares = 0;
    for (int i = 0; i < D; ++i) {
      float z = 0;
      for (int j = 0; j <= i; ++j)
        z += factors[(c * D + i) * D + j] * (x[p * D + j] - means[c * D + j]);
      squares += z * z;
    }
    terms[c] = log_weights[c] - 0.5f * squares;
    largest = max(largest, terms[c]);
  }
  for (int c = 0; c < K; ++c) sum += exp(terms[c] - largest);
  return EMIT(p, largest + log(sum));
}

template <int N>
ITEM soft_dtw(long pair, In a, In b, RESULTS) {
  const float far = 1e9f;
  float row[N];
  for (int j = 0; j < N; ++j) row[j] = far;
  for (int i = 0; i < N; ++i) {
    float corner = i == 0 ? 0 : far, left = far;
    for (int j = 0; j < N; ++j) {
      float gap = a[pair * N + i] - b[pair * N + j], above = row[j];
      float least = min(corner, min(above, left));
      float sum = exp(least - corner) + exp(least - above) + exp(least - left);
      row[j] = left = gap * gap + least - log(sum);
      corner = above;
    }
  }
  return EMIT(pair, row[N - 1]);
}

template <int N>
ITEM matmul(long row, In a, In b, RESULTS) {
  float sums[N], loss = 0;
  for (int j = 0; j < N; ++j) sums[j] = 0;
  for (int k = 0; k < N; ++k) {
    for (int j = 0; j < N; ++j) sums[j] += a[row * N + k] * b[(row / N * N + k) * N + j];
  }
  for (int j = 0; j < N; ++j) loss += EMIT(row * N + j, sums[j]);
  return loss;
}
