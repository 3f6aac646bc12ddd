// Checks the indices of views, in code that the host's compiler or nvcc builds as it is written.

#pragma once

#include <cstdint>

#include "ferrule/config.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/point.h"

#if defined(__CUDACC__)
#include "ferrule/cuda/failure.h"
#endif

namespace ferrule::detail {

namespace cpu {

/// No `catch` in the op's code can make a result of such a failure.
template <int Rank>
[[noreturn]] void fail_with_shape(Failure& failure, const Point<Rank>& shape, SourceLine at,
                                  const char* advice = "") {
  for (int axis = 0; axis < Rank; ++axis) {
    failure.add(axis == 0 ? " (shape (%lld" : ", %lld", static_cast<long long>(shape[axis]));
  }
  failure.add(Rank == 1 ? ",), " : "), ").add_line(at.file, at.line).add(")%s", advice);
  record(failure.text);
  fail(failure);
}

template <int Rank>
[[noreturn, gnu::cold, gnu::noinline]] void fail_index(const char* name, int axis,
                                                       std::int64_t index, Point<Rank> shape,
                                                       SourceLine at) {
  Failure failure;
  failure.add("index %lld is out of range for axis %d of %s, which has length %lld",
              static_cast<long long>(index), axis, name, static_cast<long long>(shape[axis]));
  fail_with_shape(failure, shape, at,
                  index == shape[axis] ? "; for an address alone, add to data()" : "");
}

template <int Rank>
[[noreturn, gnu::cold, gnu::noinline]] void fail_axis(const char* name, int axis, Point<Rank> shape,
                                                      SourceLine at) {
  fail_with_shape(Failure().add("axis %d is out of range for %s", axis, name), shape, at);
}

}  // namespace cpu

#if defined(__CUDACC__)
namespace cuda {

/// The shape travels by value, so that the code that checks an index keeps none in memory.
template <int Rank>
__device__ __noinline__ void report_index(const char* name, int axis, std::int64_t index,
                                          Point<Rank> shape, SourceLine at) {
  Report report;
  report.add("index %lld is out of range for axis %d of %s", index, axis, name);
  report.add(", which has length %lld (shape (%lld", shape[axis], shape[0]);
  for (int i = 1; i < Rank; ++i) report.add(", %lld", shape[i]);
  report.add(Rank == 1 ? ",), at %s:%d)" : "), at %s:%d)", at.file, at.line).send();
}

}  // namespace cuda
#endif

template <int Axis = 0, int Rank>
FERRULE_FORCE_INLINE void check_index(const char* name, const Point<Rank>& point,
                                      const Point<Rank>& extents, SourceLine at) {
  const std::int64_t index = point.template get<Axis>(), extent = extents.template get<Axis>();
  // Two signed comparisons, not one unsigned: the compiler drops them inside a loop over the same
  // dim, which then vectorises.
  const auto refuse = [&]() __attribute__((always_inline)) {
    FERRULE_ON_DEVICE_ELSE(
        (cuda::report_index(name, Axis, index, extents, at), cuda::exit_thread()),
        cpu::fail_index(name, Axis, index, extents, at));
  };
  if (index < 0) refuse();
  if (index >= extent) refuse();
  if constexpr (Axis + 1 < Rank) check_index<Axis + 1>(name, point, extents, at);
}

template <int Rank>
FERRULE_FORCE_INLINE decltype(auto) in_range(const char* name, const Point<Rank>& point,
                                             const Point<Rank>& extents, SourceLine at) {
#if defined(_OPENMP) && !defined(__CUDACC__)
  // No thread can leave a parallel region. It fails the call and goes on, with the first element.
  try {
    check_index(name, point, extents, at);
    return Point<Rank>(point);
  } catch (const cpu::Failure&) {
    if (!cpu::is_in_openmp_region()) throw;
    check_index(name, Point<Rank>{}, extents, at);
    return Point<Rank>{};
  }
#else
  check_index(name, point, extents, at);
  return point;
#endif
}

template <int Rank>
FERRULE_FORCE_INLINE void check_axis(const char* name, int axis, const Point<Rank>& extents,
                                     SourceLine at) {
  if (axis >= -Rank && axis < Rank) return;
  FERRULE_ON_DEVICE_ELSE(
      cuda::fail("axis %d is out of range for %s (at %s:%d)", axis, name, at.file, at.line),
      cpu::fail_axis(name, axis, extents, at));
}

}  // namespace ferrule::detail
