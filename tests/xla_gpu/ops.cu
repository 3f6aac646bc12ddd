// An op of each kind. There are few, as each costs nvcc seconds.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void smooth(Index<"h-2,w"> at, In<T, "h,w"> u, Out<T, "h-2,w"> v) {
  auto [i, j] = at;
  v(i, j) = u(i, j) * u(i + 2, j);
}

FERRULE_KERNEL void deposit(In<float, "w"> row, InOut<float, "w"> state, Sum<float, "w"> total) {
  for (int64_t j = 0; j < row.size(); ++j) total(j) += state(j) += row(j);
}

FERRULE_FUNCTION void inner_rows(Context& ctx, In<float, "h,w"> u, Out<float, "h-2,w"> v,
                                 Scratch<float, "w"> spare) {
  cudaMemcpyAsync(v.data(), u.data() + u.shape(1), v.size() * sizeof(float),
                  cudaMemcpyDeviceToDevice, ctx.stream());
}

FERRULE_EFFECT void send_rows(Context& ctx, In<float, "h,w"> u, Out<float, "h-2,w"> v) {
  cudaMemcpyAsync(v.data(), u.data(), v.size() * sizeof(float), cudaMemcpyDeviceToDevice,
                  ctx.stream());
}
