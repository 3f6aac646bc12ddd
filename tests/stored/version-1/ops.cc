// The programs beside this file name it by its digest, so it never changes.
#include <ferrule/ferrule.h>

#include <string_view>
using namespace ferrule;

template <class T, int Power = 1>
FERRULE_KERNEL void deposit(In<T, "d"> row, In<int32_t> index, Sum<T, "n,d"> table, float gain) {
  for (int64_t j = 0; j < row.size(); ++j) {
    T term = gain;
    for (int k = 0; k < Power; ++k) term *= row(j);
    table(index, j) += term;
  }
}

FERRULE_EFFECT void measure(InOut<int32_t> count, std::string_view text, int times) {
  count += times * static_cast<int32_t>(text.size());
}
