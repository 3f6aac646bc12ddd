// A Plan is what follows from the shapes of one call: checked once, and kept for the next call.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferrule/abi.h"
#include "runtime/program.h"
#include "xla/ffi/api/c_api.h"

namespace ferrule::runtime {

inline constexpr int kMaxBatchRank = 32;

/// The attributes of a call, other than the op.
struct Attributes {
  std::vector<FerruleStatic> statics;
  int64_t statics_bytes = 0;
  std::vector<int64_t> sizes;  // For each dim name its value, or -1 if a buffer gives it.
  std::string starts;          // For each Sum, '1' if an operand holds its starting value.

  /// Throws `std::invalid_argument` if they do not fit the op.
  Attributes(const Layout& layout, const XLA_FFI_Attrs& attrs);
};

struct ArrayPlan {
  int operand = -1;  // Its place among the call's operands, or -1.
  int result = -1;
  int64_t member_size = 1;  // The number of elements of one batch member.
  int64_t size = 0;         // Of the whole buffer; for a Scratch, of one member.
  int64_t bytes = 0;        // Likewise.
};

// Every buffer has the same number of batch axes ahead of its dims. Where an `In` has length 1 the
// members share it, and where a `Sum` has length 1 they add into one array. A `Sum` may leave out
// its last batch axes, which then count as 1.
class Plan {
 public:
  /// Throws `std::invalid_argument` if the buffers do not fit the op.
  Plan(const Layout& layout, const Attributes& attributes, const XLA_FFI_CallFrame& frame);

  /// Whether `frame` has the same types and shapes as the one that this was made from.
  bool fits(const XLA_FFI_CallFrame& frame) const;

  int batch_rank() const { return static_cast<int>(batch.size()); }
  int64_t stride(std::size_t array, int axis) const { return strides[array * batch.size() + axis]; }

  int workspace = -1;  // Its place among the call's results, or -1.
  std::vector<ArrayPlan> arrays;
  std::vector<int64_t> extents;
  std::vector<int64_t> batch;    // At least one axis. Axes that act as one are merged.
  std::vector<int64_t> strides;  // As in `FerruleCall`.
  int64_t points = 1;            // Of the Index.
  int64_t invocations = 0;

 private:
  std::vector<int64_t> fingerprint_;
};

}  // namespace ferrule::runtime
