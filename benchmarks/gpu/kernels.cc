// The examples' kernels, and those that only the GPU benchmark has.

#include "../kernels.cc"          // NOLINT(bugprone-suspicious-include)
#include "../../examples/ops.cc"  // NOLINT(bugprone-suspicious-include)

template <class T>
FERRULE_KERNEL void dot(In<T> a, In<T> b, Sum<T> total) {
  total += a * b;
}

/// `index_add` with an invocation for each element, so that a warp's accesses are neighbours.
template <class T>
FERRULE_KERNEL void index_add_by_element(Index<"d"> j, In<T, "d"> row, In<int32_t> index,
                                         Sum<T, "n,d"> table) {
  table(index, j) += row(j);
}
