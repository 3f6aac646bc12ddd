// Helpers that have rules of their own.

#include <ferrule/derivative.h>
#include <ferrule/ferrule.h>

#include <array>
#include <cmath>

using namespace ferrule;

// Each rule uses the other helper.
FERRULE_INLINE double bessel1(double x);
FERRULE_INLINE double bessel0(double x) {
  return with_derivative([](double x) { return j0(x); },
                         [](double x, double, double dx) { return -bessel1(x) * dx; }, x);
}
FERRULE_INLINE double bessel1(double x) {
  return with_derivative([](double x) { return j1(x); },
                         [](double x, double y, double dx) { return (bessel0(x) - y / x) * dx; },
                         x);
}

FERRULE_KERNEL void bessel(In<double> x, Out<double> y) { y = bessel0(2 * x); }

FERRULE_KERNEL void opaque_rule(In<double> x, Out<double> y) {
  y = with_derivative([](double x) { return j0(x); },
                      [](double x, double, double dx) { return -j1(x) * dx; }, x);
}

/// Solves `y^3 + a y = b` by bisection, whose steps have no derivative.
template <class T>
FERRULE_INLINE T bisect(T a, T b) {
  T low = -4, high = 4;
  for (int step = 0; step < 60; ++step) {
    const T middle = (low + high) / 2;
    (middle * middle * middle + a * middle < b ? low : high) = middle;
  }
  return low;
}

template <class T>
FERRULE_INLINE T root_jvp(T a, T, T y, T da, T db) {
  return (db - y * da) / (3 * y * y + a);
}

template <class T>
FERRULE_KERNEL void root(In<T> a, In<T> b, Out<T> y) {
  y = with_derivative(bisect<T>, root_jvp<T>, a, b);
}

template <class T>
FERRULE_KERNEL void plain_root(In<T> a, In<T> b, Out<T> y) {
  y = bisect<T>(a, b);
}

FERRULE_KERNEL void nested_roots(Team team, In<double, "n"> a, In<int32_t> steps, Out<double> y) {
  const double total = team.sum(a.size(), [&](int64_t i) {
    double b = 1;
    for (int k = 0; k < steps; ++k) b = with_derivative(bisect<double>, root_jvp<double>, a(i), b);
    return b;
  });
  team.once([&] { y = total; });
}

struct Symmetric {
  float xx, xy, yy;
};

struct Eigenpairs {
  std::array<float, 2> values;
  float first[2];  // The other vector is at a right angle to it.
  int sweeps;
};

FERRULE_INLINE Eigenpairs decompose(const Symmetric& m) {
  const auto solve = [](const Symmetric& m) {
    const float angle = stop_gradient(atan2(2 * m.xy, m.xx - m.yy) / 2);
    const float mean = (m.xx + m.yy) / 2, radius = stop_gradient(hypot((m.xx - m.yy) / 2, m.xy));
    return Eigenpairs{{mean + radius, mean - radius}, {cos(angle), sin(angle)}, 1};
  };
  const auto jvp = [](const Symmetric&, const Eigenpairs& e, const Symmetric& d) {
    const auto [c, s] = e.first;
    const float turn =
        (c * s * (d.yy - d.xx) + (c * c - s * s) * d.xy) / (e.values[0] - e.values[1]);
    const float high = c * c * d.xx + 2 * c * s * d.xy + s * s * d.yy;
    return Eigenpairs{{high, d.xx + d.yy - high}, {-s * turn, c * turn}, 0};
  };
  return with_derivative(solve, jvp, m);
}

FERRULE_KERNEL void spectrum(In<float, "3"> m, Out<float, "3"> y) {
  const Eigenpairs e = decompose({m(0), m(1), m(2)});
  y(0) = e.values[0] * static_cast<float>(e.sweeps);
  y(1) = e.values[1];
  y(2) = e.first[0] * e.first[1];
}

using Row = std::array<double, 3>;
using Matrix = std::array<Row, 3>;

FERRULE_INLINE Row eliminate(Matrix a, Row b) {
  for (int k = 0; k < 3; ++k) {
    int pivot = k;
    for (int i = k + 1; i < 3; ++i) pivot = abs(a[i][k]) > abs(a[pivot][k]) ? i : pivot;
    std::swap(a[k], a[pivot]);
    std::swap(b[k], b[pivot]);
    for (int i = 0; i < 3; ++i) {
      const double factor = i == k ? 0 : a[i][k] / a[k][k];
      for (int j = 0; j < 3; ++j) a[i][j] -= factor * a[k][j];
      b[i] -= factor * b[k];
    }
  }
  return {b[0] / a[0][0], b[1] / a[1][1], b[2] / a[2][2]};
}

template <bool Again>
FERRULE_INLINE Row solved(const Matrix& a, const Row& b) {
  const auto jvp = [](const Matrix& a, const Row&, const Row& x, const Matrix& da, Row db) {
    for (int i = 0; i < 9; ++i) db[i / 3] -= da[i / 3][i % 3] * x[i % 3];
    return Again ? solved<Again>(a, db) : eliminate(a, db);
  };
  return with_derivative(eliminate, jvp, a, b);
}

template <bool Again = false>
FERRULE_KERNEL void solve(In<double, "3,3"> a, In<double, "3"> b, Out<double, "3"> x) {
  Matrix matrix;
  for (int i = 0; i < 9; ++i) matrix[i / 3][i % 3] = a(i / 3, i % 3);
  const Row found = solved<Again>(matrix, {b(0), b(1), b(2)});
  for (int i = 0; i < 3; ++i) x(i) = found[i];
}

FERRULE_KERNEL void turned(In<Complex<double>> z, In<int32_t> n, Out<Complex<double>> y) {
  using Z = Complex<double>;
  y = with_derivative([](int n, Z z) { return stop_gradient(pow(z, n)); },
                      [](int n, Z z, Z y, int, Z dz) { return n * y * dz / z; }, n, z);
}

FERRULE_KERNEL void captures(In<double> x, In<double> scale, Out<double> y) {
  y = with_derivative([&](double x) { return round(x) * scale; },
                      [&](double, double, double dx) { return dx * scale; }, x);
}

template <int Fault>
FERRULE_KERNEL void faulty(In<double> x, Out<double> y) {
  const auto jvp = [](double x, double, double dx) {
    if (Fault == 0) return cos(x);
    if (Fault == 1) return cos(x) * dx + 1;
    if (Fault == 2) return dx * dx;
    if (Fault == 3) return x / dx;
    if (Fault == 6) return stop_gradient(dx) * dx;
    return Fault == 4 ? abs(dx) : dx > 0 ? dx : 0;
  };
  y = with_derivative([](double x) { return sin(x); }, jvp, x);
}

FERRULE_INLINE double halved(double x, int times) {
  if (times == 0) return bessel0(x);
  return halved(x / 2, times - 1) * halved(x, times - 1);
}

FERRULE_KERNEL void recursive(In<double> x, In<int32_t> times, Out<double> y) {
  y = halved(x, times);
}

FERRULE_KERNEL void leaks(In<float> x, Out<float> y) {
  float square = 0;
  const auto twice = [&](float a) { return square = a * a, 2 * a; };
  y = with_derivative(
      twice, [](float, float, float da) { return 2 * da; }, x);
  y += square;
}
