// Explicit vectors of the machine's width, with the maths that the tuned handlers need.

#ifndef FERRULE_BENCHMARKS_HANDLERS_SIMD_H_
#define FERRULE_BENCHMARKS_HANDLERS_SIMD_H_

#include <cstdint>
#include <cstring>

#if defined(__AVX__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
inline constexpr int64_t kWidth = 16;
#elif defined(__AVX__)
inline constexpr int64_t kWidth = 8;
#else
inline constexpr int64_t kWidth = 4;
#endif

using Vector = float __attribute__((vector_size(4 * kWidth)));
using Mask = int32_t __attribute__((vector_size(4 * kWidth)));

inline Vector splat(float value) { return value - Vector{}; }

inline Vector load(const float* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

inline void store(void* to, auto vector) { std::memcpy(to, &vector, sizeof vector); }

inline bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#elif defined(__AVX__)
  return _mm256_movemask_ps(__m256(mask));
#else
  return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

inline float total(Vector vector) {
  float sum = 0;
  for (int lane = 0; lane < kWidth; ++lane) sum += vector[lane];
  return sum;
}

// Adding this rounds a small float to an integer, which then stands in its low bits.
inline constexpr float kRounder = 12582912.0f;

/// For angles up to about 1e5 only: unlike a library's, it has no path for larger ones.
inline void sin_cos(Vector x, Vector& sine, Vector& cosine) {
  const Vector shifted = x * 0.63661977f + kRounder, turns = shifted - kRounder;
  const Mask quadrant = Mask(shifted);
  const Vector r = x - turns * 1.5703125f - turns * 4.8375130e-4f - turns * 7.5497900e-8f;
  const Vector z = r * r;
  const Vector s = r + r * z * (-0.16666655f + z * (8.3321609e-3f + z * -1.9515296e-4f));
  const Vector c = 1 + z * (-0.5f + z * (4.1666646e-2f + z * (-1.3887316e-3f + z * 2.4433157e-5f)));
  const Mask odd = quadrant << 31 < 0;
  sine = Vector(Mask(odd ? c : s) ^ ((quadrant & 2) << 30));
  cosine = Vector(Mask(odd ? s : c) ^ (((quadrant + 1) & 2) << 30));
}

/// For x <= 0 only.
inline Vector exp_of_negative(Vector x) {
  x = x < -87.0f ? splat(-87.0f) : x;
  const Vector shifted = x * 1.44269504f + kRounder, twos = shifted - kRounder;
  const Vector r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
  const Vector tail =
      0.5f + r * (0.16666665f + r * (4.1665796e-2f + r * (8.3334519e-3f + r * 1.3981999e-3f)));
  return Vector(Mask(1 + r + r * r * tail) + (Mask(shifted) << 23));
}

#endif  // FERRULE_BENCHMARKS_HANDLERS_SIMD_H_
