#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void scale(In<T, "n"> x, In<T, "n"> weight, Out<T, "n"> y, float shift = 0) {
  T total = 0;
  for (int64_t i = 0; i < x.size(); ++i) total += x(i);
  for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i) * weight(i) + total + shift;
}

template <class T>
FERRULE_KERNEL void index_add(In<T, "d"> row, In<int32_t> index, Sum<T, "n,d"> table) {
  for (int64_t j = 0; j < row.size(); ++j) table(index, j) += row(j);
}

template <class T>
FERRULE_KERNEL void step(InOut<T, "n"> state, In<T> rate, Sum<T> moved, Sum<int32_t> members) {
  require(rate != 0, "the rate must not be zero");
  for (int64_t i = 0; i < state.size(); ++i) {
    moved += state(i) * rate;
    state(i) += state(i) * rate;
  }
  members += 1;
}
