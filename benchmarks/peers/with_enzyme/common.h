// What the sources for Enzyme share. Each function in them does one item of the work, writes its
// results, and returns their dot product with the cotangent. It is differentiated once for each
// item, so that what Enzyme keeps for the backward pass stays small.
#pragma once

using In = const float* __restrict;
using Indices = const int* __restrict;
#define ITEM static __attribute__((always_inline)) float
#define INLINE inline __attribute__((always_inline))

// Where results go.
#define RESULTS float* __restrict out, In cotangent
#define EMIT(at, value) emit(out, cotangent, at, value)
static INLINE float emit(RESULTS, long at, float value) {
  out[at] = value;
  return value * cotangent[at];
}

#define cos __builtin_cosf
#define exp __builtin_expf
#define log __builtin_logf
#define sqrt __builtin_sqrtf
static INLINE float min(float a, float b) { return a < b ? a : b; }
static INLINE float max(float a, float b) { return a > b ? a : b; }

struct Vec3 {
  float x, y, z;
  INLINE Vec3 operator+(const Vec3& o) const { return {x + o.x, y + o.y, z + o.z}; }
  INLINE Vec3 operator-(const Vec3& o) const { return {x - o.x, y - o.y, z - o.z}; }
  INLINE Vec3 operator*(float s) const { return {x * s, y * s, z * s}; }
};
static INLINE Vec3 load(In p) { return {p[0], p[1], p[2]}; }
static INLINE float dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static INLINE Vec3 unit(const Vec3& a) { return a * (1 / sqrt(dot(a, a))); }
