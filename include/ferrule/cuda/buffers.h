// Gets a call's arrays ready for its code, and finishes them after it, all on the call's stream.
//
// Whatever memory that takes comes from the workspace, an extra result of the call, which
// `_jax/workspace.py` sizes for the same parts in the same order.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/cuda/atomic_sum.h"
#include "ferrule/cuda/device.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cuda {

using glue::Role;
using glue::Stride;

inline constexpr int kPartAlignment = 256;

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return divide_up(a, b) * b; }
constexpr std::int64_t least(std::int64_t a, std::int64_t b) { return a < b ? a : b; }
constexpr std::int64_t most(std::int64_t a, std::int64_t b) { return a < b ? b : a; }

template <class To, class From>
__global__ void convert(To* to, const From* from, std::int64_t count) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    to[i] = static_cast<To>(from[i]);
  }
}

template <class To, class From>
void queue_conversion(void* to, const void* from, std::int64_t count, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(least(divide_up(count, 256), 1 << 16));
  convert<<<blocks, 256, 0, stream>>>(static_cast<To*>(to), static_cast<const From*>(from), count);
}

// Text travels in the parameters of a launch. A recorded copy would read host memory that is gone.
template <std::size_t Size>
__global__ void write_letters(char* to, std::array<char, Size> letters) {
  to[threadIdx.x] = letters[threadIdx.x];
}

/// One array parameter of a call.
struct Buffer {
  Role role;
  std::int64_t width;  // Of an element of `data`, in bytes.
  std::int64_t member_size;
  bool has_dims;
  bool needs_zeros;   // From the host: an Out at the start, a Scratch for each member.
  bool is_untouched;  // As in `glue::Launched`.
  void* data;         // What the code uses. For a Scratch, that of the first slot.
  // For a Sum that is kept in a wider type until the end of the call.
  decltype(&queue_conversion<int, int>) widen = nullptr, narrow = nullptr;
};

template <class Op>
inline constexpr int kArrays = std::extent_v<decltype(Op::kNames)> - 1;

template <class Op, class Param>
void describe(Param, const FerruleCall&, Buffer*, Result*) {}

template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
void describe(glue::Array<R, T, Slot, S, Extents...>, const FerruleCall& call, Buffer* buffers,
              Result* results) {
  // A lone value is zeroed where it is handed to the code, which costs nothing.
  constexpr bool kIsLone = sizeof...(Extents) == 0 && Op::kOwnsMember;
  buffers[Slot] = {.role = R,
                   .width = sizeof(T),
                   .member_size = (std::int64_t{1} * ... * Extents::of(call.extents)),
                   .has_dims = sizeof...(Extents) > 0,
                   .needs_zeros = !kIsLone && glue::needs_clearing<Op>(Slot),
                   .is_untouched = Op::kUntouched.find('1', Slot) == Slot,
                   .data = call.data[Slot]};
  if constexpr (R == Role::sum && sizeof(T) < 4) {
    buffers[Slot].width = sizeof(Accumulator<T>);
    buffers[Slot].widen = queue_conversion<Accumulator<T>, T>;
    buffers[Slot].narrow = queue_conversion<T, Accumulator<T>>;
  }
  if (R != Role::in && R != Role::scratch)
    results[Slot] = {call.data[Slot], call.sizes[Slot] * std::int64_t{sizeof(T)},
                     !std::is_integral_v<T>};
}

class Buffers {
 public:
  /// Queues the copying and zeroing with which the results start.
  Buffers(const FerruleCall& call, Buffer* buffers, int count)
      : call_(call), buffers_(buffers), count_(count) {
    for (int i = 0; i < count; ++i) start(i);
  }

  const FerruleCall& call() const { return call_; }
  int count() const { return count_; }
  const Buffer& operator[](int slot) const { return buffers_[slot]; }

  /// Copies the static values to the device, for the sake of their text.
  template <int kPiece = kMaxBlock>
  void upload_statics() {
    statics_ = take(call_.statics_bytes);
    for (std::int64_t done = 0; done < call_.statics_bytes; done += kPiece) {
      const auto size = static_cast<unsigned>(least(kPiece, call_.statics_bytes - done));
      std::array<char, kPiece> letters{};
      memcpy(letters.data(), reinterpret_cast<const char*>(call_.statics) + done, size);
      write_letters<<<1, size, 0, stream_of(call_)>>>(statics_ + done, letters);
    }
  }

  std::string_view on_device(std::string_view text) const {
    return {statics_ + (text.data() - reinterpret_cast<const char*>(call_.statics)), text.size()};
  }

  /// A word that starts at zero, or null if an exported program has left no room for it.
  unsigned* take_flag() {
    std::int64_t spare = call_.workspace_bytes - used_;
    for (int i = 0; i < count_; ++i) spare -= round_up(slot_bytes(i), 16);
    if (spare < kPartAlignment) return nullptr;
    void* const flag = take(sizeof(unsigned));
    zero(flag, sizeof(unsigned));
    return static_cast<unsigned*>(flag);
  }

