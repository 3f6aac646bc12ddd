#include "runtime/plan.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

#include "xla/frame.h"

namespace ferrule::runtime {
namespace {

using std::to_string;

[[noreturn]] void refuse(const Layout& layout, const std::string& cause) {
  throw std::invalid_argument(layout.name + ": " + cause);
}

int64_t times(const Layout& layout, int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) refuse(layout, "a size overflows a 64-bit integer");
  return product;
}

std::string describe(const XLA_FFI_Buffer& buffer) {
  const xla::Dtype* dtype = xla::find_dtype(buffer.dtype);
  std::string text = std::string(dtype ? dtype->name : "unknown") + "[";
  for (int64_t axis = 0; axis < buffer.rank; ++axis) {
    text.append(axis ? "," : "").append(to_string(buffer.dims[axis]));
  }
  return text + "]";
}

/// The places of the buffers that hold data. Tokens only order effects.
std::vector<int> without_tokens(std::span<XLA_FFI_Buffer* const> buffers) {
  std::vector<int> places;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i]->dtype != XLA_FFI_DataType_TOKEN) places.push_back(i);
  }
  return places;
}

/// Operands are the arguments and then the starting values of sums, each in declared order.
std::vector<ArrayPlan> place_arrays(const Layout& layout, const Attributes& attributes,
                                    const XLA_FFI_CallFrame& frame, int& workspace) {
  std::vector<ArrayPlan> arrays(layout.arrays.size());
  std::vector<int*> operands, starts, results;
  for (std::size_t i = 0, sum = 0; i < arrays.size(); ++i) {
    const Role role = layout.arrays[i].role;
    if (role == Role::in || role == Role::inout) operands.push_back(&arrays[i].operand);
    if (role == Role::sum && attributes.starts[sum++] == '1') starts.push_back(&arrays[i].operand);
    if (role != Role::in && role != Role::scratch) results.push_back(&arrays[i].result);
  }
  operands.insert(operands.end(), starts.begin(), starts.end());
  const auto assign = [&](const std::vector<int*>& to, const std::vector<int>& from,
                          const char* what) {
    if (to.size() != from.size()) {
      refuse(layout, "expected " + to_string(to.size()) + what + to_string(from.size()));
    }
    for (std::size_t i = 0; i < to.size(); ++i) *to[i] = from[i];
  };
  assign(operands, without_tokens(xla::operands(frame)), " operands, got ");
  const std::vector<int> places = without_tokens(xla::results(frame));
  if (layout.native_cuda && places.size() == results.size() + 1 &&
      xla::results(frame)[places.back()]->dtype == XLA_FFI_DataType_U8) {
    results.push_back(&workspace);
  }
  assign(results, places, " results, got ");
  return arrays;
}

/// Each array's buffer, with its type and rank checked; null for a Scratch.
std::vector<const XLA_FFI_Buffer*> typed_buffers(const Layout& layout,
                                                 const std::vector<ArrayPlan>& arrays,
                                                 const XLA_FFI_CallFrame& frame) {
  std::vector<const XLA_FFI_Buffer*> buffers;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const ArraySpec& spec = layout.arrays[i];
    const auto* operand = arrays[i].operand < 0 ? nullptr : xla::operands(frame)[arrays[i].operand];
    const auto* buffer = arrays[i].result < 0 ? operand : xla::results(frame)[arrays[i].result];
    buffers.push_back(buffer);
    if (!buffer) continue;
    if (buffer->dtype != spec.dtype->code || buffer->rank < std::ssize(spec.extents)) {
      refuse(layout, spec.name + " must be " + std::string(spec.dtype->name) + " with at least " +
                         to_string(spec.extents.size()) + " axes, got " + describe(*buffer));
    }
    if (operand && (operand->dtype != buffer->dtype ||
                    !std::ranges::equal(xla::shape(*operand), xla::shape(*buffer)))) {
      refuse(layout, spec.name + " comes in as " + describe(*operand) + ", but goes out as " +
                         describe(*buffer));
    }
  }
  return buffers;
}

