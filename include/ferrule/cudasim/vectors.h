// CUDA's vector types, and `dim3`.

#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_VECTORS(name, T)                                        \
  struct name##1 {                                                      \
    T x;                                                                \
  };                                                                    \
  struct alignas(2 * sizeof(T)) name##2 {                               \
    T x, y;                                                             \
  };                                                                    \
  struct name##3 {                                                      \
    T x, y, z;                                                          \
  };                                                                    \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {          \
    T x, y, z, w;                                                       \
  };                                                                    \
  constexpr name##1 make_##name##1(T x) { return {x}; }                 \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
// NOLINTEND(bugprone-macro-parentheses)

FERRULE_VECTORS(char, signed char)
FERRULE_VECTORS(uchar, unsigned char)
FERRULE_VECTORS(short, short)
FERRULE_VECTORS(ushort, unsigned short)
FERRULE_VECTORS(int, int)
FERRULE_VECTORS(uint, unsigned)
FERRULE_VECTORS(long, long)
FERRULE_VECTORS(ulong, unsigned long)
FERRULE_VECTORS(longlong, long long)
FERRULE_VECTORS(ulonglong, unsigned long long)
FERRULE_VECTORS(float, float)
FERRULE_VECTORS(double, double)
#undef FERRULE_VECTORS

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
