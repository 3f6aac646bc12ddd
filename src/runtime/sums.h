// The memory that a call's Sum parameters add into, on the CPU.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "ferrule/scalar.h"
#include "runtime/call.h"
#include "runtime/memory.h"
#include "xla/dtypes.h"

namespace ferrule::runtime {

inline constexpr int64_t kMaxCopiesBytes = int64_t{64} << 20;
// Copies this small cost less than waking a thread, so they are made whatever the work.
inline constexpr int64_t kSmallCopyBytes = 32 << 10;

// Of a copy, which is cleared, then added to, and then added up.
inline constexpr double kBytesInACycle = 2;

/// Whether each element of a Sum has one invocation.
inline bool is_exclusive(const Program& program, const Plan& plan, int array) {
  for (int axis = 0; axis < plan.batch_rank(); ++axis) {
    if (plan.batch[axis] > 1 && plan.stride(array, axis) == 0) return false;
  }
  return plan.points == 1 || is_marked(program.code.entry.exclusive, array);
}

/// Roughly the bytes that the invocations add, taking each to visit its smallest array.
inline double estimate_traffic(const Layout& layout, const Plan& plan) {
  int64_t elements = 1;
  for (std::size_t i = 0; i < plan.arrays.size(); ++i) {
    if (layout.arrays[i].role == Role::sum) continue;
    elements = std::max(elements, plan.arrays[i].member_size / std::max<int64_t>(plan.points, 1));
  }
  return 4.0 * static_cast<double>(elements) * static_cast<double>(plan.invocations);
}

template <class T, bool Raises = false>
void add(std::byte* to, const std::byte* from, int64_t bytes) {
  T* __restrict sum = reinterpret_cast<T*>(to);
  const T* __restrict term = reinterpret_cast<const T*>(from);
  for (int64_t i = 0; i < bytes / int64_t{sizeof(T)}; ++i)
    sum[i] = Raises ? std::max(sum[i], term[i]) : sum[i] + term[i];
}

/// Complex numbers add as pairs of reals, and signed integers as unsigned ones, which wrap.
inline auto adder(const xla::Dtype& dtype, bool raises) {
  if (raises) return dtype.bytes == 4 ? add<std::uint32_t, true> : add<std::uint64_t, true>;
  if (dtype.name == "float64" || dtype.name == "complex128") return add<double>;
  if (dtype.name.find("int") == std::string_view::npos) return add<float>;
  return dtype.bytes == 1   ? add<std::uint8_t>
         : dtype.bytes == 2 ? add<std::uint16_t>
         : dtype.bytes == 4 ? add<std::uint32_t>
                            : add<std::uint64_t>;
}

template <class To, class From>
void convert(void* to, const void* from, int64_t begin, int64_t end) {
  std::copy_n(static_cast<const From*>(from) + begin, end - begin, static_cast<To*>(to) + begin);
}

/// Where a Sum lies in the memory of a part.
struct SumPlace {
  int array;
  int64_t copy = -1;    // Its offset among a later part's copies, if invocations may meet in it.
  int64_t shadow = -1;  // Among the first part's, if it is of 16-bit floats: they round once.
};

// Threads never add into the same memory. Either they own different arrays, as mapped members do,
// or the invocations are cut into parts with a private copy each, which are added up in order. The
// cut follows from the shapes and the number of threads alone, so the bits of a Sum do too.
struct SumPlan {
  SumPlan(const Program& program, const Plan& plan, int64_t threads)
      : is_cleared(plan.arrays.size()) {
    const Layout& layout = program.layout;
    for (int i = 0; i < std::ssize(layout.arrays); ++i) {
      if (layout.arrays[i].role != Role::sum) continue;
      const ArrayPlan& array = plan.arrays[i];
      const int64_t bytes = whole_lines(array.size * array.width);
      SumPlace& sum = arrays.emplace_back(SumPlace{i});
      if (!is_exclusive(program, plan, i)) sum.copy = std::exchange(copy_bytes, copy_bytes + bytes);
      if (array.width != layout.arrays[i].dtype->bytes)
        sum.shadow = std::exchange(shadow_bytes, shadow_bytes + bytes);
      is_cleared[i] = sum.copy < 0 && sum.shadow < 0 && array.operand < 0;
    }
    if (arrays.empty() || !layout.parallel || plan.invocations == 0) return;
    if (std::ranges::count(arrays, -1, &SumPlace::copy) == std::ssize(arrays)) {
      owners = plan.invocations;
      return;
    }
    for (int axis = 0; axis < plan.batch_rank(); ++axis) {
      if (std::ranges::any_of(arrays, [&](auto sum) { return !plan.stride(sum.array, axis); }))
        break;
      owners *= plan.batch[axis];
    }
    if (threads == 1 || owners % threads == 0 || owners >= 4 * threads) return;

    const double cycles =
        static_cast<double>(program.code.entry.cycles) * static_cast<double>(plan.invocations);
    const double traffic = std::max(estimate_traffic(layout, plan), kBytesInACycle * cycles);
    const int64_t bytes = std::max(copy_bytes, kCacheLine);
    // More parts than threads even out uneven work, but only pay where copies cost next to nothing.
    const bool finer =
        traffic >= 256.0 * static_cast<double>(threads * std::max<int64_t>(bytes, 256));
    const double affordable = traffic / static_cast<double>(bytes);
    int64_t wanted = finer ? 8 * threads : threads;
    if (bytes > kSmallCopyBytes && affordable < static_cast<double>(wanted)) {
      wanted = static_cast<int64_t>(affordable);
    }
    wanted = std::min({wanted, plan.invocations, 1 + kMaxCopiesBytes / bytes});
    if (wanted > std::min(owners, threads) || (wanted == threads && owners > 1)) {
      parts = wanted;
      owners = 1;
    }
  }

