// Kernels with PTX, which only nvcc can build.

#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_INLINE float fast_tanh(float x) {
  float y = 0;
#if defined(__CUDA_ARCH__)
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
#endif
  return y;
}

FERRULE_INLINE float streamed(const float* p) {
  float y = 0;
#if defined(__CUDA_ARCH__)
  asm volatile("ld.global.cs.f32 %0, [%1];" : "=f"(y) : "l"(p) : "memory");  // strays
#endif
  return y;
}

FERRULE_KERNEL void in_range(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y += fast_tanh(streamed(x.data() + i) * x(k));
}

FERRULE_KERNEL void strays(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  y = streamed(x.data() + k);
}

FERRULE_KERNEL void indexes(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  const float own[] = {x(0), x(1), x(2)};
  y = fast_tanh(own[k]);  // indexes
}

FERRULE_KERNEL void races(Team team, In<float, "n"> x, In<int32_t> k, Out<float> y) {
  float sum = 0;
  team.for_each(x.size(), [&](int64_t i) { sum += fast_tanh(x(i)); });  // races
  team.once([&] { y = sum * float(k); });
}
