// One op for each thing that a bundle must hold.

#include <ferrule/ferrule.h>

#include <cstdio>
#include <limits>
#include <string>

using namespace ferrule;

/// Weighs the squares of a row.
template <class T>
FERRULE_KERNEL void energy(Team team, In<T, "n"> x, In<T, "n"> weight, Out<T> y) {
  const T total = team.sum(x.size(), [&](int64_t i) { return weight(i) * x(i) * x(i); });
  team.once([&] { y = total; });
}

template <class I, int Bits = sizeof(I), bool Left = true>
FERRULE_KERNEL void shift(In<I> x, Out<I> y, I mask = std::numeric_limits<I>::max() / 2) {
  y = (Left ? x << Bits : x >> Bits) & mask;
}

FERRULE_FUNCTION void histogram(In<int32_t, "..."> bin, Sum<int32_t, "2*k"> counts) {
  for (int64_t i = 0; i < bin.size(); ++i) counts(bin(i)) += 1;
}

FERRULE_EFFECT void record(Context&, In<float> x, std::string_view path,
                           double limit = std::numeric_limits<double>::infinity()) {
  FILE* file = fopen(std::string(path).c_str(), "a");
  fprintf(file, "%g %g\n", x, limit);
  fclose(file);
}
