// Checks each index of a view, where FERRULE_CHECKED is defined.

#ifndef FERRULE_CHECKED_BOUNDS_H_
#define FERRULE_CHECKED_BOUNDS_H_

#include <cstdint>

#include "ferrule/checked/text.h"
#include "ferrule/config.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/point.h"

#if defined(__CUDACC__)
#include "ferrule/cuda/failure.h"
#endif

namespace ferrule::detail::checked {

[[noreturn]] inline void fail_on_host(const Text& text) {
  cpu::Failure failure;
  __builtin_snprintf(failure.text, sizeof failure.text, "%s", text.c_str());
  cpu::fail(failure);
}

[[noreturn]] FERRULE_HOST_DEVICE inline void fail(const Text& text) {
  FERRULE_ON_DEVICE_ELSE(cuda::fail(text.c_str()), fail_on_host(text));
}

template <int Rank>
[[noreturn]] FERRULE_HOST_DEVICE __attribute__((noinline)) void fail_index(const char* name,
                                                                           Point<Rank> at,
                                                                           Point<Rank> extents) {
  int axis = 0;
  while (axis + 1 < Rank && at[axis] >= 0 && at[axis] < extents[axis]) ++axis;
  Text text;
  (text << "index ").index(Tuple{at.coordinates, Rank});
  fail(text << " is out of range for axis " << axis << " of " << name << ", which has shape "
            << Tuple{extents.coordinates, Rank});
}

template <int Rank, int Axis = 0>
FERRULE_FORCE_INLINE void check_index(const char* name, const Point<Rank>& at,
                                      const Point<Rank>& extents) {
  if (at[Axis] < 0 || at[Axis] >= extents[Axis]) fail_index(name, at, extents);
  if constexpr (Axis + 1 < Rank) check_index<Rank, Axis + 1>(name, at, extents);
}

template <int Rank>
[[noreturn]] FERRULE_HOST_DEVICE __attribute__((noinline)) void fail_axis(const char* name,
                                                                          int axis,
                                                                          Point<Rank> extents) {
  Text text;
  fail(text << "shape(" << axis << ") asks for an axis that is out of range for " << name
            << ", which has shape " << Tuple{extents.coordinates, Rank});
}

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_BOUNDS_H_
