// Sums of 16-bit floats in each kind of local, and in each kind of array.

#include <ferrule/ferrule.h>

#include <array>

using namespace ferrule;

template <class T>
struct Tally {
  T total;
  int count;
};

template <class T>
FERRULE_INLINE Tally<T> with(Tally<T> tally, T term) {
  return {tally.total + term, tally.count + 1};
}

template <class T>
FERRULE_INLINE void add(T& total, T term) {
  total += term;
}

template <class T>
FERRULE_KERNEL void sums(In<T, "n"> x, Out<T, "5"> kept, Out<T, "1"> element, Out<T> scalar) {
  T plain = 0, referred = 0;
  auto deduced = x(0);
  Tally<T> tally = {0, 0};
  std::array<T, 3> bins = {};
  element(0) = scalar = 0;
  for (int i = 0; i < x.size(); ++i) {
    plain = -abs(plain) - x(i);
    add(referred, x(i));
    if (i > 0) deduced += x(i);
    tally = with(tally, x(i));
    bins[i > 5 ? x.size() % 3 : i % 3] += x(i);
    element(0) += x(i);
    scalar += x(i);
  }
  const auto copy = bins;
  kept(0) = -plain;
  kept(1) = referred;
  kept(2) = deduced;
  kept(3) = tally.total;
  kept(4) = copy[0] + copy[1] + copy[2];
}

/// Its gradient is `2 * sum(x)`.
template <class T>
FERRULE_KERNEL void square_of_sum(Team team, In<T, "n"> x, Out<T> y) {
  T local[2] = {};
  for (int i = 0; i < x.size(); ++i) local[i % 2] += x(i);
  const T total = team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] { y = total * (local[0] + local[1]) / 1024; });
}
