// A Plan is what follows from the shapes of one call: checked once, and kept for the next call.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "ferrule/abi.h"
#include "runtime/program.h"
#include "xla/frame.h"

namespace ferrule::runtime {

inline constexpr int kMaxBatchRank = 32;

/// The attributes of a call, other than the op.
struct Attributes {
  std::vector<FerruleStatic> statics;
  int64_t statics_bytes = 0;
  std::vector<int64_t> sizes;  // For each dim name its value, or -1 if a buffer gives it.
  std::string starts;          // For each Sum, '1' if an operand holds its starting value.

  /// Throws `std::invalid_argument` if they do not fit the op.
  Attributes(const Layout& layout, const XLA_FFI_Attrs& attrs)
      : sizes(unpack<int64_t>(xla::string_attribute(attrs, "sizes"))),
        starts(xla::string_attribute(attrs, "starts")) {
    const std::string_view bytes = xla::string_attribute(attrs, "statics");
    statics = unpack<FerruleStatic>(bytes);
    statics_bytes = std::ssize(bytes);
    bool fit =
        statics.size() >= layout.static_is_text.size() &&
        std::ssize(sizes) == std::ranges::count(layout.extents, 'n', &ExtentSpec::operation) &&
        std::ssize(starts) == std::ranges::count(layout.arrays, Role::sum, &ArraySpec::role);
    for (std::size_t i = 0; fit && i < layout.static_is_text.size(); ++i) {
      const FerruleText text = statics[i].text;
      fit = !layout.static_is_text[i] || int64_t{text.offset} + text.size <= statics_bytes;
    }
    if (!fit) layout.refuse("the attributes of the call do not fit the op");
  }

 private:
  template <class T>
  static std::vector<T> unpack(std::string_view bytes) {
    std::vector<T> values((bytes.size() + sizeof(T) - 1) / sizeof(T));
    if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
};

struct ArrayPlan {
  int operand = -1;  // Its place among the call's operands, or -1.
  int result = -1;
  int64_t member_size = 1;  // The number of elements of one batch member.
  int64_t size = 0;         // Of the whole buffer; for a Scratch, of one member.
  int64_t bytes = 0;        // Likewise.
  int64_t width = 0;  // Of an element as the CPU's code has it: it sums 16-bit floats as `float`.
};

// Every buffer has the same number of batch axes ahead of its dims. Where an `In` has length 1 the
// members share it, and where a `Sum` has length 1 they add into one array. A `Sum` may leave out
// its last batch axes, which then count as 1.
class Plan {
 public:
  /// Throws `std::invalid_argument` if the buffers do not fit the op.
  Plan(const Layout& layout, const Attributes& attributes, const XLA_FFI_CallFrame& frame)
      : arrays(layout.arrays.size()), extents(attributes.sizes), layout_(layout) {
    place_arrays(attributes, frame);
    const auto buffers = typed_buffers(frame);
    evaluate_extents(buffers);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const ArraySpec& spec = layout.arrays[i];
      arrays[i].size = arrays[i].member_size = volume(spec.extents);
      times(arrays[i].size, spec.dtype->bytes);
      const bool widens = spec.role == Role::sum && spec.dtype->name.ends_with("float16");
      arrays[i].width = widens ? 4 : spec.dtype->bytes;
    }
    const auto axes = merged_axes(broadcast(buffers), buffers);
    invocations = points = volume(layout.grid);
    for (const Axis& axis : axes) {
      batch.push_back(axis.length);
      invocations = times(invocations, axis.length);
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

  /// Whether `frame` has the same types and shapes as the one that this was made from.
  bool fits(const XLA_FFI_CallFrame& frame) const {
    // Counts and ranks precede what they count, so a mismatch comes before the end is passed.
    const int64_t* next = fingerprint_.data();
    return visit_fingerprint(frame, [&](int64_t number) { return *next++ == number; });
  }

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
  using Buffers = std::vector<const XLA_FFI_Buffer*>;

  int64_t times(int64_t a, int64_t b) const {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) layout_.refuse("a size overflows a 64-bit integer");
    return product;
  }

