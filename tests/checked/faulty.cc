// Kernels with faults that a static value selects, so that few builds cover them all.

#include <ferrule/ferrule.h>

#include <cstring>

using namespace ferrule;

FERRULE_KERNEL void indices(Team team, In<float, "h,w"> x, Out<float, "w"> y, InOut<float, "h"> z,
                            Scratch<float, "3"> work, Sum<float, "2,h"> total, int which, int i,
                            int j) {
  auto tile = team.tile<float, 4>();
  team.for_each(y.size(), [&](int64_t k) { y(k) = 0; });
  team.once([&] {
    if (which == 0) y(0) = x(i, j);
    if (which == 1) y[i] = 1;
    if (which == 2) z(i) += 1;
    if (which == 3) work(i) = 1;
    if (which == 4) total(i, j) += 1;
    if (which == 5) tile(i) = 1;
    if (which == 6) y(0) = x.shape(i);
  });
}

template <class T>
FERRULE_KERNEL void unwritten(In<T, "h,w"> x, In<int32_t> fault, Out<T, "h,w"> y, Out<T> last,
                              Scratch<T, "w"> work) {
  for (int64_t i = 0; i < x.shape(0); ++i) {
    for (int64_t j = 0; j < x.shape(1); ++j) {
      const bool here = i == 1 && j == 2;
      if (here && fault == 1) continue;
      if (here && fault == 2) {
        y(i, j) += x(i, j);
      } else {
        y(i, j) = x(i, j);
      }
    }
  }
  work(0) = x(0, 0);
  if (fault == 3) y(0, 0) = work(1);
  if (fault == 4) memcpy(y.data(), work.data(), sizeof(T) * work.size());
  if (fault != 5) last = work(0);
}

FERRULE_KERNEL void contested(Index<"n-1"> at, InOut<float, "n"> z, Out<float, "n"> y,
                              Out<float> last, Scratch<float, "1"> carry, int fault) {
  const int64_t i = at, end = z.size() - 1;
  y(i) = 0;
  if (i == 0) y(end) = last = 0;
  if (fault == 1 && i == end - 1) y(0) = 0;
  if (fault == 2) z(i / 2) = 1;
  if (fault == 3) last = 1;
  if (fault == 4) z(i) = z(i + 1);
  if (fault == 5 && i > 0) y(i) = y(i - 1);
  if (fault == 6 && i > 0) y(i) = carry(0);
  carry(0) = 1;
}

FERRULE_KERNEL void half_written(In<float, "n"> x, Out<Complex<float>, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) y(i).real(x(i));
}

FERRULE_KERNEL void wild_index(In<float, "n"> x, Scratch<int32_t, "2"> order, Out<float> y) {
  y = x(order(1));
}

template <class T>
FERRULE_KERNEL void gather(In<T, "n"> x, In<int32_t> index, Out<T> y) {
  y = x(index) * x(index);
}