  std::vector<SumPlace> arrays;
  std::vector<bool> is_cleared;  // For each array: whether it is a Sum that is cleared ahead.
  int64_t owners = 1;            // Equal ranges of invocations that have no array in common.
  int64_t parts = 1;
  int64_t copy_bytes = 0;    // For one part.
  int64_t shadow_bytes = 0;  // Of the 16-bit sums, for which the first part needs a copy too.
};

class Sums {
 public:
  Sums(const Call& call, const SumPlan& plan)
      : call_(call),
        plan_(plan),
        memory_(plan.shadow_bytes + (plan.parts - 1) * plan.copy_bytes, "the copies of a Sum") {}

  /// Points the sums among `buffers` at the memory of a part, and gives that its starting value: of
  /// the sums that are `copied`, or of the others.
  void start(int64_t part, void** buffers, bool copied) const {
    for (const SumPlace& sum : plan_.arrays) {
      const int array = sum.array;
      const xla::Dtype& dtype = *call_.layout.arrays[array].dtype;
      const int64_t size = call_.plan.arrays[array].size;
      buffers[array] = memory(part, sum);
      const void* const initial = part == 0 ? call_.operand(array) : nullptr;
      if (size == 0 || initial == buffers[array] || (sum.copy >= 0) != copied) continue;
      if (plan_.is_cleared[array]) continue;
      if (!initial) {
        std::memset(buffers[array], 0, size * call_.plan.arrays[array].width);
      } else if (dtype.code == XLA_FFI_DataType_F16) {
        convert<float, half>(buffers[array], initial, 0, size);
      } else if (dtype.code == XLA_FFI_DataType_BF16) {
        convert<float, bfloat16>(buffers[array], initial, 0, size);
      } else {
        std::memcpy(buffers[array], initial, size * dtype.bytes);
      }
    }
  }

  /// Adds up the parts into the results: slice number `slice` of `slices`.
  void finish(int64_t slice, int64_t slices) const {
    for (const SumPlace& sum : plan_.arrays) {
      const int array = sum.array;
      const xla::Dtype& dtype = *call_.layout.arrays[array].dtype;
      const int64_t size = call_.plan.arrays[array].size, width = call_.plan.arrays[array].width;
      const int64_t begin = size * slice / slices, end = size * (slice + 1) / slices;
      std::byte* const total = memory(0, sum);
      for (int64_t part = 1; part < plan_.parts && sum.copy >= 0; ++part) {
        adder(dtype, call_.layout.arrays[array].maximum)(
            total + begin * width, memory(part, sum) + begin * width, (end - begin) * width);
      }
      if (dtype.code == XLA_FFI_DataType_F16) {
        convert<half, float>(call_.buffer(array), total, begin, end);
      } else if (dtype.code == XLA_FFI_DataType_BF16) {
        convert<bfloat16, float>(call_.buffer(array), total, begin, end);
      }
    }
  }

 private:
  std::byte* memory(int64_t part, const SumPlace& sum) const {
    if (part > 0 && sum.copy >= 0)
      return memory_.data() + plan_.shadow_bytes + (part - 1) * plan_.copy_bytes + sum.copy;
    if (sum.shadow >= 0) return memory_.data() + sum.shadow;
    return static_cast<std::byte*>(call_.buffer(sum.array));
  }

  const Call& call_;
  const SumPlan& plan_;
  Memory memory_;
};

}  // namespace ferrule::runtime
