// The kernels of scalars.cc, with a class.
#include <ferrule/ferrule.h>
using namespace ferrule;

struct Vec3 {
  float x = 0, y = 0, z = 0;

  static Vec3 from(const auto& view, auto... row) {
    return {view(row..., 0), view(row..., 1), view(row..., 2)};
  }
  void store(auto& view, auto... row) const {
    view(row..., 0) = x;
    view(row..., 1) = y;
    view(row..., 2) = z;
  }
  Vec3 operator-(const Vec3& other) const { return {x - other.x, y - other.y, z - other.z}; }
  Vec3 operator*(float scale) const { return {x * scale, y * scale, z * scale}; }
  Vec3& operator+=(const Vec3& other) {
    x += other.x;
    y += other.y;
    z += other.z;
    return *this;
  }
  [[nodiscard]] float dot(const Vec3& other) const {
    return x * other.x + y * other.y + z * other.z;
  }
  [[nodiscard]] float length() const { return sqrt(dot(*this)); }
};

FERRULE_KERNEL void gravity(Index<"n"> i, In<float, "n,3"> place, Out<float, "n,3"> pull) {
  const Vec3 here = Vec3::from(place, i);
  Vec3 total;
  for (int64_t j = 0; j < place.shape(0); ++j) {
    const Vec3 apart = Vec3::from(place, j) - here;
    const float squared = apart.dot(apart) + 0.01F;
    total += apart * (1 / (squared * sqrt(squared)));
  }
  total.store(pull, i);
}

FERRULE_KERNEL void lorenz(In<float, "3"> start, Out<float, "3"> end, int steps = 100) {
  Vec3 p = Vec3::from(start);
  for (int step = 0; step < steps; ++step) {
    p += Vec3{10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 2.5F * p.z} * 0.002F;
  }
  p.store(end);
}

FERRULE_KERNEL void march(In<float, "3"> ray, In<float, "m,3"> centres, Out<float> depth) {
  const Vec3 direction = Vec3::from(ray);
  float t = 0;
  for (int step = 0; step < 64 && t < 20; ++step) {
    float nearest = 100;
    for (int64_t k = 0; k < centres.shape(0); ++k) {
      nearest = min(nearest, (direction * t - Vec3::from(centres, k)).length() - 1);
    }
    t += nearest;
    if (nearest < 1e-3F) break;
  }
  depth = t;
}

FERRULE_KERNEL void reflect(In<float, "3"> ray, In<float, "3"> normal, Out<float, "3"> out) {
  const Vec3 d = Vec3::from(ray), n = Vec3::from(normal);
  (d - n * (2 * d.dot(n) / n.dot(n))).store(out);
}
