// The test marks each Sum whose name starts with `top` as one that keeps its largest term.

#include <ferrule/ferrule.h>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void scatter(In<int32_t> bin, In<T> bits, Sum<T, "n"> top, Sum<T> top_of_all,
                            Sum<int32_t, "n"> counts) {
  top(bin).raise(bits);
  top_of_all.raise(bits);
  counts(bin) += 1;
}

FERRULE_KERNEL void table(Index<"m"> i, In<uint32_t, "m,n"> a, Sum<uint32_t, "m"> top_of_row,
                          Sum<uint32_t, "n"> top_of_column, Sum<uint32_t, "m,n"> top_of_cell,
                          Sum<uint32_t, "m+1"> top_of_pair) {
  for (int64_t j = 0; j < a.shape(1); ++j) {
    if (j != 1) top_of_row(i).raise(a(i, j));
    top_of_column(j).raise(a(i, j));
    top_of_cell(i, j).raise(a(i, j));
  }
  top_of_pair(i).raise(a(i, 0));
  top_of_pair(i + 1).raise(a(i, 0));
}

FERRULE_KERNEL void rows(Team team, In<uint32_t, "n"> row, Sum<uint32_t, "n"> top_of_column,
                         Sum<uint32_t> top_of_all) {
  team.for_each(row.size(), [&](int64_t j) {
    top_of_column(j).raise(row(j));
    top_of_all.raise(row(j));
  });
}

FERRULE_KERNEL void beside(In<float> x, Out<float> y, Sum<uint32_t> top) {
  y = x * x;
  top.raise(__builtin_bit_cast(uint32_t, x));
}

FERRULE_FUNCTION void in_parts(Context& context, In<uint32_t, "n"> bits, Sum<uint32_t, "2"> top) {
  context.parallel_for(bits.size(), [&](int64_t i) { top(i % 2).raise(bits(i)); });
}
