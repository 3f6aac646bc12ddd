// DLPack capsules for CUDA buffers. The structs restate DLPack's ABI, version 1.0.

#ifndef FERRULE_SRC_CALLBACK_DLPACK_H_
#define FERRULE_SRC_CALLBACK_DLPACK_H_

#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include "callback/helpers.h"

namespace ferrule::callback::dlpack {

struct Legacy {
  static constexpr const char* kName = "dltensor";
  nb::dlpack::dltensor tensor;
  void* manager;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  std::uint32_t major = 1, minor = 0;
  void* manager;
  void (*deleter)(Versioned*);
  std::uint64_t read_only;
  nb::dlpack::dltensor tensor;
};

/// Describes `array`, a `CudaArray`, and holds on to it until the consumer is done.
template <class Managed>
nb::object capsule(nb::handle array, std::uint8_t type_code) {
  struct Export {
    Managed managed{};
    nb::object array;
    std::vector<std::int64_t> shape, strides;
  };
  auto held = std::make_unique<Export>();
  held->array = nb::borrow(array);
  for (nb::handle size : array.attr("shape")) held->shape.push_back(nb::cast<std::int64_t>(size));
  held->strides.assign(held->shape.size(), 1);
  for (std::size_t axis = held->shape.size(); axis-- > 1;) {
    held->strides[axis - 1] = held->strides[axis] * held->shape[axis];
  }

  Managed& managed = held->managed;
  nb::object device = array.attr("__dlpack_device__")();
  managed.tensor.data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(array.attr("data")));
  managed.tensor.device = {nb::cast<std::int32_t>(device[0]), nb::cast<std::int32_t>(device[1])};
  managed.tensor.ndim = held->shape.size();
  auto bits = 8 * nb::cast<int>(array.attr("dtype").attr("itemsize"));
  managed.tensor.dtype = {type_code, static_cast<std::uint8_t>(bits), 1};
  managed.tensor.shape = held->shape.data();
  managed.tensor.strides = held->strides.data();
  if constexpr (requires { managed.read_only; }) {
    managed.read_only = !nb::cast<bool>(array.attr("writable"));
  }
  managed.manager = held.get();
  managed.deleter = [](Managed* self) {
    if (!Py_IsInitialized()) return;
    nb::gil_scoped_acquire gil;
    delete static_cast<Export*>(self->manager);
  };

  nb::object result = own(PyCapsule_New(&managed, Managed::kName, [](PyObject* self) {
    // A consumer renames the capsule, and then calls the deleter itself.
    if (!PyCapsule_IsValid(self, Managed::kName)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kName));
    unused->deleter(unused);
  }));
  std::ignore = held.release();
  return result;
}

}  // namespace ferrule::callback::dlpack

#endif  // FERRULE_SRC_CALLBACK_DLPACK_H_
