// Propagates an optical field by the angular spectrum method, with FFTW.

#include <ferrule/ferrule.h>
#include <fftw3.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

using namespace ferrule;

using Amplitude = Complex<float>;

/// Both transforms of one padded grid, and the memory that they work in.
class Transforms {
 public:
  // Ferrule makes and destroys one state at a time, as FFTW's planner needs.
  Transforms(int rows, int columns)
      : grid_(fftwf_alloc_complex(size_t(rows) * columns), fftwf_free),
        forward_(plan(rows, columns, FFTW_FORWARD)),
        backward_(plan(rows, columns, FFTW_BACKWARD)) {}

  Amplitude* grid() { return reinterpret_cast<Amplitude*>(grid_.get()); }
  void run(bool forward) { fftwf_execute(forward ? forward_.get() : backward_.get()); }

 private:
  using Plan = std::unique_ptr<fftwf_plan_s, decltype(&fftwf_destroy_plan)>;

  Plan plan(int rows, int columns, int sign) {
    if (!grid_) throw std::bad_alloc();
    fftwf_plan plan =
        fftwf_plan_dft_2d(rows, columns, grid_.get(), grid_.get(), sign, FFTW_ESTIMATE);
    if (!plan) throw std::runtime_error("FFTW has no plan for this shape");
    return {plan, fftwf_destroy_plan};
  }

  std::unique_ptr<fftwf_complex[], decltype(&fftwf_free)> grid_;
  Plan forward_, backward_;
};

/// Pads `field` to twice its size, multiplies its spectrum by `transfer`, and crops the result.
///
/// The matrix of a Fourier transform is symmetric, so swapping the two gives the transpose.
FERRULE_FUNCTION void propagate(Context& ctx, In<Amplitude, "h,w"> field,
                                In<Amplitude, "2*h,2*w"> transfer, Out<Amplitude, "h,w"> result,
                                bool transposed = false) {
  const int64_t h = field.shape(0), w = field.shape(1);
  if (field.size() == 0) return;
  auto& transforms = ctx.state<Transforms>(2 * h, 2 * w);
  Amplitude* const grid = transforms.grid();

  std::fill_n(grid, transfer.size(), Amplitude());
  for (int64_t i = 0; i < h; ++i) std::copy_n(&field(i, 0), w, grid + i * 2 * w);
  transforms.run(!transposed);
  const float scale = 1.0f / float(transfer.size());
  ctx.parallel_for(2 * h, [&](int64_t i) {
    for (int64_t j = 0; j < 2 * w; ++j) grid[i * 2 * w + j] *= transfer(i, j) * scale;
  });
  transforms.run(transposed);
  for (int64_t i = 0; i < h; ++i) std::copy_n(grid + i * 2 * w, w, &result(i, 0));
}
