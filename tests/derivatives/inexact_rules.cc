// Rules that are no true derivatives, so the order in which they are nested shows.

#include <ferrule/derivative.h>
#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_INLINE double rough(double a, double b) {
  return with_derivative(
      [](double a, double b) { return sin(a) * b; },
      [](double a, double b, double y, double da, double db) { return y * b * da + db / (2 + a); },
      a, b);
}

FERRULE_KERNEL void plain(In<double, "2"> x, Out<double> y) { y = rough(x(0), x(1)); }

FERRULE_KERNEL void stopped(In<double, "2"> x, Out<double> y) {
  y = sin(x(0) * stop_gradient(x(0) * x(1))) * x(1) * exp(x(0) - stop_gradient(x(1)));
}

FERRULE_KERNEL void mixed(In<double, "2"> x, In<int32_t> steps, Out<double> y) {
  const double gain = x(0) * x(1);
  const auto through = [&](double a) {
    return with_derivative([&](double a) { return round(a * steps) / steps; },
                           [&](double a, double, double da) { return gain * rough(a, a) * da; }, a);
  };
  double u = x(0);
  for (int i = 0; i < steps; ++i) u = rough(through(u) + u * stop_gradient(u), cos(u * x(1)));
  y = u * u;
}

/// The rule hands its tangent to its own helper.
FERRULE_INLINE double scaled(double a, double b) {
  const auto jvp = [](double a, double, double y, double da, double db) {
    return y * da + scaled(2 * a, db);
  };
  return with_derivative([](double a, double b) { return sin(a) * b; }, jvp, a, b);
}

FERRULE_KERNEL void handed(In<double, "2"> x, Out<double> y) { y = scaled(x(0), x(0) * exp(x(1))); }
