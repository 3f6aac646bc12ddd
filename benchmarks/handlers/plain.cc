// Handlers as one first writes them: one thread, simple loops, the standard library's maths.

#include <algorithm>
#include <cmath>

#include "common.h"

static ffi::Error add(Floats a, Floats b, FloatsOut sum) {
  for (int64_t i = 0, n = size(a); i < n; ++i) {
    sum->typed_data()[i] = a.typed_data()[i] + b.typed_data()[i];
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainAdd, add);

static ffi::Error kepler(Floats mean, Floats ecc, FloatsOut anomaly) {
  for (int64_t i = 0, n = size(mean); i < n; ++i) {
    const float m = mean.typed_data()[i], c = ecc.typed_data()[i];
    float e = m;
    for (int step = 0; step < 8; ++step) e -= (e - c * std::sin(e) - m) / (1 - c * std::cos(e));
    anomaly->typed_data()[i] = e;
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainKepler, kepler);

static ffi::Error rms_norm(Floats x, Floats weight, FloatsOut y) {
  const int64_t n = size(weight);
  for (int64_t row = 0, total = size(x); row < total; row += n) {
    const float* in = x.typed_data() + row;
    float squares = 0;
    for (int64_t i = 0; i < n; ++i) squares += in[i] * in[i];
    const float scale = 1 / std::sqrt(squares / n + 1e-6f);
    for (int64_t i = 0; i < n; ++i)
      y->typed_data()[row + i] = in[i] * scale * weight.typed_data()[i];
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainRmsNorm, rms_norm);

static ffi::Error index_add(Floats rows, Ints index, FloatsOut table) {
  const int64_t n = table->dimensions()[0], d = table->dimensions()[1];
  std::fill_n(table->typed_data(), n * d, 0.0f);
  for (int64_t i = 0, count = size(index); i < count; ++i) {
    const int64_t at = index.typed_data()[i];
    if (at < 0 || at >= n) return ffi::Error::InvalidArgument("index out of range");
    for (int64_t j = 0; j < d; ++j) table->typed_data()[at * d + j] += rows.typed_data()[i * d + j];
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainIndexAdd, index_add);

static ffi::Error hillshade(Floats height, Floats azimuth, Floats altitude, FloatsOut shade,
                            float dx, float dy) {
  const int64_t h = height.dimensions()[0], w = height.dimensions()[1];
  const float* z = height.typed_data();
  float* out = shade->typed_data();
  for (int64_t sun = 0; sun < size(azimuth); ++sun) {
    const float bearing = azimuth.typed_data()[sun] * kRadians;
    const float lift = altitude.typed_data()[sun] * kRadians;
    const float up = std::sin(lift), east = std::cos(lift) * std::sin(bearing),
                north = std::cos(lift) * std::cos(bearing);
    for (int64_t i = 0; i < h; ++i) {
      for (int64_t j = 0; j < w; ++j) {
        const int64_t i0 = std::max<int64_t>(i - 1, 0), i1 = std::min(i + 1, h - 1);
        const int64_t j0 = std::max<int64_t>(j - 1, 0), j1 = std::min(j + 1, w - 1);
        const float p = (z[i * w + j1] - z[i * w + j0]) / (dx * (j1 - j0));
        const float q = (z[i0 * w + j] - z[i1 * w + j]) / (dy * (i1 - i0));
        *out++ = (up - p * east - q * north) / std::sqrt(1 + p * p + q * q);
      }
    }
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainHillshade, hillshade,
                              ffi::Ffi::Bind()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>()
                                  .Attr<float>("dx")
                                  .Attr<float>("dy"));

static ffi::Error sunlight(Floats height, Floats peak, Floats azimuth, Floats altitude,
                           FloatsOut light, float dx, float dy) {
  const int64_t h = height.dimensions()[0], w = height.dimensions()[1];
  const float *z = height.typed_data(), stride = std::min(dx, dy), top = *peak.typed_data();
  float* out = light->typed_data();
  for (int64_t sun = 0; sun < size(azimuth); ++sun) {
    const float bearing = azimuth.typed_data()[sun] * kRadians;
    const float south = -std::cos(bearing) * stride / dy, east = std::sin(bearing) * stride / dx;
    const float slope = std::tan(altitude.typed_data()[sun] * kRadians) + kSoftness / 2;
    for (int64_t cell = 0; cell < h * w; ++cell) {
      const int64_t i = cell / w, j = cell % w;
      float seen = 1;
      for (int step = 1; seen > 0; ++step) {
        const float distance = step * stride;
        const float down = std::floor(step * south), across = std::floor(step * east);
        const int64_t row = i + int(down), column = j + int(across);
        if (row < 0 || row >= h - 1 || column < 0 || column >= w - 1) break;
        if (z[cell] + distance * (slope - kSoftness) > top) break;
        const float *at = z + row * w + column, u = step * east - across, v = step * south - down;
        const float upper = at[0] + u * (at[1] - at[0]), lower = at[w] + u * (at[w + 1] - at[w]);
        const float ground = upper + v * (lower - upper);
        seen = std::min(seen, (z[cell] + distance * slope - ground) / (distance * kSoftness));
      }
      *out++ = std::max(seen, 0.0f);
    }
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainSunlight, sunlight,
                              ffi::Ffi::Bind()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>()
                                  .Attr<float>("dx")
                                  .Attr<float>("dy"));