int64_t apply(const Layout& layout, const ExtentSpec& node, int64_t a, int64_t b) {
  int64_t value = 0;
  bool overflow = false;
  if (node.operation == '+') {
    overflow = __builtin_add_overflow(a, b, &value);
  } else if (node.operation == '-') {
    overflow = __builtin_sub_overflow(a, b, &value);
  } else if (node.operation == '*') {
    overflow = __builtin_mul_overflow(a, b, &value);
  } else if (node.operation == '<' || node.operation == '>') {
    value = node.operation == '<' ? std::min(a, b) : std::max(a, b);
  } else if (b == 0) {
    refuse(layout, node.text + " divides by zero");
  } else {
    const int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
    value = node.operation == '/' ? quotient : a - quotient * b;
  }
  if (overflow || value == INT64_MIN) refuse(layout, node.text + " overflows a 64-bit integer");
  return value;
}

std::vector<int64_t> evaluate_extents(const Layout& layout, const Attributes& attributes,
                                      const std::vector<const XLA_FFI_Buffer*>& buffers) {
  std::vector<int64_t> extents = attributes.sizes;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i]) continue;
    const std::vector<int>& slots = layout.arrays[i].extents;
    const auto dims = xla::shape(*buffers[i]).last(slots.size());
    for (std::size_t axis = 0; axis < slots.size(); ++axis) {
      const int slot = slots[axis];
      if (slot < std::ssize(extents) && extents[slot] < 0) extents[slot] = dims[axis];
    }
  }
  extents.resize(layout.extents.size());
  for (std::size_t slot = 0; slot < extents.size(); ++slot) {
    const ExtentSpec& node = layout.extents[slot];
    if (node.operation == 'c') {
      extents[slot] = node.left;
    } else if (node.operation != 'n') {
      extents[slot] = apply(layout, node, extents[node.left], extents[node.right]);
    } else if (extents[slot] < 0) {
      refuse(layout, "nothing in the call gives " + node.text);
    } else if (node.left >= 0 && node.left != extents[slot]) {
      refuse(layout, "this build is for " + node.text + "=" + to_string(node.left) + ", got " +
                         to_string(extents[slot]));
    }
  }
  return extents;
}

int64_t volume(const Layout& layout, const std::vector<int>& slots,
               const std::vector<int64_t>& extents) {
  int64_t size = 1;
  for (const int slot : slots) {
    if (extents[slot] < 0) refuse(layout, layout.extents[slot].text + " is negative");
    size = times(layout, size, extents[slot]);
  }
  return size;
}

/// The length of a buffer along a batch axis: 1 if it has no such axis, or is a Scratch's.
int64_t batch_length(const ArraySpec& spec, const XLA_FFI_Buffer* buffer, int64_t axis) {
  return buffer && axis < buffer->rank - std::ssize(spec.extents) ? buffer->dims[axis] : 1;
}

/// The batch shape that all buffers broadcast to, with their dims checked on the way.
std::vector<int64_t> broadcast(const Layout& layout, const std::vector<int64_t>& extents,
                               const std::vector<const XLA_FFI_Buffer*>& buffers) {
  std::vector<int64_t> batch;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i]) continue;
    const std::size_t rank = buffers[i]->rank - layout.arrays[i].extents.size();
    if (rank > batch.size()) batch.resize(rank, 1);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (batch[axis] == 1) batch[axis] = buffers[i]->dims[axis];
    }
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i]) continue;
    const ArraySpec& spec = layout.arrays[i];
    const auto shape = xla::shape(*buffers[i]);
    const std::size_t rank = shape.size() - spec.extents.size();
    const bool can_share = spec.role == Role::in || spec.role == Role::sum;
    bool fits = rank == batch.size() || spec.role == Role::sum;
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
      fits = axis < rank ? shape[axis] == batch[axis] || (can_share && shape[axis] == 1)
                         : shape[axis] == extents[spec.extents[axis - rank]];
    }
    if (!fits) {
      refuse(layout, spec.name + " is " + describe(*buffers[i]) +
                         ", which does not fit its dims or the other buffers");
    }
  }
  return batch;
}

struct Axis {
  int64_t length;
  std::vector<int64_t> strides;  // For each array.
};

