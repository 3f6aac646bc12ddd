// The examples' kernels, and those that only the GPU benchmark has.
// Do not reshape them to suit the tool: what it makes of ordinary code is what is measured.

#include "../kernels.cc"          // NOLINT(bugprone-suspicious-include)
#include "../../examples/ops.cc"  // NOLINT(bugprone-suspicious-include)

template <class T>
FERRULE_KERNEL void dot(In<T> a, In<T> b, Sum<T> total) {
  total += a * b;
}

/// The gated activation of a transformer's feed-forward layer.
template <class T>
FERRULE_KERNEL void swiglu(In<T> gate, In<T> up, Out<T> y) {
  y = gate / (1 + exp(-gate)) * up;
}

/// A leaky recurrent unit, run along a row.
template <class T>
FERRULE_KERNEL void recur(In<T, "l"> x, Out<T, "l"> y) {
  T h = 0;
  for (int64_t t = 0; t < x.size(); ++t) y(t) = h = tanh(h / 2 + x(t));
}