  /// Gives each Scratch as many slots as the rest of the workspace holds, and returns that number.
  std::int64_t place_scratch(std::int64_t alignment) {
    alignment_ = alignment;
    std::int64_t total = 0;
    for (int i = 0; i < count_; ++i) total += slot_bytes(i);
    const std::int64_t slots = total == 0 ? INT64_MAX : (call_.workspace_bytes - used_) / total;
    char* next = take(total * most(slots, 1));
    for (int i = 0; i < count_; ++i) {
      if (buffers_[i].role == Role::scratch) buffers_[i].data = next;
      next += slots * slot_bytes(i);
    }
    return slots;
  }

  /// For a function, whose members take turns with one slot.
  void clear_scratch() const {
    for (int i = 0; i < count_; ++i) {
      const Buffer& buffer = buffers_[i];
      if (buffer.role != Role::scratch || !buffer.needs_zeros) continue;
      zero(buffer.data, buffer.member_size * buffer.width);
    }
  }

  std::int64_t slot_bytes(int slot) const {
    const Buffer& buffer = buffers_[slot];
    if (buffer.role != Role::scratch || buffer.is_untouched) return 0;
    return round_up(buffer.member_size * buffer.width, alignment_);
  }

  /// An array's part for the member `index` of the first `rank` axes.
  void* address(int slot, std::int64_t index, std::int64_t rank) const {
    std::int64_t elements = 0;
    for (std::int64_t axis = rank - 1; index > 0; index /= call_.batch[axis--]) {
      elements += index % call_.batch[axis] * call_.strides[slot * call_.batch_rank + axis];
    }
    return static_cast<char*>(buffers_[slot].data) + elements * buffers_[slot].width;
  }

  void finish() const {
    for (int i = 0; i < count_; ++i) {
      if (!buffers_[i].narrow || call_.sizes[i] == 0) continue;
      buffers_[i].narrow(call_.data[i], buffers_[i].data, call_.sizes[i], stream_of(call_));
    }
  }

 private:
  std::int64_t bytes(int slot) const { return call_.sizes[slot] * buffers_[slot].width; }

  char* take(std::int64_t bytes) {
    if (bytes > call_.workspace_bytes - used_) refuse("its workspace is missing or too small");
    char* const part = static_cast<char*>(call_.workspace) + used_;
    used_ = least(used_ + round_up(bytes, kPartAlignment), call_.workspace_bytes);
    return part;
  }

  void copy(void* to, const void* from, std::int64_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_of(call_)),
          "cannot copy an array");
  }

  void zero(void* data, std::int64_t bytes) const {
    if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, stream_of(call_)), "cannot zero an array");
  }

  void start(int slot) {
    Buffer& buffer = buffers_[slot];
    if (buffer.role == Role::out && buffer.needs_zeros) zero(buffer.data, bytes(slot));
    if ((buffer.role != Role::inout && buffer.role != Role::sum) || bytes(slot) == 0) return;
    if (buffer.widen) buffer.data = take(bytes(slot));
    const void* const initial = call_.initial[slot];
    if (!initial) {
      if (!buffer.is_untouched) zero(buffer.data, bytes(slot));
    } else if (buffer.widen) {
      buffer.widen(buffer.data, initial, call_.sizes[slot], stream_of(call_));
    } else if (initial != buffer.data) {
      copy(buffer.data, initial, bytes(slot));
    }
  }

  const FerruleCall& call_;
  Buffer* buffers_;
  int count_;
  std::int64_t used_ = 0;
  std::int64_t alignment_ = 1;
  char* statics_ = nullptr;
};

/// Calls `work(buffers, device)` between the start and the finish of the arrays among `Params`.
/// A call with no arrays only sets the device up, and loads the `kernels`.
template <class Op, class... Params, class Work, class... Kernels>
void run_call(glue::List<Params...>, const FerruleCall& call, Work work, Kernels... kernels) {
  cpu::report_exceptions(call, [&] {
    const Device& device = Device::of<Op>(call, give_verdict<kArrays<Op>>, kernels...);
    if (!call.data) return wait_unless_recording(stream_of(call));
    Buffer table[kArrays<Op> + 1];
    std::array<Result, kArrays<Op> + 1> results{};
    (describe<Op>(Params{}, call, table, results.data()), ...);
    Buffers buffers(call, table, kArrays<Op>);
    // Kernels that were queued before the host's code failed may fail too, and need their verdict.
    cpu::report_exceptions(call, [&] {
      work(buffers, device);
      buffers.finish();
    });
    FerruleMailbox* const mailbox = __atomic_load_n(call.mailbox, __ATOMIC_RELAXED);
    give_verdict<kArrays<Op>><<<1, kWarp, 0, stream_of(call)>>>(mailbox, call.name, results);
    check_work(call);
  });
}

}  // namespace ferrule::detail::cuda
