// Loops whose indices and lengths come from the data, as a reader of the guide would write them.
// Do not reshape them to suit the tool: what it makes of ordinary code is what is measured.
#include <ferrule/ferrule.h>

using namespace ferrule;

/// The product of a square matrix, in compressed sparse rows, and a vector.
template <class T>
FERRULE_KERNEL void spmv(Index<"n"> row, In<int32_t, "n+1"> starts, In<int32_t, "k"> columns,
                         In<T, "k"> entries, In<T, "n"> x, Out<T, "n"> y) {
  const int begin = starts(row), end = starts(row + 1);
  require(begin >= 0 && end <= entries.size(), "a row must lie among the entries");
  T sum = 0;
  for (int k = begin; k < end; ++k) {
    const int column = columns(k);
    require(column >= 0 && column < x.size(), "a column must lie in the matrix");
    sum += entries(k) * x(column);
  }
  y(row) = sum;
}

/// The Lennard-Jones force on each atom from those on its list that are within the cut-off.
template <class T>
FERRULE_KERNEL void lennard_jones(Index<"n"> i, In<T, "n,3"> pos, In<int32_t, "n,m"> neighbours,
                                  In<int32_t, "n"> counts, Out<T, "n,3"> force,
                                  float cutoff = 2.5f) {
  require(counts(i) <= neighbours.shape(1), "a count must fit its list");
  T fx = 0, fy = 0, fz = 0;
  for (int k = 0; k < counts(i); ++k) {
    const int j = neighbours(i, k);
    require(j >= 0 && j < pos.shape(0), "a neighbour must be an atom");
    T dx = pos(i, 0) - pos(j, 0), dy = pos(i, 1) - pos(j, 1), dz = pos(i, 2) - pos(j, 2);
    T r2 = dx * dx + dy * dy + dz * dz;
    if (r2 >= cutoff * cutoff) continue;
    T inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
    T strength = 24 * inverse2 * inverse6 * (2 * inverse6 - 1);
    fx += strength * dx;
    fy += strength * dy;
    fz += strength * dz;
  }
  force(i, 0) = fx;
  force(i, 1) = fy;
  force(i, 2) = fz;
}

template <class T>
FERRULE_INLINE T mix(T a, T b, T share) {
  return a + share * (b - a);
}

/// One channel of a grid, at a point inside it.
template <class T>
FERRULE_INLINE T trilinear(auto grid, T x, T y, T z, int channel) {
  const int i = static_cast<int>(x), j = static_cast<int>(y), k = static_cast<int>(z);
  auto line = [&](int a, int b) {
    return mix<T>(grid(a, b, k, channel), grid(a, b, k + 1, channel), z - k);
  };
  auto plane = [&](int a) { return mix<T>(line(a, j), line(a, j + 1), y - j); };
  return mix<T>(plane(i), plane(i + 1), x - i);
}

/// The light that a ray gathers from a grid of density and colour, until it leaves or is blocked.
template <class T>
FERRULE_KERNEL void volume_render(In<T, "3"> origin, In<T, "3"> stride, In<T, "n,n,n,2"> grid,
                                  Out<T> light, int steps = 96) {
  auto inside = [&](T coordinate) { return coordinate >= 0 && coordinate < grid.shape(0) - 1; };
  T clear = 1, gathered = 0;
  for (int step = 0; step < steps; ++step) {
    T x = origin(0) + step * stride(0);
    T y = origin(1) + step * stride(1);
    T z = origin(2) + step * stride(2);
    if (!inside(x) || !inside(y) || !inside(z)) break;
    T passed = exp(-trilinear(grid, x, y, z, 0));
    gathered += clear * (1 - passed) * trilinear(grid, x, y, z, 1);
    clear *= passed;
    if (clear < 0.01f) break;
  }
  light = gathered;
}
