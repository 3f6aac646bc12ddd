// 16-bit floats, vector types and maths.

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math_constants.h>

#include "harness.h"

template <class Function>
__global__ void ForEach(int n, Function function) {
  if (flat() < n) function(flat());
}

HANDLER(Round) {
  const float* x = c.in();
  auto* halves = c.out<__half>();
  auto* bfloats = c.out<__nv_bfloat16>(1);
  auto* toward_zero = c.out<__half>(2);
  MAP(ForEach, c.n, [=] __device__(int i) {
    halves[i] = __float2half(x[i]);
    bfloats[i] = __float2bfloat16(x[i]);
    toward_zero[i] = __float2half_rz(x[i]);
  });
}

HANDLER(Widen) {
  const auto* bits = c.in<unsigned short>();
  float *halves = c.out(), *bfloats = c.out(1);
  MAP(ForEach, c.n, [=] __device__(int i) {
    halves[i] = __half2float(__ushort_as_half(bits[i]));
    bfloats[i] = __ushort_as_bfloat16(bits[i]);
  });
}

__global__ void Pairs(const half2* x, half2* y, half* total) {
  const half2 v = x[flat()];
  y[flat()] =
      __hfma2(v, __shfl_xor_sync(0xffffffff, v, 1), __float2half2_rn(1)) - h2sqrt(__habs2(v));
  if (v.x > v.y) atomicAdd(total, __int2half_rn(1));
}

HANDLER(HalfPairs) {
  cudaMemsetAsync(c.out(1), 0, sizeof(half), c.stream);
  Pairs<<<1, c.n / 2, 0, c.stream>>>(c.in<half2>(), c.out<half2>(), c.out<half>(1));
}

HANDLER(Vectors) {
  const auto* x = c.in<float4>();
  auto* y = c.out<float4>();
  MAP(ForEach, c.n / 4, [=] __device__(int i) {
    const float4 v = __ldg(x + i);
    const cuComplex q = cuCdivf(make_cuComplex(v.x, v.y), make_float2(v.z, v.w));
    y[i] = make_float4(v.w, v.z, cuCrealf(q), cuCimagf(q));
  });
}

HANDLER(Maths) {
  const float* x = c.in();
  float* y = c.out();
  const int n = c.n;
  MAP(ForEach, n, [=] __device__(int i) {
    const float v = x[i];
    float sine = 0, cosine = 0;
    __sincosf(v, &sine, &cosine);
    const float values[] = {rsqrtf(v),
                            rsqrt(v),
                            __expf(v),
                            __logf(v),
                            sine * cosine,
                            sinpif(9 * v),
                            cospif(9 * v),
                            erfinvf(2 * v - 1),
                            erfcinvf(v * v * v),
                            erfcxf(40 * v),
                            normcdff(v),
                            normcdfinvf(v),
                            rcbrtf(v),
                            norm3df(v, 1, 2),
                            __saturatef(3 * v - 1),
                            min(v, CUDART_NAN_F),
                            __fdividef(1, v),
                            static_cast<float>(__float2int_rd(-9 * v))};
    for (int k = 0; k < 18; ++k) y[k * n + i] = values[k];
  });
}

HANDLER(Bits) {
  const auto* x = c.in<unsigned>();
  auto* y = c.out<unsigned>();
  MAP(ForEach, c.n, [=] __device__(int i) {
    const unsigned v = x[i];
    unsigned* own = y + std::size_t{7} * i;
    own[0] = __popc(v), own[1] = __clz(v), own[2] = __ffs(v), own[3] = __brev(v);
    own[4] = __umulhi(v, v), own[5] = __byte_perm(v, 0, 0x0123), own[6] = __funnelshift_l(v, v, 8);
  });
}
