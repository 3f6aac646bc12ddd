// Sunlight on an elevation map: hill shading, and shadows found by marching rays towards the sun.
//
// Row 0 is the northern edge. Angles are in degrees, the azimuth clockwise from north. `dx` and
// `dy` are the width and depth of a cell, in the unit of the heights.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_INLINE T radians(T degrees) {
  return degrees * T(0.017453292519943295);
}

/// The cosine of the angle between the sun and the ground's normal: negative on the far side.
template <class T>
FERRULE_KERNEL void hillshade(Index<"h,w"> at, In<T, "h,w"> height, In<T> azimuth, In<T> altitude,
                              Out<T, "h,w"> shade, float dx = 1, float dy = 1) {
  auto [i, j] = at;
  // Central differences, which become one-sided at the edges.
  auto north = max(i - 1, 0), south = min(i + 1, height.shape(0) - 1);
  auto west = max(j - 1, 0), east = min(j + 1, height.shape(1) - 1);
  float width = dx * int(east - west), depth = dy * int(south - north);
  // The normal is the cross product of the two chords.
  T x = (height(i, west) - height(i, east)) * depth;
  T y = (height(south, j) - height(north, j)) * width;
  T z = width * depth;

  T bearing = radians(azimuth), lift = radians(altitude);
  T facing = z * sin(lift) + cos(lift) * (x * sin(bearing) + y * cos(bearing));
  shade(i, j) = facing / sqrt(x * x + y * y + z * z);
}

/// The height at a fraction `down` and `across` of the way from cell (i, j) to the next ones.
template <class T>
FERRULE_INLINE T ground_at(auto height, int64_t i, int64_t j, T down, T across) {
  T upper = height(i, j) + across * (height(i, j + 1) - height(i, j));
  T lower = height(i + 1, j) + across * (height(i + 1, j + 1) - height(i + 1, j));
  return upper + down * (lower - upper);
}

/// How much of the sun each cell sees, from 0 to 1. No ground is higher than `peak`, and
/// `softness` is the sun's width, as a slope.
template <class T>
FERRULE_KERNEL void sunlight(Index<"h,w"> at, In<T, "h,w"> height, In<T> peak, In<T> azimuth,
                             In<T> altitude, Out<T, "h,w"> light, float dx = 1, float dy = 1,
                             float softness = 0.03f) {
  auto [i, j] = at;
  float stride = min(dx, dy);
  T south = -cos(radians(azimuth)) * stride / dy, east = sin(radians(azimuth)) * stride / dx;
  T sun_top = tan(radians(altitude)) + softness / 2;

  T start = height(i, j), seen = 1;
  for (int step = 1; seen > 0; ++step) {
    T distance = step * stride, down = floor(step * south), across = floor(step * east);
    int64_t row = i + int(down), column = j + int(across);
    if (row < 0 || row >= height.shape(0) - 1) break;
    if (column < 0 || column >= height.shape(1) - 1) break;
    if (start + distance * (sun_top - softness) > peak) break;  // Nothing can be in the way.

    T ground = ground_at(height, row, column, step * south - down, step * east - across);
    seen = min(seen, (start + distance * sun_top - ground) * (1 / (distance * softness)));
  }
  light(i, j) = max(seen, 0);
}
