// Runs a function or an effect of a CUDA source: host code that queues work, for each batch member
// in order. It needs FERRULE_HOST_OPS defined.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/context.h"
#include "ferrule/cuda/buffers.h"
#include "ferrule/cuda/device.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cuda {

/// Of the place that each parameter with no dims has in mapped memory.
inline constexpr int kScalarBytes = 16;

/// One batch member's arguments. A parameter with no dims is a value that host code may use, which
/// costs a wait for the stream. It lies in mapped memory, so that kernels may use its address too.
template <class Op>
class Member {
 public:
  Member(const Buffers& buffers, std::int64_t index) : buffers_(buffers), index_(index) {}

  template <class... Params>
  void run(glue::List<Params...>) const {
    std::string_view scalars;
    for (int slot = 0; slot < buffers_.count(); ++slot) {
      if (!is_scalar(slot)) continue;
      scalars = {scalar(0), kArrays<Op> * kScalarBytes};
      if (buffers_[slot].role == Role::in || buffers_[slot].role == Role::inout) {
        transfer(slot, scalar(slot), address<char>(slot));
      } else {
        memset(scalar(slot), 0, kScalarBytes);
      }
    }
    Context context(buffers_.call(), 0, scalars);
    Op::call(get(Params{}, context)...);
    check(cudaGetLastError(), "a launch or another CUDA call failed");
    for (int slot = 0; slot < buffers_.count(); ++slot) {
      if (is_scalar(slot) && buffers_[slot].role != Role::in)
        transfer(slot, address<char>(slot), scalar(slot));
    }
  }

 private:
  Context& get(glue::ContextParam, Context& context) const { return context; }

  template <class T, int Slot>
  T get(glue::Static<T, Slot> param, Context&) const {
    return param.of(buffers_.call());
  }

  template <Role R, class T, int Slot, Stride S, class... Extents>
  decltype(auto) get(glue::Array<R, T, Slot, S, Extents...> array, Context&) const {
    using Memory = std::conditional_t<R == Role::sum, Accumulator<T>, T>;
    void* const first = is_scalar(Slot) ? scalar(Slot) : address<char>(Slot);
    return array.view(static_cast<Memory*>(first), {{Extents::of(buffers_.call().extents)...}},
                      array.kRank > 0 ? name<R, Slot>() : "");
  }

  /// For the message of a bad index, which a kernel writes.
  template <Role R, int Slot>
  static const char* name() {
    constexpr const char* kName = Op::kNames[Slot];
    if constexpr (R != Role::sum && !kIsSafe) return kName;
    static const auto* const mapped =
        static_cast<const char*>(memcpy(allocate_mapped(strlen(kName) + 1), kName, strlen(kName)));
    return mapped;
  }

  /// In device memory.
  template <class T>
  T* address(int slot) const {
    return static_cast<T*>(buffers_.address(slot, index_, buffers_.call().batch_rank));
  }

  bool is_scalar(int slot) const {
    return !buffers_[slot].has_dims && buffers_[slot].role != Role::sum;
  }

  static char* scalar(int slot) {
    thread_local void* const all = allocate_mapped(kArrays<Op> * kScalarBytes);
    return static_cast<char*>(all) + slot * kScalarBytes;
  }

  void transfer(int slot, void* to, const void* from) const {
    constexpr const char* kWhat = "cannot copy a parameter that has no dims";
    const cudaStream_t stream = stream_of(buffers_.call());
    check(cudaMemcpyAsync(to, from, buffers_[slot].width, cudaMemcpyDefault, stream), kWhat);
    check(cudaStreamSynchronize(stream), kWhat);
  }

  const Buffers& buffers_;
  std::int64_t index_;
};

/// Each run of the code takes `Members` of the batch: one, or the length of `...` in its dims.
template <class Op, class Members>
struct Function {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
    run_call<Op>(typename Op::Params{}, *call, [=](Buffers& buffers, const Device&) {
      if (begin == end) return;
      buffers.place_scratch(kPartAlignment);  // Members take turns on the stream, and share it.
      const std::int64_t step = most(1, Members::of(call->extents));
      for (std::int64_t member = begin; member < end; member += step) {
        buffers.clear_scratch();
        Member<Op>(buffers, member).run(typename Op::Params{});
      }
    });
  }
};

}  // namespace ferrule::detail::cuda