/// The batch axes, less those of length 1, and merged where every array allows.
std::vector<Axis> merged_axes(const Layout& layout, const std::vector<int64_t>& batch,
                              const std::vector<const XLA_FFI_Buffer*>& buffers,
                              std::vector<ArrayPlan>& arrays) {
  std::vector<Axis> axes;
  for (auto index = std::ssize(batch) - 1; index >= 0; --index) {
    if (batch[index] == 1) continue;
    Axis axis{batch[index], std::vector<int64_t>(arrays.size())};
    bool continues = !axes.empty();
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (batch_length(layout.arrays[i], buffers[i], index) != 1) {
        axis.strides[i] = arrays[i].size;
        arrays[i].size *= batch[index];
      }
      continues = continues && axis.strides[i] == axes.back().strides[i] * axes.back().length;
    }
    if (continues) {
      axes.back().length = times(layout, axes.back().length, axis.length);
    } else {
      axes.push_back(std::move(axis));
    }
  }
  if (axes.empty()) axes.push_back({1, std::vector<int64_t>(arrays.size())});
  if (axes.size() > kMaxBatchRank) refuse(layout, "the batch has too many axes");
  std::ranges::reverse(axes);
  return axes;
}

/// Calls `visit` with each number that describes the buffers, until it returns false.
template <class Visit>
bool visit_fingerprint(const XLA_FFI_CallFrame& frame, Visit visit) {
  for (const auto buffers : {xla::operands(frame), xla::results(frame)}) {
    if (!visit(std::ssize(buffers))) return false;
    for (const XLA_FFI_Buffer* buffer : buffers) {
      if (!visit(buffer->rank << 16 | buffer->dtype)) return false;
      for (const int64_t length : xla::shape(*buffer)) {
        if (!visit(length)) return false;
      }
    }
  }
  return true;
}

template <class T>
std::vector<T> unpack(std::string_view bytes) {
  std::vector<T> values((bytes.size() + sizeof(T) - 1) / sizeof(T));
  if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace

Attributes::Attributes(const Layout& layout, const XLA_FFI_Attrs& attrs)
    : sizes(unpack<int64_t>(xla::string_attribute(attrs, "sizes"))),
      starts(xla::string_attribute(attrs, "starts")) {
  const std::string_view bytes = xla::string_attribute(attrs, "statics");
  statics = unpack<FerruleStatic>(bytes);
  statics_bytes = std::ssize(bytes);
  bool fit = statics.size() >= layout.static_is_text.size() &&
             std::ssize(sizes) == std::ranges::count(layout.extents, 'n', &ExtentSpec::operation) &&
             std::ssize(starts) == std::ranges::count(layout.arrays, Role::sum, &ArraySpec::role);
  for (std::size_t i = 0; fit && i < layout.static_is_text.size(); ++i) {
    const FerruleText text = statics[i].text;
    fit = !layout.static_is_text[i] || int64_t{text.offset} + text.size <= statics_bytes;
  }
  if (!fit) refuse(layout, "the attributes of the call do not fit the op");
}

Plan::Plan(const Layout& layout, const Attributes& attributes, const XLA_FFI_CallFrame& frame)
    : arrays(place_arrays(layout, attributes, frame, workspace)) {
  const auto buffers = typed_buffers(layout, arrays, frame);
  extents = evaluate_extents(layout, attributes, buffers);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i].size = arrays[i].member_size = volume(layout, layout.arrays[i].extents, extents);
    times(layout, arrays[i].size, layout.arrays[i].dtype->bytes);
  }
  const auto axes = merged_axes(layout, broadcast(layout, extents, buffers), buffers, arrays);
  invocations = points = volume(layout, layout.grid, extents);
  for (const Axis& axis : axes) {
    batch.push_back(axis.length);
    invocations = times(layout, invocations, axis.length);
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i].bytes = arrays[i].size * layout.arrays[i].dtype->bytes;
    for (const Axis& axis : axes) strides.push_back(axis.strides[i]);
  }
  visit_fingerprint(frame, [&](int64_t number) {
    fingerprint_.push_back(number);
    return true;
  });
}

bool Plan::fits(const XLA_FFI_CallFrame& frame) const {
  // Counts and ranks precede what they count, so a mismatch comes before the end is passed.
  const int64_t* next = fingerprint_.data();
  return visit_fingerprint(frame, [&](int64_t number) { return *next++ == number; });
}

}  // namespace ferrule::runtime