  static std::string describe(const XLA_FFI_Buffer& buffer) {
    const xla::Dtype* dtype = xla::find_dtype(buffer.dtype);
    std::string text = std::string(dtype ? dtype->name : "unknown") + "[";
    for (int64_t axis = 0; axis < buffer.rank; ++axis) {
      text.append(axis ? "," : "").append(std::to_string(buffer.dims[axis]));
    }
    return text + "]";
  }

  /// The places of the buffers that hold data. Tokens only order effects.
  static std::vector<int> without_tokens(std::span<XLA_FFI_Buffer* const> buffers) {
    std::vector<int> places;
    for (int i = 0; i < std::ssize(buffers); ++i) {
      if (buffers[i]->dtype != XLA_FFI_DataType_TOKEN) places.push_back(i);
    }
    return places;
  }

  /// Operands are the arguments and then the starting values of sums, each in declared order.
  void place_arrays(const Attributes& attributes, const XLA_FFI_CallFrame& frame) {
    std::vector<int*> operands, starts, results;
    for (std::size_t i = 0, sum = 0; i < arrays.size(); ++i) {
      const Role role = layout_.arrays[i].role;
      if (role == Role::in || role == Role::inout) operands.push_back(&arrays[i].operand);
      if (role == Role::sum && attributes.starts[sum++] == '1')
        starts.push_back(&arrays[i].operand);
      if (role != Role::in && role != Role::scratch) results.push_back(&arrays[i].result);
    }
    operands.insert(operands.end(), starts.begin(), starts.end());
    const auto assign = [&](const std::vector<int*>& to, const std::vector<int>& from,
                            const char* what) {
      if (to.size() != from.size()) {
        layout_.refuse("expected " + std::to_string(to.size()) + what +
                       std::to_string(from.size()));
      }
      for (std::size_t i = 0; i < to.size(); ++i) *to[i] = from[i];
    };
    assign(operands, without_tokens(xla::operands(frame)), " operands, got ");
    const std::vector<int> places = without_tokens(xla::results(frame));
    if (layout_.native_cuda && places.size() == results.size() + 1 &&
        xla::results(frame)[places.back()]->dtype == XLA_FFI_DataType_U8) {
      results.push_back(&workspace);
    }
    assign(results, places, " results, got ");
  }

  /// Each array's buffer, with its type and rank checked; null for a Scratch.
  Buffers typed_buffers(const XLA_FFI_CallFrame& frame) const {
    Buffers buffers;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const ArraySpec& spec = layout_.arrays[i];
      const auto* operand =
          arrays[i].operand < 0 ? nullptr : xla::operands(frame)[arrays[i].operand];
      const auto* buffer = arrays[i].result < 0 ? operand : xla::results(frame)[arrays[i].result];
      buffers.push_back(buffer);
      if (!buffer) continue;
      if (buffer->dtype != spec.dtype->code || buffer->rank < std::ssize(spec.extents)) {
        layout_.refuse(spec.name + " must be " + std::string(spec.dtype->name) + " with at least " +
                       std::to_string(spec.extents.size()) + " axes, got " + describe(*buffer));
      }
      if (operand && (operand->dtype != buffer->dtype ||
                      !std::ranges::equal(xla::shape(*operand), xla::shape(*buffer)))) {
        layout_.refuse(spec.name + " comes in as " + describe(*operand) + ", but goes out as " +
                       describe(*buffer));
      }
    }
    return buffers;
  }

  int64_t apply(const ExtentSpec& node, __int128 a, __int128 b) const {
    const char op = node.operation;
    __int128 value = op == '+' ? a + b : op == '-' ? a - b : a * b;
    if (op == '<' || op == '>') value = op == '<' ? std::min(a, b) : std::max(a, b);
    if (op == '/' || op == '%') {
      if (b == 0) layout_.refuse(node.text + " divides by zero");
      const __int128 quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
      value = op == '/' ? quotient : a - quotient * b;
    }
    if (value <= INT64_MIN || value > INT64_MAX)
      layout_.refuse(node.text + " overflows a 64-bit integer");
    return static_cast<int64_t>(value);
  }

