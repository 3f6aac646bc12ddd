// The entry point of an op that is a Python function: what the runtime calls in place of a library.

#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "callback/invocation.h"
#include "ferrule/abi.h"

namespace ferrule::callback {

/// An array parameter. Python gives its fields as a tuple.
struct Parameter {
  nb::str name;
  bool writable;
  nb::object dtype;
  std::vector<int> extents;  // Of its shape.

  std::int64_t item_bytes() const { return PyDataType_ELSIZE(descriptor(dtype)); }
};

/// `make_entry` in module.cc says what the fields mean.
struct Entry {
  bool cuda, by_address;
  int length_slot;
  nb::object prepare, context_keyword;
  std::vector<Parameter> parameters;

  /// The runtime owns the entry from the moment that it takes this.
  static FerruleEntry hand_over(std::unique_ptr<Entry> entry) {
    std::vector<std::unique_ptr<Entry>> dead;  // Outlives the lock: destroying runs any code.
    const std::lock_guard lock(mutex_);
    std::swap(released_, dead);
    return {FERRULE_ABI_VERSION, run, entry.release(), release, nullptr};
  }

 private:
  // XLA may let go of an entry on a thread that must not wait for the GIL, or after Python's end.
  // So its Python objects are only dropped when the next entry is made.
  static inline auto& mutex_ = *new std::mutex;
  static inline auto& released_ = *new std::vector<std::unique_ptr<Entry>>;

  static void release(void* user) noexcept {
    const std::lock_guard lock(mutex_);
    released_.emplace_back(static_cast<Entry*>(user));
  }

  static void run(const FerruleCall* call, std::int64_t begin, std::int64_t end) noexcept {
    try {
      InPython in_python;
      // The inner handler is there as a Python error needs the GIL for its message.
      try {
        static_cast<const Entry*>(call->user)->run_members(*call, begin, end);
      } catch (const nb::python_error& error) {
        call->fail(call, error.what());
      }
    } catch (const std::exception& error) {
      call->fail(call, error.what());
    }
  }

  void run_members(const FerruleCall& call, std::int64_t begin, std::int64_t end) const {
    nb::object function = prepare(nb::bytes(call.statics, call.statics_bytes));
    WithoutJax without_jax;
    if (cuda) start_results(call);
    const std::int64_t count = length_slot < 0 ? 1 : call.extents[length_slot];
    // The runtime asks for an empty batch with an empty range on the CPU, and [0, 1) on CUDA.
    if (count == 0 && (!cuda || end > begin)) return run_once(function, call, 0);
    for (std::int64_t first = begin; first < end; first += count) run_once(function, call, first);
  }

  void run_once(nb::handle function, const FerruleCall& call, std::int64_t first) const {
    Invocation invocation({cuda, static_cast<std::int32_t>(call.device), call.stream});
    nb::dict views;
    nb::list buffers;
    std::vector<std::int64_t> shape;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& p = parameters[i];
      void* const data = address(call, i, first);
      shape.clear();
      for (int slot : p.extents) shape.push_back(call.extents[slot]);
      if (by_address) {
        buffers.append(nb::make_tuple(as_number(data), as_tuple(shape)));
      } else {
        views[p.name] = invocation.lend(p.name.c_str(), -1, data, p.dtype, shape, p.writable);
      }
    }
    if (!context_keyword.is_none()) views[context_keyword] = invocation.context();
    nb::tuple args =
        by_address ? nb::make_tuple(buffers, first, invocation.context()) : nb::tuple();
    invocation.run(function, std::move(args), std::move(views));
  }

  void* address(const FerruleCall& call, std::size_t array, std::int64_t member) const {
    std::int64_t elements = 0;
    for (std::int64_t axis = call.batch_rank - 1; member > 0; --axis) {
      elements += member % call.batch[axis] * call.strides[array * call.batch_rank + axis];
      member /= call.batch[axis];
    }
    return static_cast<std::byte*>(call.data[array]) + elements * parameters[array].item_bytes();
  }

  /// On CUDA it falls to the entry to give each result its starting value.
  void start_results(const FerruleCall& call) const {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& p = parameters[i];
      if (!p.writable || call.initial[i] == call.data[i]) continue;
      const std::int64_t bytes = p.item_bytes() * call.sizes[i];
      if (bytes == 0) continue;
      helpers->fill_on_cuda(as_number(call.data[i]), as_number(call.initial[i]), bytes,
                            as_number(call.stream));
    }
  }
};

}  // namespace ferrule::callback
