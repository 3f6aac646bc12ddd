// Cuts a batch of any rank into the one-axis runs that CPU code takes.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/call.h"
#include "runtime/memory.h"

namespace ferrule::runtime {

inline constexpr int64_t kTile = 1024;

inline bool can_stage(const Layout& layout, const ArraySpec& spec) {
  return layout.parallel && layout.grid.empty() && spec.role == Role::in && spec.extents.empty() &&
         spec.stride == Stride::dense;
}

/// The coordinates of a member on the first `rank` batch axes.
struct Odometer {
  Odometer(const Plan& plan, int rank, int64_t member) : plan(plan), rank(rank) {
    for (int axis = rank - 1; axis >= 0; --axis) {
      index[axis] = member % plan.batch[axis];
      member /= plan.batch[axis];
    }
  }

  void advance() {
    for (int axis = rank - 1; axis >= 0 && ++index[axis] == plan.batch[axis]; --axis) {
      index[axis] = 0;
    }
  }

  int64_t offset(std::size_t array) const {
    int64_t elements = 0;
    for (int axis = 0; axis < rank; ++axis) elements += index[axis] * plan.stride(array, axis);
    return elements;
  }

  const Plan& plan;
  int rank;
  int64_t index[kMaxBatchRank];
};

/// Copies members [first, first + count) of a scalar argument into `tile`.
template <class Element>
void gather(const Plan& plan, int array, const void* buffer, int64_t first, int64_t count,
            std::byte* tile) {
  const int last = plan.batch_rank() - 1;
  const int64_t width = plan.batch[last], step = plan.stride(array, last);
  auto* out = reinterpret_cast<Element*>(tile);
  Odometer row(plan, last, first / width);
  for (int64_t column = first % width; count > 0; column = 0, row.advance()) {
    const Element* in = static_cast<const Element*>(buffer) + row.offset(array) + column * step;
    const int64_t taken = std::min(count, width - column);
    if (step == 0) {
      std::fill_n(out, taken, *in);
    } else {
      for (int64_t i = 0; i < taken; ++i) out[i] = in[i * step];
    }
    out += taken;
    count -= taken;
  }
}

/// The number of members after which the values of an array repeat.
inline int64_t period(const Plan& plan, int array) {
  int64_t members = 1;
  for (int axis = 0; axis < plan.batch_rank(); ++axis) {
    if (members > 1 || plan.stride(array, axis) != 0) members *= plan.batch[axis];
  }
  return members;
}

// A run is the inner batch axes along which each array moves as the code assumes. A scalar `In`
// that is assumed dense but broadcasts is staged: copied, a tile at a time, into a buffer that
// stays in the first-level cache. One vectorised loop then serves every pattern of broadcasting.
struct Route {
  Route(const Layout& layout, const Plan& plan) : outer_rank(plan.batch_rank()) {
    const std::size_t count = layout.arrays.size();
    for (std::size_t i = 0; i < count; ++i) {
      const ArraySpec& spec = layout.arrays[i];
      strides.push_back(spec.role == Role::scratch || spec.stride == Stride::shared ? 0
                        : spec.stride == Stride::dense ? plan.arrays[i].member_size
                                                       : plan.stride(i, outer_rank - 1));
    }
    std::vector<bool> is_staged(count);
    // Long rows need no merging, and so no copy of an argument that only repeats between rows.
    for (; outer_rank > 0 && length < kTile / 4; length *= plan.batch[--outer_rank]) {
      const int axis = outer_rank - 1;
      std::vector<bool> next = is_staged;
      bool joins = true;
      for (std::size_t i = 0; i < count && plan.batch[axis] > 1; ++i) {
        if (plan.stride(i, axis) == strides[i] * length) continue;
        joins = joins && can_stage(layout, layout.arrays[i]);
        next[i] = true;
      }
      if (!joins) break;
      is_staged = next;
    }
    if (plan.invocations == 0) length = 0;
    runs_empty = layout.runs_empty && plan.invocations == 0;
    extents = plan.extents;
    extents.push_back(length);
    offsets.assign(count, -1);
    for (std::size_t i = 0; i < count; ++i) {
      const bool lacks_member = plan.arrays[i].size < plan.arrays[i].member_size;
      if (lacks_member && layout.arrays[i].stride == Stride::shared) runs_empty = false;
      if (is_staged[i]) staged.push_back(static_cast<int>(i));
      if (!is_staged[i] && layout.arrays[i].role != Role::scratch) continue;
      offsets[i] = memory_bytes;
      const int64_t members = is_staged[i]                               ? std::min(kTile, length)
                              : layout.arrays[i].stride == Stride::dense ? length
                                                                         : 1;
      int64_t bytes = plan.arrays[i].member_size * plan.arrays[i].width;
      if (__builtin_mul_overflow(bytes, members, &bytes)) bytes = INT64_MAX;
      memory_bytes += whole_lines(bytes);
    }
  }

