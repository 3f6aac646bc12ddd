// The memory that a call's Sum parameters add into, on the CPU.

#pragma once

#include <cstdint>
#include <vector>

#include "runtime/call.h"
#include "runtime/memory.h"
#include "xla/dtypes.h"

namespace ferrule::runtime {

/// 16-bit floats are summed as `float`, and rounded once.
constexpr std::int64_t accumulator_bytes(const xla::Dtype& dtype) {
  const bool widens = dtype.code == XLA_FFI_DataType_F16 || dtype.code == XLA_FFI_DataType_BF16;
  return widens ? 4 : dtype.bytes;
}

// Threads never add into the same memory. Either they own different arrays, as mapped members do,
// or the invocations are cut into parts with a private copy each, which are added up in order. The
// cut follows from the shapes and the number of threads alone, so the bits of a Sum do too.
struct SumPlan {
  SumPlan(const Program& program, const Plan& plan, std::int64_t threads);

  std::vector<int> arrays;
  std::vector<bool> is_copied;  // For each array of the call: whether invocations may meet in it.
  std::int64_t owners = 1;      // Equal ranges of invocations that have no array in common.
  std::int64_t parts = 1;
  std::int64_t copy_bytes = 0;    // Of all those, for one part.
  std::int64_t shadow_bytes = 0;  // Of the 16-bit sums, for which the first part needs a copy too.
};

class Sums {
 public:
  Sums(const Call& call, const SumPlan& plan);

  /// Points the sums among `buffers` at the memory of a part.
  void select(std::int64_t part, void** buffers) const;

  /// Gives the selected memory of a part its starting value: of the sums that are `copied`, or of
  /// the others.
  void start(std::int64_t part, void* const* buffers, bool copied) const;

  /// Adds up the parts into the results: slice number `slice` of `slices`.
  void finish(std::int64_t slice, std::int64_t slices) const;

 private:
  std::byte* memory(std::int64_t part, int array) const;

  const Call& call_;
  const SumPlan& plan_;
  Memory memory_;
};

}  // namespace ferrule::runtime