  void evaluate_extents(const Buffers& buffers) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (!buffers[i]) continue;
      const std::vector<int>& slots = layout_.arrays[i].extents;
      const auto dims = xla::shape(*buffers[i]).last(slots.size());
      for (std::size_t axis = 0; axis < slots.size(); ++axis) {
        const int slot = slots[axis];
        if (slot < std::ssize(extents) && extents[slot] < 0) extents[slot] = dims[axis];
      }
    }
    extents.resize(layout_.extents.size());
    for (std::size_t slot = 0; slot < extents.size(); ++slot) {
      const ExtentSpec& node = layout_.extents[slot];
      if (node.operation == 'c') {
        extents[slot] = node.left;
      } else if (node.operation != 'n') {
        extents[slot] = apply(node, extents[node.left], extents[node.right]);
      } else if (extents[slot] < 0) {
        layout_.refuse("nothing in the call gives " + node.text);
      } else if (node.left >= 0 && node.left != extents[slot]) {
        layout_.refuse("this build is for " + node.text + "=" + std::to_string(node.left) +
                       ", got " + std::to_string(extents[slot]));
      }
    }
  }

  int64_t volume(const std::vector<int>& slots) const {
    int64_t size = 1;
    for (const int slot : slots) {
      if (extents[slot] < 0) layout_.refuse(layout_.extents[slot].text + " is negative");
      size = times(size, extents[slot]);
    }
    return size;
  }

  /// The batch shape that all buffers broadcast to, with their dims checked on the way.
  std::vector<int64_t> broadcast(const Buffers& buffers) const {
    std::vector<int64_t> lengths;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (!buffers[i]) continue;
      const std::size_t rank = buffers[i]->rank - layout_.arrays[i].extents.size();
      if (rank > lengths.size()) lengths.resize(rank, 1);
      for (std::size_t axis = 0; axis < rank; ++axis) {
        if (lengths[axis] == 1) lengths[axis] = buffers[i]->dims[axis];
      }
    }
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (!buffers[i]) continue;
      const ArraySpec& spec = layout_.arrays[i];
      const auto shape = xla::shape(*buffers[i]);
      const std::size_t rank = shape.size() - spec.extents.size();
      const bool can_share = spec.role == Role::in || spec.role == Role::sum;
      bool fits = rank == lengths.size() || spec.role == Role::sum;
      for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
        fits = axis < rank ? shape[axis] == lengths[axis] || (can_share && shape[axis] == 1)
                           : shape[axis] == extents[spec.extents[axis - rank]];
      }
      if (!fits) {
        layout_.refuse(spec.name + " is " + describe(*buffers[i]) +
                       ", which does not fit its dims or the other buffers");
      }
    }
    return lengths;
  }

  struct Axis {
    int64_t length;
    std::vector<int64_t> strides;  // For each array.
  };

  /// The batch axes, less those of length 1, and merged where every array allows.
  std::vector<Axis> merged_axes(const std::vector<int64_t>& lengths, const Buffers& buffers) {
    std::vector<Axis> axes;
    for (auto index = std::ssize(lengths) - 1; index >= 0; --index) {
      if (lengths[index] == 1) continue;
      Axis axis{lengths[index], std::vector<int64_t>(arrays.size())};
      bool continues = !axes.empty();
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        const int64_t dims = std::ssize(layout_.arrays[i].extents);
        if (buffers[i] && index < buffers[i]->rank - dims && buffers[i]->dims[index] != 1) {
          axis.strides[i] = arrays[i].size;
          arrays[i].size *= lengths[index];
        }
        continues = continues && axis.strides[i] == axes.back().strides[i] * axes.back().length;
      }
      if (continues) {
        axes.back().length = times(axes.back().length, axis.length);
      } else {
        axes.push_back(std::move(axis));
      }
    }
    if (axes.empty()) axes.push_back({1, std::vector<int64_t>(arrays.size())});
    if (axes.size() > kMaxBatchRank) layout_.refuse("the batch has too many axes");
    std::ranges::reverse(axes);
    return axes;
  }

  /// Calls `visit` with each number that describes the buffers, until it returns false.
  static bool visit_fingerprint(const XLA_FFI_CallFrame& frame, auto visit) {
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

  const Layout& layout_;
  std::vector<int64_t> fingerprint_;
};

}  // namespace ferrule::runtime
