// Names and bindings that the hand-written handlers share.

#ifndef FERRULE_BENCHMARKS_HANDLERS_COMMON_H_
#define FERRULE_BENCHMARKS_HANDLERS_COMMON_H_

#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using FloatsOut = ffi::Result<Floats>;
using IntsOut = ffi::Result<Ints>;

inline constexpr float kRadians = 0.017453292519943295f;
inline constexpr float kSoftness = 0.03f;
inline constexpr int kEscapeSteps = 256;

template <class Buffer>
int64_t size(const Buffer& buffer) {
  return static_cast<int64_t>(buffer.element_count());
}

#endif  // FERRULE_BENCHMARKS_HANDLERS_COMMON_H_
