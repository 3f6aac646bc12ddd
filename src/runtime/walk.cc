#include "runtime/walk.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/sums.h"

namespace ferrule::runtime {
namespace {

using std::int64_t;

constexpr int64_t kTile = 1024;

bool can_stage(const Layout& layout, const ArraySpec& spec) {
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
    } else if (taken > 16) {
      std::copy_n(in, taken, out);
    } else {
      for (int64_t i = 0; i < taken; ++i) out[i] = in[i * step];
    }
    out += taken;
    count -= taken;
  }
}

/// The number of members after which the values of an array repeat.
int64_t period(const Plan& plan, int array) {
  int64_t members = 1;
  for (int axis = 0; axis < plan.batch_rank(); ++axis) {
    if (members > 1 || plan.stride(array, axis) != 0) members *= plan.batch[axis];
  }
  return members;
}

bool lacks_shared_member(const Layout& layout, const Plan& plan) {
  for (std::size_t i = 0; i < plan.arrays.size(); ++i) {
    const ArrayPlan& array = plan.arrays[i];
    if (layout.arrays[i].stride == Stride::shared && array.size < array.member_size) return true;
  }
  return false;
}

}  // namespace

Route::Route(const Layout& layout, const Plan& plan) : outer_rank(plan.batch_rank()) {
  const std::size_t count = layout.arrays.size();
  for (std::size_t i = 0; i < count; ++i) {
    const ArraySpec& spec = layout.arrays[i];
    strides.push_back(spec.role == Role::scratch || spec.stride == Stride::shared ? 0
                      : spec.stride == Stride::dense ? plan.arrays[i].member_size
                                                     : plan.stride(i, outer_rank - 1));
    widths.push_back(spec.role == Role::sum ? accumulator_bytes(*spec.dtype) : spec.dtype->bytes);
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
  if (plan.invocations == 0) {
    length = 0;
    runs_empty = layout.runs_empty && !lacks_shared_member(layout, plan);
  }
  extents = plan.extents;
  extents.push_back(length);
  offsets.assign(count, -1);
  for (std::size_t i = 0; i < count; ++i) {
    if (is_staged[i]) staged.push_back(static_cast<int>(i));
    if (!is_staged[i] && layout.arrays[i].role != Role::scratch) continue;
    offsets[i] = memory_bytes;
    const int64_t members = is_staged[i]                               ? std::min(kTile, length)
                            : layout.arrays[i].stride == Stride::dense ? length
                                                                       : 1;
    int64_t bytes = plan.arrays[i].member_size * widths[i];
    if (__builtin_mul_overflow(bytes, members, &bytes)) bytes = INT64_MAX;
    memory_bytes += whole_lines(bytes);
  }
}

Walker::Walker(Call& call, const Route& route)
    : call_(call), route_(route), memory_(route.memory_bytes, "Scratch") {}

void Walker::stage(int array, const void* buffer, int64_t first, int64_t count) {
  const Plan& plan = call_.plan;
  const int64_t width = route_.widths[array], repeat = period(plan, array);
  if (repeat == 1) {
    if (constants_staged_) return;
    count = std::min(kTile, route_.length);
  }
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

void Walker::run(void* const* buffers, int64_t begin, int64_t end) {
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
      constants_staged_ = true;
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (route_.offsets[i] >= 0) continue;
      const int64_t elements = outer.offset(i) + skipped * route_.strides[i];
      data[i] = static_cast<std::byte*>(buffers[i]) + elements * route_.widths[i];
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

}  // namespace ferrule::runtime
