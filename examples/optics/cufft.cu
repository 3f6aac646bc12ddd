// The twin of fftw.cc for CUDA, with cuFFT. Link it with "cufft".

#include <cufft.h>
#include <ferrule/ferrule.h>

#include <stdexcept>
#include <string>

#include "propagate.cuh"

using namespace ferrule;

/// A plan owns a work area, which Ferrule lets the queued work of only one call use at a time.
class Plan {
 public:
  Plan(int rows, int columns) { check(cufftPlan2d(&handle_, rows, columns, CUFFT_C2C)); }
  Plan(const Plan&) = delete;
  ~Plan() { cufftDestroy(handle_); }

  void run(Amplitude* grid, bool forward, cudaStream_t stream) {
    auto* const data = reinterpret_cast<cufftComplex*>(grid);
    check(cufftSetStream(handle_, stream));  // XLA may give each call another.
    check(cufftExecC2C(handle_, data, data, forward ? CUFFT_FORWARD : CUFFT_INVERSE));
  }

 private:
  static void check(cufftResult result) {
    if (result != CUFFT_SUCCESS) throw std::runtime_error("cuFFT error " + std::to_string(result));
  }

  cufftHandle handle_{};
};

FERRULE_FUNCTION void propagate(Context& ctx, In<Amplitude, "h,w"> field,
                                In<Amplitude, "2*h,2*w"> transfer, Out<Amplitude, "h,w"> result,
                                Scratch<Amplitude, "2*h,2*w"> grid, bool transposed = false) {
  if (field.size() == 0) return;
  auto& plan = ctx.state<Plan>(grid.shape(0), grid.shape(1));
  propagate_through(grid, field, transfer, result, transposed, ctx.stream(),
                    [&](bool forward) { plan.run(grid.data(), forward, ctx.stream()); });
}
