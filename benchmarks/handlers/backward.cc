// Backward passes written by hand, as fast as we can: threads, explicit vectors, derived formulas.

#include <algorithm>
#include <cmath>
#include <vector>

#include "common.h"
#include "parallel.h"
#include "simd.h"

static ffi::Error needs_whole_vectors() {
  return ffi::Error::InvalidArgument("the length must be a multiple of the vector's");
}

/// By the implicit function theorem, which needs the solution but none of Newton's steps.
static ffi::Error kepler(ffi::ThreadPool pool, Floats anomaly, Floats ecc, Floats cotangent,
                         FloatsOut by_mean, FloatsOut by_ecc) {
  if (size(ecc) % kWidth != 0) return needs_whole_vectors();
  parallel_for(pool, size(ecc), 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kWidth) {
      Vector sine, cosine;
      sin_cos(load(anomaly.typed_data() + i), sine, cosine);
      const Vector slope =
          load(cotangent.typed_data() + i) / (1 - load(ecc.typed_data() + i) * cosine);
      store(by_mean->typed_data() + i, slope);
      store(by_ecc->typed_data() + i, slope * sine);
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    BackwardKepler, kepler,
    with_pool().Arg<Floats>().Arg<Floats>().Arg<Floats>().Ret<Floats>().Ret<Floats>());

static ffi::Error rms_norm(ffi::ThreadPool pool, Floats x, Floats weight, Floats cotangent,
                           FloatsOut by_x, FloatsOut by_weight) {
  const int64_t n = size(weight), rows = size(x) / n, parts = 4 * pool.num_threads();
  if (n % (2 * kWidth) != 0) return needs_whole_vectors();
  std::vector<float> partial(parts * n);
  parallel_for(pool, parts, 1, [&](int64_t part, int64_t) {
    const float* const gain = weight.typed_data();
    float* const sums = partial.data() + part * n;
    for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
      const float *in = x.typed_data() + row * n, *back = cotangent.typed_data() + row * n;
      float* const out = by_x->typed_data() + row * n;
      Vector squares[2] = {}, dots[2] = {};
      for (int64_t i = 0; i < n; i += 2 * kWidth) {
        for (int64_t v = 0; v < 2; ++v) {
          const Vector value = load(in + i + v * kWidth);
          squares[v] += value * value;
          dots[v] += value * load(gain + i + v * kWidth) * load(back + i + v * kWidth);
        }
      }
      const float scale = 1 / std::sqrt(total(squares[0] + squares[1]) / n + 1e-6f);
      const float pull = total(dots[0] + dots[1]) * scale * scale * scale / n;
      for (int64_t i = 0; i < n; i += kWidth) {
        const Vector value = load(in + i), scaled = load(back + i) * scale;
        store(out + i, scaled * load(gain + i) - value * pull);
        store(sums + i, load(sums + i) + scaled * value);
      }
    }
  });
  float* const sums = by_weight->typed_data();
  std::fill_n(sums, n, 0.0f);
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t i = 0; i < n; ++i) sums[i] += partial[part * n + i];
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    BackwardRmsNorm, rms_norm,
    with_pool().Arg<Floats>().Arg<Floats>().Arg<Floats>().Ret<Floats>().Ret<Floats>());

/// The forward pass has checked the indices.
static ffi::Error index_add(ffi::ThreadPool pool, Ints index, Floats cotangent, FloatsOut by_rows) {
  const int64_t d = cotangent.dimensions()[1];
  if (d % kWidth != 0) return needs_whole_vectors();
  parallel_for(pool, size(index), 2048, [&](int64_t begin, int64_t end) {
    const float* const table = cotangent.typed_data();
    const int32_t* const ids = index.typed_data();
    float* const out = by_rows->typed_data();
    for (int64_t i = begin; i < end; ++i) {
      const float* const from = table + ids[i] * d;
      for (int64_t j = 0; j < d; j += kWidth) store(out + i * d + j, load(from + j));
    }
  });
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(BackwardIndexAdd, index_add,
                              with_pool().Arg<Ints>().Arg<Floats>().Ret<Floats>());
