// The twin of fftw.cc for CUDA, with VkFFT. Link it with "cuda" and "nvrtc".

#include <ferrule/ferrule.h>

#define VKFFT_BACKEND 1
#include <vkFFT.h>

#include <stdexcept>
#include <string>

#include "propagate.cuh"

using namespace ferrule;

/// VkFFT takes its stream when it makes a plan, and the plan owns temporary buffers. As the stream
/// is an argument of the state, a call on another stream gets another plan.
class Plan {
 public:
  Plan(int64_t rows, int64_t columns, cudaStream_t stream)
      : stream_(stream), bytes_(rows * columns * sizeof(Amplitude)) {
    int ordinal = 0;
    if (cudaGetDevice(&ordinal) != cudaSuccess || cuDeviceGet(&device_, ordinal) != CUDA_SUCCESS) {
      throw std::runtime_error("there is no current CUDA device");
    }
    // VkFFT keeps these addresses, and a state never moves.
    VkFFTConfiguration configuration{};
    configuration.FFTdim = 2;
    configuration.size[0] = columns;
    configuration.size[1] = rows;
    configuration.device = &device_;
    configuration.stream = &stream_;
    configuration.num_streams = 1;
    configuration.buffer = &grid_;
    configuration.bufferSize = &bytes_;
    check(initializeVkFFT(&application_, configuration));
    // It uploads its tables on the default stream, for which XLA's stream does not wait.
    cudaStreamSynchronize(cudaStreamLegacy);
  }
  Plan(const Plan&) = delete;
  ~Plan() { deleteVkFFT(&application_); }

  void run(Amplitude* grid, bool forward) {
    grid_ = grid;  // VkFFT reads it at each launch.
    VkFFTLaunchParams parameters{};
    check(VkFFTAppend(&application_, forward ? -1 : 1, &parameters));
  }

 private:
  static void check(VkFFTResult result) {
    if (result != VKFFT_SUCCESS) throw std::runtime_error("VkFFT error " + std::to_string(result));
  }

  CUdevice device_{};
  cudaStream_t stream_;
  void* grid_ = nullptr;
  uint64_t bytes_;
  VkFFTApplication application_{};
};

FERRULE_FUNCTION void propagate(Context& ctx, In<Amplitude, "h,w"> field,
                                In<Amplitude, "2*h,2*w"> transfer, Out<Amplitude, "h,w"> result,
                                Scratch<Amplitude, "2*h,2*w"> grid, bool transposed = false) {
  if (field.size() == 0) return;
  auto& plan = ctx.state<Plan>(grid.shape(0), grid.shape(1), ctx.stream());
  propagate_through(grid, field, transfer, result, transposed, ctx.stream(),
                    [&](bool forward) { plan.run(grid.data(), forward); });
}
