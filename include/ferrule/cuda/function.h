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

/// One parameter's value for one member.
template <class Op, class Param>
class Argument;

/// The hooks that most arguments leave empty.
struct PlainArgument {
  /// The number of members that the code takes at once, if this parameter tells.
  static std::int64_t members(const FerruleCall&) { return 1; }
  static bool is_pointed_to(const StateKey&) { return false; }
  void store() const {}
};

template <class Op, class T, int Slot>
class Argument<Op, glue::Static<T, Slot>> : public PlainArgument {
 public:
  Argument(const Buffers& buffers, std::int64_t)
      : value_(glue::Static<T, Slot>::of(buffers.call().statics)) {}
  T get(Context&) const { return value_; }

 private:
  T value_;
};

template <class Op>
class Argument<Op, glue::ContextParam> : public PlainArgument {
 public:
  Argument(const Buffers&, std::int64_t) {}
  Context& get(Context& context) const { return context; }
};

template <class T>
T* member_of(const Buffers& buffers, int slot, std::int64_t member) {
  const std::int64_t offset = buffers.offset(slot, member, buffers.call().batch_rank);
  return reinterpret_cast<T*>(static_cast<char*>(buffers[slot].data) + offset);
}

/// A view of device memory.
template <class Op, Role R, class T, int Slot, Stride S, class... Extents>
requires(sizeof...(Extents) > 0 ||
         R == Role::sum) class Argument<Op, glue::Array<R, T, Slot, S, Extents...>>
    : public PlainArgument {
  using View = typename glue::Array<R, T, Slot, S, Extents...>::Type;

 public:
  Argument(const Buffers& buffers, std::int64_t member) : view_(make(buffers, member)) {}
  View get(Context&) const { return view_; }

  static std::int64_t members(const FerruleCall& call) {
    const std::int64_t extents[] = {Extents::of(call.extents)..., 1};
    return S == Stride::dense ? extents[0] : 1;
  }

 private:
  static View make(const Buffers& buffers, std::int64_t member) {
    [[maybe_unused]] const std::int64_t* const extents = buffers.call().extents;
    if constexpr (R != Role::sum) {
      return View(member_of<T>(buffers, Slot, member), {{Extents::of(extents)...}}, name());
    } else if constexpr (sizeof...(Extents) == 0) {
      return View(member_of<Accumulator<T>>(buffers, Slot, member));
    } else {
      return View(member_of<Accumulator<T>>(buffers, Slot, member), {{Extents::of(extents)...}},
                  name());
    }
  }

  /// For the message of a bad index, which a kernel writes.
  static const char* name() {
    constexpr const char* kName = Op::kNames[Slot];
    if constexpr (R != Role::sum && !kIsSafe) return kName;
    static const auto* const mapped =
        static_cast<const char*>(memcpy(allocate_mapped(strlen(kName) + 1), kName, strlen(kName)));
    return mapped;
  }

  View view_;
};

/// A parameter with no dims is a value that host code may use, which costs a wait for the stream.
/// It lies in mapped memory, so that kernels may use its address too.
template <class Op, Role R, class T, int Slot, Stride S>
requires(R != Role::sum) class Argument<Op, glue::Array<R, T, Slot, S>> : public PlainArgument {
 public:
  Argument(const Buffers& buffers, std::int64_t member)
      : stream_(stream_of(buffers.call())), element_(member_of<T>(buffers, Slot, member)) {
    if constexpr (R == Role::in || R == Role::inout) {
      transfer(mapped(), element_);
    } else if constexpr (glue::needs_clearing<Op>(Slot)) {
      memset(static_cast<void*>(mapped()), 0, sizeof(T));
    }
  }

  T& get(Context&) const { return *mapped(); }

  static bool is_pointed_to(const StateKey& key) { return key.has_address_in(mapped(), sizeof(T)); }

  void store() const {
    if (R != Role::in) transfer(element_, mapped());
  }

 private:
  static T* mapped() {
    thread_local T* const value = static_cast<T*>(allocate_mapped(sizeof(T)));
    return value;
  }

  void transfer(T* to, const T* from) const {
    constexpr const char* kWhat = "cannot copy a parameter that has no dims";
    check(cudaMemcpyAsync(to, from, sizeof(T), cudaMemcpyDefault, stream_), kWhat);
    check(cudaStreamSynchronize(stream_), kWhat);
  }

  cudaStream_t stream_;
  T* element_;
};

/// With `WholeBatch`, each run of the code takes as many members as the arrays whose dims start
/// with `...` have on their first axis.
template <class Op, bool WholeBatch, class Params = typename Op::Params>
struct Function;

template <class Op, bool WholeBatch, class... Params>
struct Function<Op, WholeBatch, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) {
    cpu::report_exceptions(*call, [=] {
      const Device& device = Device::of<Op>(*call);
      if (!call->data) return;
      with_buffers<Op, Params...>(*call, device, [&](Buffers& buffers) {
        if (begin == end) return;
        buffers.place_scratch(kPartAlignment);  // Members take turns on the stream, and share it.
        std::int64_t step = 1;
        if constexpr (WholeBatch) ((step = most(step, Argument<Op, Params>::members(*call))), ...);
        Context context = ContextAccess::make(*call);
        ContextAccess::watch_scalars(context, points_to_scalar);
        for (std::int64_t member = begin; member < end; member += step) {
          buffers.clear_scratch();
          run_member(context, Argument<Op, Params>(buffers, member)...);
        }
      });
    });
  }

 private:
  static bool points_to_scalar([[maybe_unused]] const StateKey& key) {
    return (Argument<Op, Params>::is_pointed_to(key) || ...);
  }

  static void run_member(Context& context, const Argument<Op, Params>&... arguments) {
    Op::call(arguments.get(context)...);
    check(cudaGetLastError(), "a launch or another CUDA call failed");
    (arguments.store(), ...);
    ContextAccess::end_member(context);
  }
};

}  // namespace ferrule::detail::cuda
