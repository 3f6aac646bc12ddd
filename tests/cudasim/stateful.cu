// Handlers with state, written with XLA's own header, and a warp that relies on moving in step.

#include <memory>

#include "harness.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static int live_plans = 0;

struct Plan {
  static ffi::TypeId id;
  float* temporary = nullptr;
  cudaStream_t stream = nullptr;

  explicit Plan(int size) {
    cudaMalloc(&temporary, size * sizeof(float));
    ++live_plans;
  }
  ~Plan() {
    cudaFree(temporary);
    --live_plans;
  }
};
ffi::TypeId Plan::id = {};

static ffi::ErrorOr<std::unique_ptr<Plan>> MakePlan(ffi::Dictionary attributes) {
  const int32_t size = attributes.get<int32_t>("size").value();
  if (size < 0) return ffi::Unexpected(ffi::Error::InvalidArgument("size is negative"));
  return std::make_unique<Plan>(size);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(SimPlannedInstantiate, MakePlan, ffi::Ffi::BindInstantiate().Attrs());

static ffi::Error RunPlan(cudaStream_t stream, Plan* plan, bool keep, Floats x,
                          ffi::Result<Floats> y) {
  if (!keep || !plan->stream) plan->stream = stream;
  const int n = static_cast<int>(x.element_count());
  Twice<<<1, n, 0, plan->stream>>>(x.typed_data(), plan->temporary, n);   // Planned: wrong-stream
  Twice<<<1, n, 0, plan->stream>>>(plan->temporary, y->typed_data(), n);  // Planned: wrong-stream
  return ffi::Error::Success();
}
static ffi::Error Execute(cudaStream_t stream, Plan* plan, ffi::Dictionary attributes, Floats x,
                          ffi::Result<Floats> y) {
  return RunPlan(stream, plan, attributes.contains("keep"), x, y);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(SimPlanned, Execute,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Ctx<ffi::State<Plan>>()
                                  .Attrs()
                                  .Arg<Floats>()
                                  .Ret<Floats>());

HANDLER(LivePlans) { cudaMemcpyAsync(c.out(), &live_plans, 4, cudaMemcpyHostToDevice, c.stream); }

__global__ void SumInStep(const float* x, float* y) {
  __shared__ float values[64];
  values[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 32) {
    volatile float* v = values;
    for (int step = 32; step > 0; step /= 2)
      v[threadIdx.x] = v[threadIdx.x] + v[threadIdx.x + step];
  }
  if (threadIdx.x == 0) *y = values[0];
}

HANDLER(InStep) { SumInStep<<<1, 64, 0, c.stream>>>(c.in(), c.out()); }
