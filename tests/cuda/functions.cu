// Functions and effects that launch kernels of their own.

#include <ferrule/ferrule.h>

#include <stdexcept>

#include "../../examples/optics/propagate.cuh"

using namespace ferrule;

/// Transforms each row, and writes the transpose.
__global__ void dft(const Amplitude* from, Amplitude* to, int rows, int columns, float sign) {
  const int row = blockIdx.x, k = threadIdx.x;
  Amplitude total;
  for (int j = 0; j < columns; ++j) {
    const float angle = sign * 6.2831853f * float(j * k % columns) / float(columns);
    total += from[row * columns + j] * Amplitude(cosf(angle), sinf(angle));
  }
  to[k * rows + row] = total;
}

int plans_made = 0;

/// As VkFFT's, it takes its stream when it is made, and owns a temporary buffer.
struct Plan {
  Plan(int rows, int columns, cudaStream_t stream) : rows(rows), columns(columns), stream(stream) {
    if (cudaMalloc(&temporary, rows * columns * sizeof(Amplitude))) throw std::bad_alloc();
    ++plans_made;
  }
  ~Plan() { cudaFree(temporary); }

  void run(Amplitude* grid, bool forward) const {
    dft<<<rows, columns, 0, stream>>>(grid, temporary, rows, columns, forward ? -1 : 1);
    dft<<<columns, rows, 0, stream>>>(temporary, grid, columns, rows, forward ? -1 : 1);
  }

  int rows, columns;
  cudaStream_t stream;
  Amplitude* temporary = nullptr;
};

FERRULE_FUNCTION void propagate(Context& ctx, In<Amplitude, "h,w"> field,
                                In<Amplitude, "2*h,2*w"> transfer, Out<Amplitude, "h,w"> result,
                                Scratch<Amplitude, "2*h,2*w"> grid, bool transposed = false) {
  auto& plan = ctx.state<Plan>(grid.shape(0), grid.shape(1), ctx.stream());
  propagate_through(grid, field, transfer, result, transposed, ctx.stream(),
                    [&](bool forward) { plan.run(grid.data(), forward); });
}

FERRULE_EFFECT void count_plans(Out<int32_t> count) { count = plans_made; }

__global__ void scale_rows(In<float, "m,n"> x, Out<float, "m,n"> y, float factor) {
  y(blockIdx.x, threadIdx.x) = x(blockIdx.x, threadIdx.x) * factor + float(gridDim.x);
}

/// Also adds the number of rows that it was given at once.
FERRULE_FUNCTION void scale(Context& ctx, In<float, "...,n"> x, In<float> factor,
                            Out<float, "...,n"> y) {
  scale_rows<<<x.shape(0), x.shape(1), 0, ctx.stream()>>>(x, y, factor);
}

__global__ void count_bins(In<int32_t, "n"> x, Sum<half, "bins"> counts) {
  require(x(threadIdx.x) != 13, "13 is unlucky");
  counts(x(threadIdx.x)) += 1;
}

FERRULE_FUNCTION void histogram(Context& ctx, In<int32_t, "n"> x, Sum<half, "bins"> counts) {
  require(x.size() != 13, "13 values are too many");
  count_bins<<<1, x.size(), 0, ctx.stream()>>>(x, counts);
}

__global__ void add_into(In<float, "1"> x, Out<float, "1"> total) { total(0) += x(0); }

struct Total {
  explicit Total(int) {
    if (cudaMalloc(&value, sizeof(float))) throw std::bad_alloc();
  }
  ~Total() { cudaFree(value); }
  float* value = nullptr;
};

__global__ void append_digit(float* number, In<float, "1"> digit, bool first) {
  *number = (first ? 0 : 10 * *number) + digit(0);
}

/// Appends a digit to a number on the device, so that the order of the calls shows.
FERRULE_EFFECT void append(Context& ctx, In<float, "1"> digit, Scratch<float, "4"> spare,
                           Out<float, "1"> number, bool first = false) {
  float* const value = ctx.state<Total>(0).value;
  append_digit<<<1, 1, 0, ctx.stream()>>>(value, digit, first);
  cudaMemcpyAsync(spare.data(), value, sizeof(float), cudaMemcpyDeviceToDevice, ctx.stream());
  cudaMemcpyAsync(number.data(), spare.data(), sizeof(float), cudaMemcpyDeviceToDevice,
                  ctx.stream());
}

FERRULE_FUNCTION void on_default_stream(In<float, "1"> x, InOut<float, "1"> total) {
  add_into<<<1, 1>>>(x, total);
}

/// Keeps the value that it found at an address of the host or the device.
struct Found {
  Found(const float* at, cudaStream_t stream) {
    cudaMemcpyAsync(&value, at, sizeof value, cudaMemcpyDefault, stream);
    cudaStreamSynchronize(stream);
  }
  float value = 0;
};

FERRULE_FUNCTION void add_by_address(Context& ctx, In<float, "1"> x, InOut<float> total,
                                     Scratch<float, "1"> spare) {
  cudaMemcpyAsync(spare.data(), x.data(), sizeof(float), cudaMemcpyDeviceToDevice, ctx.stream());
  const auto found = [&](const float* at) { return ctx.state<Found>(at, ctx.stream()).value; };
  total = found(x.data()) + found(spare.data()) + found(&total);
}
