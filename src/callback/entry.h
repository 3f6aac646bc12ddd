// The entry point of an op that is a Python function: what the runtime calls in place of a library.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "callback/interpreter.h"
#include "callback/invocation.h"
#include "ferrule/abi.h"

namespace ferrule::callback {

using Shape = std::vector<std::int64_t>;

/// An array parameter, from (name, role, dtype, its shape's extents, whether a batch axis leads).
struct Parameter {
  explicit Parameter(nb::handle from)
      : keyword(from[0]),
        name(keyword.c_str()),
        role(nb::cast<std::string>(from[1])),
        dtype(from[2]),
        item_bytes(nb::cast<std::int64_t>(dtype.attr("itemsize"))),
        whole_batch(nb::cast<bool>(from[4])) {
    for (nb::handle slot : from[3]) extents.push_back(nb::cast<int>(slot));
  }

  nb::str keyword;
  std::string name, role;
  nb::object dtype;
  std::int64_t item_bytes;
  bool whole_batch;
  std::vector<int> extents;
  bool writable = role != "In";

  std::int64_t member_size(const FerruleCall& call) const {
    std::int64_t size = 1;
    for (int slot : extents) size *= call.extents[slot];
    return size;
  }

  /// Sets `shape` to that of the view for one run of the function, on `members` members.
  void get_shape(const FerruleCall& call, std::int64_t members, Shape& shape) const {
    shape.assign(whole_batch, members);
    for (int slot : extents) shape.push_back(call.extents[slot]);
  }
};

class Entry {
 public:
  Entry(bool cuda, nb::object prepare, nb::handle parameters, nb::object context_keyword,
        bool by_address, bool runs_empty)
      : cuda_(cuda),
        by_address_(by_address),
        runs_empty_(runs_empty),
        prepare_(std::move(prepare)),
        context_keyword_(std::move(context_keyword)) {
    for (nb::handle parameter : parameters) parameters_.emplace_back(parameter);
  }

  /// The runtime owns the entry from the moment that it takes this.
  static FerruleEntry hand_over(std::unique_ptr<Entry> entry) {
    std::vector<std::unique_ptr<Entry>> dead;  // Outlives the lock: destroying runs any code.
    const std::lock_guard lock(released().mutex);
    std::swap(released().entries, dead);
    return {FERRULE_ABI_VERSION, run, entry.release(), release, nullptr};
  }

 private:
  // XLA may let go of an entry on a thread that must not wait for the GIL, or after Python's end.
  // So its Python objects are only dropped when the next entry is made.
  struct Released {
    std::mutex mutex;
    std::vector<std::unique_ptr<Entry>> entries;
  };

  static Released& released() {
    static auto* const instance = new Released;
    return *instance;
  }

  static void release(void* user) noexcept {
    const std::lock_guard lock(released().mutex);
    released().entries.emplace_back(static_cast<Entry*>(user));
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
    nb::object function = prepare_(nb::bytes(call.statics, call.statics_bytes));
    WithoutJax without_jax;
    if (cuda_) start_results(call);
    if (begin == end && runs_empty_) return run_once(function, call, 0, 0);
    const std::int64_t row = call.batch[call.batch_rank - 1];
    const bool by_rows = takes_rows(call);
    for (std::int64_t first = begin, count = 1; first < end; first += count) {
      if (by_rows) count = std::min(end - first, row - first % row);
      run_once(function, call, first, count);
    }
  }

  void run_once(nb::handle function, const FerruleCall& call, std::int64_t first,
                std::int64_t count) const {
    Invocation invocation({cuda_, static_cast<std::int32_t>(call.device), call.stream});
    if (!by_address_) return run_on_views(invocation, function, call, first, count);
    invocation.run(function,
                   nb::make_tuple(addresses(call, first, count), first, invocation.context()));
  }

  /// Whether the members along the last batch axis can go into one run of the function: they lie
  /// side by side in each array with `...`, and share each of the others.
  bool takes_rows(const FerruleCall& call) const {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& p = parameters_[i];
      const std::int64_t stride = call.strides[(i + 1) * call.batch_rank - 1];
      if (stride != (p.whole_batch ? p.member_size(call) : 0)) return false;
    }
    return std::ranges::any_of(parameters_, &Parameter::whole_batch);
  }

  void run_on_views(Invocation& invocation, nb::handle function, const FerruleCall& call,
                    std::int64_t first, std::int64_t count) const {
    nb::dict keywords;
    Shape shape;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& p = parameters_[i];
      p.get_shape(call, count, shape);
      keywords[p.keyword] =
          invocation.lend(p.name, -1, address(call, i, first), p.dtype, shape, p.writable);
    }
    if (!context_keyword_.is_none()) keywords[context_keyword_] = invocation.context();
    invocation.run(function, nb::tuple(), std::move(keywords));
  }

  nb::object addresses(const FerruleCall& call, std::int64_t first, std::int64_t count) const {
    nb::list buffers;
    Shape shape;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      parameters_[i].get_shape(call, count, shape);
      auto at = reinterpret_cast<std::uintptr_t>(address(call, i, first));
      buffers.append(nb::make_tuple(at, as_tuple(shape)));
    }
    return buffers;
  }

  void* address(const FerruleCall& call, std::size_t array, std::int64_t member) const {
    std::int64_t elements = 0;
    for (std::int64_t axis = call.batch_rank - 1; member > 0; --axis) {
      elements += member % call.batch[axis] * call.strides[array * call.batch_rank + axis];
      member /= call.batch[axis];
    }
    return static_cast<std::byte*>(call.data[array]) + elements * parameters_[array].item_bytes;
  }

  /// On CUDA it falls to the entry to give each result its starting value.
  void start_results(const FerruleCall& call) const {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& p = parameters_[i];
      if (!p.writable || call.initial[i] == call.data[i]) continue;
      std::int64_t bytes = p.item_bytes * p.member_size(call);
      for (std::int64_t axis = 0; axis < call.batch_rank; ++axis) {
        if (call.strides[i * call.batch_rank + axis] != 0) bytes *= call.batch[axis];
      }
      if (bytes == 0) continue;
      helpers->fill_on_cuda(reinterpret_cast<std::uintptr_t>(call.data[i]),
                            reinterpret_cast<std::uintptr_t>(call.initial[i]), bytes,
                            reinterpret_cast<std::uintptr_t>(call.stream));
    }
  }

  bool cuda_, by_address_, runs_empty_;
  nb::object prepare_, context_keyword_;
  std::vector<Parameter> parameters_;
};

}  // namespace ferrule::callback
