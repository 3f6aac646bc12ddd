// The files of this folder hold the same four kernels. This one has a variable for each number.
#include <ferrule/ferrule.h>
using namespace ferrule;

/// The pull of all bodies on one.
FERRULE_KERNEL void gravity(Index<"n"> i, In<float, "n,3"> place, Out<float, "n,3"> pull) {
  float ax = 0, ay = 0, az = 0;
  for (int64_t j = 0; j < place.shape(0); ++j) {
    const float dx = place(j, 0) - place(i, 0);
    const float dy = place(j, 1) - place(i, 1);
    const float dz = place(j, 2) - place(i, 2);
    const float squared = dx * dx + dy * dy + dz * dz + 0.01F;
    const float scale = 1 / (squared * sqrt(squared));
    ax += dx * scale;
    ay += dy * scale;
    az += dz * scale;
  }
  pull(i, 0) = ax;
  pull(i, 1) = ay;
  pull(i, 2) = az;
}

/// Euler's method on the Lorenz system.
FERRULE_KERNEL void lorenz(In<float, "3"> start, Out<float, "3"> end, int steps = 100) {
  float x = start(0), y = start(1), z = start(2);
  for (int step = 0; step < steps; ++step) {
    const float dx = 10 * (y - x), dy = x * (28 - z) - y, dz = x * y - 2.5F * z;
    x += dx * 0.002F;
    y += dy * 0.002F;
    z += dz * 0.002F;
  }
  end(0) = x;
  end(1) = y;
  end(2) = z;
}

/// How far a ray from the origin goes before it meets a unit sphere, up to 20.
FERRULE_KERNEL void march(In<float, "3"> ray, In<float, "m,3"> centres, Out<float> depth) {
  float t = 0;
  for (int step = 0; step < 64 && t < 20; ++step) {
    float nearest = 100;
    for (int64_t k = 0; k < centres.shape(0); ++k) {
      const float dx = ray(0) * t - centres(k, 0);
      const float dy = ray(1) * t - centres(k, 1);
      const float dz = ray(2) * t - centres(k, 2);
      nearest = min(nearest, sqrt(dx * dx + dy * dy + dz * dz) - 1);
    }
    t += nearest;
    if (nearest < 1e-3F) break;
  }
  depth = t;
}

/// Mirrors a ray in a plane, whose normal may have any length.
FERRULE_KERNEL void reflect(In<float, "3"> ray, In<float, "3"> normal, Out<float, "3"> out) {
  const float along = ray(0) * normal(0) + ray(1) * normal(1) + ray(2) * normal(2);
  const float squared = normal(0) * normal(0) + normal(1) * normal(1) + normal(2) * normal(2);
  const float scale = 2 * along / squared;
  out(0) = ray(0) - normal(0) * scale;
  out(1) = ray(1) - normal(1) * scale;
  out(2) = ray(2) - normal(2) * scale;
}
