// Kernels of the kinds that lanes are for.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T, int Steps = 8>
FERRULE_KERNEL void kepler_fixed(In<T> mean, In<T> ecc, Out<T> anomaly) {
  T e = mean;
  for (int step = 0; step < Steps; ++step) e -= (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
  anomaly = e;
}

template <class T>
FERRULE_KERNEL void kepler_steps(In<T> mean, In<T> ecc, Out<T> anomaly, int steps = 8) {
  T e = mean;
  for (int step = 0; step < steps; ++step) e -= (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
  anomaly = e;
}

template <class T>
FERRULE_KERNEL void kepler_converged(In<T> mean, In<T> ecc, Out<T> anomaly) {
  require(ecc >= 0 && ecc < 1, "the orbit is not closed");
  T e = mean;
  for (int step = 0; step < 50; ++step) {
    const T change = (e - ecc * sin(e) - mean) / (1 - ecc * cos(e));
    e -= change;
    if (abs(change) < T(1e-5)) break;
  }
  anomaly = e;
}

template <class T>
FERRULE_KERNEL void mandelbrot(In<T> re, In<T> im, Out<int32_t> count, int limit = 200) {
  T x = 0, y = 0;
  int n = 0;
  while (n < limit && x * x + y * y <= 4) {
    const T next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
    ++n;
  }
  count = n;
}

template <class T>
FERRULE_KERNEL void search(In<T> value, In<T, "n"> sorted, Out<int32_t> place) {
  int64_t low = 0, high = sorted.size();
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (sorted(middle) < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  place = low;
}

FERRULE_KERNEL void collatz(In<int32_t> start, Out<int32_t> steps) {
  steps = 0;
  for (int64_t n = start; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
}

template <class T>
FERRULE_KERNEL void lambert(In<T> x, Out<T> w) {
  w = log1p(x);
  for (int step = 0; step < 30; ++step) {
    const T grown = exp(w), change = (w * grown - x) / (grown * (w + 1));
    w -= change;
    if (abs(change) <= T(1e-6) * w) return;
  }
}

template <class T>
FERRULE_INLINE void swing(T& angle, T& speed, T dt) {
  const T a1 = -sin(angle), a2 = -sin(angle + dt / 2 * speed);
  const T a3 = -sin(angle + dt / 2 * (speed + dt / 2 * a1));
  const T a4 = -sin(angle + dt * (speed + dt / 2 * a2));
  angle += dt * (speed + dt / 6 * (a1 + a2 + a3));
  speed += dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4);
}

/// Runge and Kutta's method, which halves a step that differs too much from two half steps.
template <class T>
FERRULE_KERNEL void pendulum(In<T> start, Out<T> end, float duration = 4) {
  T angle = start, speed = 0, dt = 0.5;
  for (T t = 0; t < duration;) {
    dt = min(dt, duration - t);
    T coarse = angle, coarse_speed = speed, fine = angle, fine_speed = speed;
    swing(coarse, coarse_speed, dt);
    for (int part = 0; part < 2; ++part) swing(fine, fine_speed, dt / 2);
    if (abs(fine - coarse) > T(1e-5)) {
      dt /= 2;
      continue;
    }
    angle = fine, speed = fine_speed, t += dt, dt *= T(1.5);
  }
  end = angle;
}

template <class T>
FERRULE_KERNEL void gravity(In<T, "3"> place, In<T, "n,3"> bodies, Out<T, "3"> pull) {
  T total[3] = {};
  for (int64_t b = 0; b < bodies.shape(0); ++b) {
    T apart[3], squared = T(0.01);
    for (int k = 0; k < 3; ++k) {
      apart[k] = bodies(b, k) - place(k);
      squared += apart[k] * apart[k];
    }
    const T scale = rsqrt(squared) / squared;
    for (int k = 0; k < 3; ++k) total[k] += scale * apart[k];
  }
  for (int k = 0; k < 3; ++k) pull(k) = total[k];
}

template <class T>
FERRULE_KERNEL void blur_clamped(Index<"h,w"> at, In<T, "h,w"> image, Out<T, "h,w"> blurred) {
  const int64_t i = at[0], j = at[1];
  auto pixel = [&](int64_t y, int64_t x) {
    return image(clamp(y, 0, image.shape(0) - 1), clamp(x, 0, image.shape(1) - 1));
  };
  T total = 0;
  for (int y = -1; y <= 1; ++y) {
    for (int x = -1; x <= 1; ++x) total += pixel(i + y, j + x);
  }
  blurred(at) = total / 9;
}

template <class T>
FERRULE_KERNEL void laplace(Index<"h,w"> at, In<T, "h,w"> u, Out<T, "h,w"> out) {
  auto [i, j] = at;
  if (i == 0 || j == 0 || i == u.shape(0) - 1 || j == u.shape(1) - 1) {
    out(i, j) = 0;
    return;
  }
  out(i, j) = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) - 4 * u(i, j);
}

template <class T>
FERRULE_INLINE T bilinear(auto image, T y, T x) {
  if (y < 0 || x < 0 || y >= image.shape(0) - 1 || x >= image.shape(1) - 1) return 0;
  const auto i = int64_t(y), j = int64_t(x);
  const T upper = lerp(image(i, j), image(i, j + 1), x - j);
  return lerp(upper, lerp(image(i + 1, j), image(i + 1, j + 1), x - j), y - i);
}

template <class T>
FERRULE_KERNEL void warp(Index<"h,w"> at, In<T, "h,w"> image, In<T, "h,w"> down,
                         In<T, "h,w"> across, Out<T, "h,w"> moved) {
  auto [i, j] = at;
  moved(i, j) = bilinear<T>(image, i + down(i, j), j + across(i, j));
}

FERRULE_INLINE float uniform(uint32_t& state) {
  state = state * 747796405u + 2891336453u;
  const uint32_t word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
  return ((word >> 22 ^ word) >> 8) * 0x1p-24f;
}

FERRULE_KERNEL void darts(In<uint32_t> seed, Sum<int32_t> hits, int throws = 64) {
  uint32_t state = seed;
  for (int n = 0; n < throws; ++n) {
    const float x = uniform(state);
    const float y = uniform(state);
    if (x * x + y * y < 1) hits += 1;
  }
}