  int outer_rank;                // The batch axes from here on form a run.
  int64_t length = 1;            // The members in a run.
  std::vector<int64_t> strides;  // For each array, within a run.
  std::vector<int> staged;       // The arrays that are.
  std::vector<int64_t> offsets;  // For each staged array and Scratch, in a thread's memory.
  int64_t memory_bytes = 0;
  std::vector<int64_t> extents;  // The plan's, and then `length`.
  bool runs_empty = false;       // The batch is empty, and the code runs all the same.

  /// Whether the code can take the buffers as they are, in one run.
  bool is_direct() const { return outer_rank == 0 && memory_bytes == 0; }

  FerruleCall with_shapes(FerruleCall run) const {
    run.batch_rank = 1;
    run.batch = &length;
    run.strides = strides.data();
    run.extents = extents.data();
    return run;
  }

  /// Runs invocations [begin, end) of the run whose arrays start at `data`.
  void run(Call& call, void* const* data, int64_t begin, int64_t end) const {
    const FerruleCall run = with_shapes(call.describe(data));
    call.running(&run, begin, end);
  }
};

/// One thread's means to run ranges of a call.
class Walker {
 public:
  Walker(Call& call, const Route& route)
      : call_(call), route_(route), memory_(route.memory_bytes, "Scratch") {}

  /// Runs invocations [begin, end) of the whole batch, on the arrays at `buffers`. An empty
  /// range runs the code once, on a batch of no members.
  void run(void* const* buffers, int64_t begin, int64_t end) {
    if (route_.is_direct()) return route_.run(call_, buffers, begin, end);
    const std::size_t count = route_.strides.size();
    void* data[kMaxArrays];
    for (std::size_t i = 0; i < count; ++i) {
      data[i] = route_.offsets[i] >= 0 ? memory_.data() + route_.offsets[i] : buffers[i];
    }
    if (begin == end) return route_.run(call_, data, 0, 0);
    const int64_t run_size = route_.length * call_.plan.points;
    Odometer outer(call_.plan, route_.outer_rank, begin / run_size);
    for (int64_t from = begin % run_size; begin < end && !call_.failed();) {
      int64_t taken = std::min(end - begin, run_size - from);
      // A tile starts at its own first member, so the other arrays must too.
      const int64_t skipped = route_.staged.empty() ? 0 : from;
      if (!route_.staged.empty()) {
        taken = std::min(taken, kTile);
        for (const int array : route_.staged) stage(array, buffers[array], begin, taken);
      }
      for (std::size_t i = 0; i < count; ++i) {
        if (route_.offsets[i] >= 0) continue;
        const int64_t elements = outer.offset(i) + skipped * route_.strides[i];
        data[i] = static_cast<std::byte*>(buffers[i]) + elements * call_.plan.arrays[i].width;
      }
      route_.run(call_, data, from - skipped, from - skipped + taken);
      begin += taken;
      from += taken;
      if (from == run_size) {
        from = 0;
        outer.advance();
      }
    }
  }

 private:
  void stage(int array, const void* buffer, int64_t first, int64_t count) {
    const Plan& plan = call_.plan;
    const int64_t width = plan.arrays[array].width, repeat = period(plan, array);
    std::byte* const tile = memory_.data() + route_.offsets[array];
    const auto copy = width == 1   ? gather<std::uint8_t>
                      : width == 2 ? gather<std::uint16_t>
                      : width == 4 ? gather<std::uint32_t>
                      : width == 8 ? gather<std::uint64_t>
                                   : gather<std::array<std::uint64_t, 2>>;
    copy(plan, array, buffer, first, std::min(count, repeat), tile);
    for (int64_t done = repeat; done < count; done *= 2) {
      std::memcpy(tile + done * width, tile, std::min(done, count - done) * width);
    }
  }

  Call& call_;
  const Route& route_;
  Memory memory_;
};

}  // namespace ferrule::runtime
