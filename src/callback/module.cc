// The `_callback` module: XLA handlers that run Python functions.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "callback/entry.h"
#include "callback/targets.h"

namespace ferrule::callback {
namespace {

constexpr int kSlots = 2048;
// A slot is filled before XLA learns of its handler, so handlers read it without a lock.
Target* targets[kSlots];
int used_slots = 0;

[[gnu::noinline]] XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, int slot) {
  const auto execute = [&] { targets[slot]->execute(*frame); };
  return xla::serve(frame, execute, targets[slot]->traits);
}

/// Returns its handler.
nb::capsule add_target(const std::string& name, bool cuda, bool recordable, nb::list cell) {
  if (used_slots == kSlots) {
    throw std::runtime_error(name + ": a process can register " + std::to_string(kSlots / 2) +
                             " callback names; register a name again to replace its function, or "
                             "use @ferrule.callback, which has no limit");
  }
  constexpr XLA_FFI_Handler_Traits kRecordable = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  targets[used_slots] =
      new Target{name, cuda, cuda && recordable ? kRecordable : 0, std::move(cell)};
  return nb::capsule(reinterpret_cast<void*>(xla::kSlotHandlers<handle, kSlots>[used_slots++]));
}

/// A capsule of a `FerruleEntry`, for the runtime to adopt once.
///
/// `prepare` takes a call's packed static values and gives the function to run. That gets a view by
/// keyword for each of `parameters`; with `by_address`, it gets a list of (address, shape), the
/// number of their first batch member, and the context. Each run takes as many members as the
/// extent `length_slot` says, or one if that is negative.
nb::capsule make_entry(bool cuda, nb::object prepare, nb::handle parameters,
                       nb::object context_keyword, bool by_address, int length_slot) {
  std::unique_ptr<Entry> entry(
      new Entry{cuda, by_address, length_slot, std::move(prepare), std::move(context_keyword)});
  for (nb::handle p : parameters) {
    entry->parameters.push_back(
        {nb::str(p[0]), nb::cast<bool>(p[1]), p[2], nb::cast<std::vector<int>>(p[3])});
  }
  return {new FerruleEntry(Entry::hand_over(std::move(entry))),
          [](void* held) noexcept { delete static_cast<FerruleEntry*>(held); }};
}

/// An object whose `__dlpack__` describes `array`, a `CudaArray`, and holds on to it.
template <class... Access>
nb::ndarray<nb::array_api, Access...> cuda_tensor(nb::handle array, std::uint8_t type_code,
                                                  int device) {
  auto* const data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(array.attr("data")));
  const auto shape = nb::cast<std::vector<std::size_t>>(array.attr("shape"));
  const std::uint8_t bits = 8 * nb::cast<int>(array.attr("dtype").attr("itemsize"));
  const nb::dlpack::dtype dtype{type_code, bits, 1};
  return {data, shape.size(), shape.data(), array, nullptr, dtype, nb::device::cuda::value, device};
}

}  // namespace
}  // namespace ferrule::callback

NB_MODULE(_callback, module) {
  using namespace ferrule::callback;
  using namespace nb::literals;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  InPython::close_at_exit();
  // Registered functions live for ever, and so does whatever they refer to.
  nb::set_leak_warnings(false);

  module.def("configure", [](const nb::kwargs& given) {
    helpers = new Helpers{given["context"],      given["cuda_array"], given["call_on_cuda"],
                          given["fill_on_cuda"], given["describe"],   given["find_views"]};
    for (std::size_t i = 0; i < helpers->without_jax.size(); ++i) {
      nb::object setting = given["without_jax"][i];
      helpers->without_jax[i] = {setting[0], setting[1], setting[2]};
    }
  });
  module.def("add_target", add_target);
  module.def("make_entry", make_entry, nb::kw_only(), "cuda"_a, "prepare"_a, "parameters"_a,
             "context_keyword"_a.none(), "by_address"_a, "length_slot"_a);
  module.def("cuda_tensor", cuda_tensor<>);
  module.def("read_only_cuda_tensor", cuda_tensor<nb::ro>);
}
