// The energy of Lennard-Jones atoms in a periodic box of `side` cells along each axis.

#include <ferrule/collect.h>
#include <ferrule/ferrule.h>
#include <ferrule/vec.h>

using namespace ferrule;

using Place = Vec<float, 3>;

constexpr float kCutoff = 2.5f;  // Also the width of a cell.

/// The cell that holds a place, or one of its neighbours.
FERRULE_INLINE int cell_of(Place x, int side, Vec<int, 3> step = {}) {
  int cell = 0;
  for (int k = 0; k < 3; ++k) {
    const int along = static_cast<int>(floor(x[k] / kCutoff)) + step[k];
    cell = cell * side + (along % side + side) % side;
  }
  return cell;
}

FERRULE_KERNEL void sort_atoms(Index<"n"> i, In<Place, "n"> x,
                               List<int, "side*side*side,cap"> cells, int side) {
  cells[cell_of(x(i), side)].push(i);
}

/// Each atom's half of its pairs' energy. That and its slope reach zero at the cutoff.
FERRULE_KERNEL void energy(Index<"n"> i, In<Place, "n"> x, In<int, "side*side*side,cap"> atoms,
                           In<int, "side*side*side"> count, Out<float, "n"> e, int side) {
  const float box = side * kCutoff;
  for (int near = 0; near < 27; ++near) {
    const int cell = cell_of(x(i), side, {near / 9 - 1, near / 3 % 3 - 1, near % 3 - 1});
    require(count(cell) <= atoms.shape(1), "a cell is too full: raise cap");
    for (int slot = 0; slot < count(cell); ++slot) {
      Place d = x(i) - x(atoms(cell, slot));
      for (float& part : d) part -= box * rint(part / box);
      const float square = dot(d, d), fade = 1 - square / (kCutoff * kCutoff);
      const float sixth = 1 / (square * square * square);
      if (atoms(cell, slot) != i && fade > 0) e(i) += 2 * sixth * (sixth - 1) * fade * fade;
    }
  }
}
