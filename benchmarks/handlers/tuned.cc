// Handlers as fast as we can write them: threads, explicit vectors, inline maths, work hoisted by
// hand. They assume the benchmark's shapes where that helps, and refuse others.

#include <algorithm>
#include <cmath>
#include <vector>

#include "common.h"
#include "parallel.h"
#include "simd.h"

// Independent vectors in flight, to hide the latency of each one's operations.
constexpr int64_t kVectors = 4, kBlock = kVectors * kWidth;

static ffi::Error needs_whole_blocks() {
  return ffi::Error::InvalidArgument("the length must be a multiple of the block");
}

static ffi::Error kepler(ffi::ThreadPool pool, Floats mean, Floats ecc, FloatsOut anomaly) {
  if (size(mean) % kBlock != 0) return needs_whole_blocks();
  parallel_for(pool, size(mean), 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kBlock) {
      const float *m = mean.typed_data() + i, *c = ecc.typed_data() + i;
      Vector e[kVectors];
      for (int v = 0; v < kVectors; ++v) e[v] = load(m + v * kWidth);
      for (int step = 0; step < 8; ++step) {
        for (int v = 0; v < kVectors; ++v) {
          Vector sine, cosine;
          sin_cos(e[v], sine, cosine);
          const Vector k = load(c + v * kWidth);
          e[v] -= (e[v] - k * sine - load(m + v * kWidth)) / (1 - k * cosine);
        }
      }
      for (int v = 0; v < kVectors; ++v) store(anomaly->typed_data() + i + v * kWidth, e[v]);
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedKepler, kepler,
                              with_pool().Arg<Floats>().Arg<Floats>().Ret<Floats>());

static ffi::Error rms_norm(ffi::ThreadPool pool, Floats x, Floats weight, FloatsOut y) {
  const int64_t n = size(weight);
  if (n % kBlock != 0) return needs_whole_blocks();
  parallel_for(pool, size(x) / n, 32, [&](int64_t begin, int64_t end) {
    const float* gain = weight.typed_data();
    for (int64_t row = begin; row < end; ++row) {
      const float* in = x.typed_data() + row * n;
      float* out = y->typed_data() + row * n;
      Vector sums[kVectors] = {};
      for (int64_t i = 0; i < n; i += kBlock) {
        for (int v = 0; v < kVectors; ++v) {
          sums[v] += load(in + i + v * kWidth) * load(in + i + v * kWidth);
        }
      }
      const float scale = 1 / std::sqrt(total(sums[0] + sums[1] + sums[2] + sums[3]) / n + 1e-6f);
      for (int64_t i = 0; i < n; i += kWidth) store(out + i, load(in + i) * scale * load(gain + i));
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedRmsNorm, rms_norm,
                              with_pool().Arg<Floats>().Arg<Floats>().Ret<Floats>());

static ffi::Error index_add(ffi::ThreadPool pool, Floats rows, Ints index, FloatsOut table) {
  constexpr int64_t kColumns = 32;
  if (table->dimensions()[1] != kColumns) return ffi::Error::InvalidArgument("needs 32 columns");
  const int64_t n = table->dimensions()[0], count = size(index), parts = pool.num_threads();
  thread_local std::vector<float> kept;
  kept.resize((parts - 1) * n * kColumns + kWidth);
  float* const copies = kept.data() + -reinterpret_cast<uintptr_t>(kept.data()) / 4 % kWidth;
  std::atomic<bool> out_of_range = false;
  parallel_for(pool, parts, 1, [&](int64_t part, int64_t) {
    float* const sums = part == 0 ? table->typed_data() : copies + (part - 1) * n * kColumns;
    const float* const in = rows.typed_data();
    const int32_t* const ids = index.typed_data();
    std::fill_n(sums, n * kColumns, 0.0f);
    for (int64_t i = count * part / parts, end = count * (part + 1) / parts; i < end; ++i) {
      if (ids[i] < 0 || ids[i] >= n) return out_of_range.store(true);
      float* const to = sums + ids[i] * kColumns;
      for (int64_t j = 0; j < kColumns; j += kWidth) {
        store(to + j, load(to + j) + load(in + i * kColumns + j));
      }
    }
  });
  parallel_for(pool, n * kColumns, 16384, [&](int64_t begin, int64_t end) {
    float* const sums = table->typed_data();
    for (int64_t part = 1; part < parts; ++part) {
      const float* const copy = copies + (part - 1) * n * kColumns;
      for (int64_t i = begin; i < end; i += kWidth)
        store(sums + i, load(sums + i) + load(copy + i));
    }
  });
  return out_of_range ? ffi::Error::InvalidArgument("index out of range") : ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedIndexAdd, index_add,
                              with_pool().Arg<Floats>().Arg<Ints>().Ret<Floats>());

static ffi::Error hillshade(ffi::ThreadPool pool, Floats height, Floats azimuth, Floats altitude,
                            FloatsOut shade, float dx, float dy) {
  const int64_t h = height.dimensions()[0], w = height.dimensions()[1];
  parallel_for(pool, size(azimuth) * h, 32, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const float bearing = azimuth.typed_data()[line / h] * kRadians;
      const float lift = altitude.typed_data()[line / h] * kRadians;
      const float up = std::sin(lift), east = std::cos(lift) * std::sin(bearing),
                  north = std::cos(lift) * std::cos(bearing);
      const int64_t i = line % h, i0 = std::max<int64_t>(i - 1, 0), i1 = std::min(i + 1, h - 1);
      const float *z = height.typed_data() + i * w, *above = height.typed_data() + i0 * w,
                  *below = height.typed_data() + i1 * w;
      const float per_dy = 1 / (dy * (i1 - i0)), per_dx = 0.5f / dx;
      float* const out = shade->typed_data() + line * w;
      const auto cell = [=](int64_t j, float p) {
        const float q = (above[j] - below[j]) * per_dy;
        out[j] = (up - p * east - q * north) / std::sqrt(1 + p * p + q * q);
      };
      cell(0, (z[1] - z[0]) / dx);
#pragma omp simd
      for (int64_t j = 1; j < w - 1; ++j) cell(j, (z[j + 1] - z[j - 1]) * per_dx);
      cell(w - 1, (z[w - 1] - z[w - 2]) / dx);
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedHillshade, hillshade,
                              with_pool()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>()
                                  .Attr<float>("dx")
                                  .Attr<float>("dy"));

namespace {

/// What one step of a ray is for every cell.
struct Step {
  int64_t down, across;
  float u, v, top, bottom, per_width;
};

std::vector<Step> steps_towards(float azimuth, float altitude, float dx, float dy, int64_t h,
                                int64_t w) {
  const float stride = std::min(dx, dy), slope = std::tan(altitude * kRadians) + kSoftness / 2;
  const float south = -std::cos(azimuth * kRadians) * stride / dy;
  const float east = std::sin(azimuth * kRadians) * stride / dx;
  std::vector<Step> steps;
  for (int step = 1; std::abs(step * south) < h && std::abs(step * east) < w; ++step) {
    const float down = std::floor(step * south), across = std::floor(step * east);
    const float distance = step * stride;
    steps.push_back({int64_t(down), int64_t(across), step * east - across, step * south - down,
                     distance * slope, distance * (slope - kSoftness), 1 / (distance * kSoftness)});
  }
  return steps;
}

}  // namespace

static ffi::Error sunlight(ffi::ThreadPool pool, Floats height, Floats peak, Floats azimuth,
                           Floats altitude, FloatsOut light, float dx, float dy) {
  constexpr int64_t kRays = 2, kSpan = kRays * kWidth;
  const int64_t h = height.dimensions()[0], w = height.dimensions()[1];
  if (w < kSpan) return needs_whole_blocks();
  // With a margin at both ends, rays that have left the map can still load, and are masked after.
  std::vector<float> padded(h * w + 2 * kSpan);
  const float* const z = padded.data() + kSpan;
  std::copy_n(height.typed_data(), h * w, padded.data() + kSpan);
  std::vector<std::vector<Step>> suns(size(azimuth));
  for (int64_t sun = 0; sun < size(azimuth); ++sun) {
    suns[sun] = steps_towards(azimuth.typed_data()[sun], altitude.typed_data()[sun], dx, dy, h, w);
  }
  Mask lanes;
  for (int lane = 0; lane < kWidth; ++lane) lanes[lane] = lane;
  const float highest = *peak.typed_data();

  const auto march = [&](const std::vector<Step>& steps, int64_t i, int64_t j, float* out) {
    Vector start[kRays], seen[kRays];
    for (int r = 0; r < kRays; ++r) start[r] = load(z + i * w + j + r * kWidth), seen[r] = splat(1);
    for (const Step& step : steps) {
      const int64_t row = i + step.down, column = j + step.across;
      if (row < 0 || row >= h - 1 || column <= -kSpan || column >= w - 1) break;
      const bool at_edge = column < 0 || column + kSpan > w - 1;
      Mask going{};
      for (int r = 0; r < kRays; ++r) {
        const float* at = z + row * w + column + r * kWidth;
        const Vector upper = load(at) + step.u * (load(at + 1) - load(at));
        const Vector lower = load(at + w) + step.u * (load(at + w + 1) - load(at + w));
        Vector clear = (start[r] + step.top - upper - step.v * (lower - upper)) * step.per_width;
        if (at_edge) {
          const Mask columns = lanes + int32_t(column + r * kWidth);
          clear = (columns >= 0) & (columns < int32_t(w - 1)) ? clear : seen[r];
        }
        seen[r] = clear < seen[r] ? clear : seen[r];
        going |= (seen[r] > 0) & (start[r] <= highest - step.bottom);
      }
      if (!any(going)) break;
    }
    for (int r = 0; r < kRays; ++r) store(out + r * kWidth, seen[r] > 0 ? seen[r] : splat(0));
  };
  parallel_for(pool, size(azimuth) * h, 8, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      for (int64_t next = 0; next < w; next += kSpan) {
        const int64_t j = std::min(next, w - kSpan);
        march(suns[line / h], line % h, j, light->typed_data() + line * w + j);
      }
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedSunlight, sunlight,
                              with_pool()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>()
                                  .Attr<float>("dx")
                                  .Attr<float>("dy"));

static ffi::Error escape(ffi::ThreadPool pool, Floats re, Floats im, IntsOut steps) {
  constexpr int64_t kPoints = 2;
  if (size(re) % kBlock != 0) return needs_whole_blocks();
  parallel_for(pool, size(re), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kPoints * kWidth) {
      Vector x[kPoints] = {}, y[kPoints] = {};
      Mask count[kPoints] = {}, going = Mask{} - 1;
      for (int step = 0; step < kEscapeSteps && any(going); ++step) {
        going = Mask{};
        for (int v = 0; v < kPoints; ++v) {
          const Mask inside = x[v] * x[v] + y[v] * y[v] <= 4;
          const Vector next = x[v] * x[v] - y[v] * y[v] + load(re.typed_data() + i + v * kWidth);
          y[v] = 2 * x[v] * y[v] + load(im.typed_data() + i + v * kWidth);
          x[v] = next;
          count[v] -= inside;
          going |= inside;
        }
      }
      for (int v = 0; v < kPoints; ++v) store(steps->typed_data() + i + v * kWidth, count[v]);
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedEscape, escape,
                              with_pool().Arg<Floats>().Arg<Floats>().Ret<Ints>());

static ffi::Error softmax(ffi::ThreadPool pool, Floats x, FloatsOut y) {
  const int64_t n = x.dimensions().back();
  if (n % kBlock != 0) return needs_whole_blocks();
  parallel_for(pool, size(x) / n, 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* in = x.typed_data() + row * n;
      float* out = y->typed_data() + row * n;
      Vector tops = load(in), sums{};
      for (int64_t i = 0; i < n; i += kWidth) tops = load(in + i) > tops ? load(in + i) : tops;
      float top = tops[0];
      for (int lane = 1; lane < kWidth; ++lane) top = std::max(top, tops[lane]);
      for (int64_t i = 0; i < n; i += kWidth) {
        const Vector weight = exp_of_negative(load(in + i) - top);
        store(out + i, weight);
        sums += weight;
      }
      const float scale = 1 / total(sums);
      for (int64_t i = 0; i < n; i += kWidth) store(out + i, load(out + i) * scale);
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedSoftmax, softmax, with_pool().Arg<Floats>().Ret<Floats>());

static ffi::Error laplace(ffi::ThreadPool pool, Floats field, FloatsOut curvature) {
  const int64_t h = field.dimensions()[0], w = field.dimensions()[1];
  parallel_for(pool, h - 2, 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const float* at = field.typed_data() + (i + 1) * w + 1;
      float* out = curvature->typed_data() + i * (w - 2);
#pragma omp simd
      for (int64_t j = 0; j < w - 2; ++j) {
        out[j] = at[j - w] + at[j + w] + at[j - 1] + at[j + 1] - 4 * at[j];
      }
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TunedLaplace, laplace, with_pool().Arg<Floats>().Ret<Floats>());
