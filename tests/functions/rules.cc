// Ops that JAX cannot differentiate, and the ops that are their rules.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_FUNCTION void wave(In<float, "n"> x, In<float> rate, In<int32_t> turns, Out<float, "n"> y,
                           Out<float> peak, float gain = 2) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = gain * sin(turns * rate * x(i));
  peak = rate * x(0);
}

FERRULE_FUNCTION void wave_jvp(In<float, "n"> a, In<float> b, In<int32_t> c, In<float, "n"> u,
                               In<float> v, Out<float, "n"> p, Out<float> q, float gain) {
  for (int64_t i = 0; i < a.size(); ++i) {
    p(i) = gain * c * cos(c * b * a(i)) * (b * u(i) + v * a(i));
  }
  q = b * u(0) + v * a(0);
}

// Everything is out of order here, and one gradient is a Sum.
FERRULE_FUNCTION void wave_vjp(In<float> dpeak, In<float, "n"> dy, In<int32_t> turns,
                               In<float, "n"> x, In<float> rate, Sum<float> drate,
                               Out<float, "n"> dx, float gain) {
  for (int64_t i = 0; i < x.size(); ++i) {
    const float slope = dy(i) * gain * turns * cos(turns * rate * x(i)) + (i == 0 ? dpeak : 0);
    dx(i) = slope * rate;
    drate += slope * x(i);
  }
}

FERRULE_FUNCTION void gather(In<float, "rows,d"> table, In<int32_t> index, Out<float, "d"> row) {
  for (int64_t j = 0; j < row.size(); ++j) row(j) = table(index, j);
}

FERRULE_KERNEL void scatter(In<float, "d"> row, In<int32_t> index, Sum<float, "n,d"> table) {
  for (int64_t j = 0; j < row.size(); ++j) table(index, j) += row(j);
}

FERRULE_FUNCTION void times(InOut<Complex<float>, "..."> z, In<Complex<float>, "..."> w) {
  for (int64_t i = 0; i < z.size(); ++i) z(i) *= w(i);
}

FERRULE_FUNCTION void cube(In<float> x, Out<float> y) { y = x * x * x; }

template <class T>
FERRULE_KERNEL void cube_slope(In<T> x, In<T> change, Out<T> result) {
  result = 3 * x * x * change;
}

static int taps = 0;

FERRULE_EFFECT void tap(InOut<float> x, float gain = 3) {
  ++taps;
  x *= gain;
}

FERRULE_EFFECT void take_taps(Out<int32_t> count) {
  count = taps;
  taps = 0;
}
