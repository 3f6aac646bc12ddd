// The checker's native half: the proxy that XLA calls in place of the suspect handlers, and the
// bindings with which child processes call the real ones. Addresses cross as integers.

#include <dlfcn.h>
#include <malloc.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>

#include <cstdio>

#include "check/repeat.h"
#include "xla/frame.h"

namespace nb = nanobind;

namespace ferrule::check {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T = char>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

std::size_t item_bytes(XLA_FFI_DataType code) {
  const xla::Dtype* dtype = xla::find_dtype(code);
  return dtype ? dtype->bytes : 1;
}

/// An attribute's dtype, or 0 if it has none, and its bytes or members.
using Content = std::pair<int, nb::object>;

Content content_of(const XLA_FFI_ByteSpan& text) { return {0, nb::bytes(text.ptr, text.len)}; }

Content content_of(const XLA_FFI_Array& array) {
  return {array.dtype, nb::bytes(array.data, array.size * item_bytes(array.dtype))};
}

Content content_of(const XLA_FFI_Scalar& scalar) {
  return {scalar.dtype, nb::bytes(scalar.value, item_bytes(scalar.dtype))};
}

/// Each member as (name, type, dtype, bytes or members).
Content content_of(const XLA_FFI_Attrs& attrs) {
  nb::list all;
  for (std::int64_t i = 0; i < attrs.size; ++i) {
    const auto [dtype, content] =
        xla::visit_attribute(attrs, i, [](const auto& value) { return content_of(value); });
    all.append(nb::make_tuple(std::string(xla::text(*attrs.names[i])),
                              static_cast<int>(attrs.types[i]), dtype, content));
  }
  return {0, nb::tuple(all)};
}

/// The inverse. What the result points to goes into `kept`.
XLA_FFI_Attrs from_python(nb::handle all, std::vector<std::shared_ptr<void>>& kept) {
  const auto keep = [&]<class T>(T value) {
    return static_cast<T*>(kept.emplace_back(std::make_shared<T>(std::move(value))).get());
  };
  auto& types = *keep(std::vector<XLA_FFI_AttrType>());
  auto& names = *keep(std::vector<XLA_FFI_ByteSpan*>());
  auto& values = *keep(std::vector<void*>());
  for (nb::handle each : all) {
    const std::string& name = *keep(nb::cast<std::string>(each[0]));
    names.push_back(keep(XLA_FFI_ByteSpan{name.data(), name.size()}));
    const auto type = types.emplace_back(XLA_FFI_AttrType(nb::cast<int>(each[1])));
    if (type == XLA_FFI_AttrType_DICTIONARY) {
      values.push_back(keep(from_python(each[3], kept)));
      continue;
    }
    const auto dtype = XLA_FFI_DataType(nb::cast<int>(each[2]));
    const auto bytes = nb::cast<nb::bytes>(each[3]);
    void* data = kept.emplace_back(guarded_copy(bytes.data(), bytes.size())).get();
    if (type == XLA_FFI_AttrType_STRING) {
      values.push_back(keep(XLA_FFI_ByteSpan{static_cast<char*>(data), bytes.size()}));
    } else if (type == XLA_FFI_AttrType_SCALAR) {
      values.push_back(keep(XLA_FFI_Scalar{dtype, data}));
    } else {
      values.push_back(keep(XLA_FFI_Array{dtype, bytes.size() / item_bytes(dtype), data}));
    }
  }
  const std::int64_t count = std::ssize(types);
  return {XLA_FFI_Attrs_STRUCT_SIZE, nullptr, count, types.data(), names.data(), values.data()};
}

Buffers to_python(std::span<XLA_FFI_Buffer* const> buffers) {
  Buffers all;
  for (const XLA_FFI_Buffer* buffer : buffers) {
    all.emplace_back(buffer->dtype, std::vector(buffer->dims, buffer->dims + buffer->rank),
                     reinterpret_cast<Address>(buffer->data));
  }
  return all;
}

// The module, whose `receiver` attribute takes the calls. Modules are never unloaded.
nb::handle module_object;

XLA_FFI_Error* proxy(XLA_FFI_CallFrame* frame) {
  return xla::serve(frame, [&] {
    const int device = xla::device_ordinal(*frame);
    const nb::gil_scoped_acquire gil;
    // The stand-in reports the same API version as the real XLA.
    table.api.struct_size = std::min(frame->api->struct_size, sizeof(Table));
    table.api.api_version = frame->api->api_version;
    module_object.attr("receiver")(content_of(frame->attrs).second,
                                   to_python(xla::operands(*frame)),
                                   to_python(xla::results(*frame)), device);
  });
}

}  // namespace

NB_MODULE(_probe, m) {
  module_object = m;
  m.attr("PROXY") = reinterpret_cast<Address>(&proxy);
  m.attr("receiver") = nb::none();
  nb::dict names;
  for (const auto& dtype : xla::kDtypes) {
    names[nb::int_(static_cast<int>(dtype.code))] = std::string(dtype.name);
  }
  m.attr("DTYPES") = names;

  m.attr("FAULT_LOG_BYTES") = sizeof(FaultLog);
  m.def("watch", [](Address log) { watch(at<FaultLog>(log)); });
  m.def("clear_faults", clear_faults);
  m.def("faults", [](Address address) {
    const FaultLog& log = *at<FaultLog>(address);
    nb::list all;
    for (const Fault& fault :
         std::span(log.faults, std::clamp(log.size.load(), 0, FaultLog::kCapacity))) {
      all.append(nb::make_tuple(fault.label, fault.offset, fault.write, fault.outside,
                                fault.retired, fault.code));
    }
    return std::tuple(all, log.fatal_address, log.fatal_code);
  });
  m.def("allocate", allocate);
  m.def("set_writable", set_writable);
  m.def("retire", retire);
  m.def("start_stalling", start_stalling);
  m.def("stop_stalling", stop_stalling);
  m.def("view", [](Address address, std::int64_t bytes) {
    return nb::steal<nb::memoryview>(PyMemoryView_FromMemory(at(address), bytes, PyBUF_WRITE));
  });

  m.attr("ATTRIBUTE_LABEL") = kAttributeLabel;
  m.attr("ESCAPED") = kEscaped;
  m.attr("EXIT_INTERNAL_API") = kExitInternalApi;
  nb::class_<Instance>(m, "Instance")
      .def("__init__",
           [](Instance* self, Address instantiate, Address execute, int legacy,
              nb::handle attributes, int device) {
             new (self) Instance{instantiate, execute, legacy, device};
             self->attributes = from_python(attributes, self->kept);
           })
      .def("instantiate", instantiate, WithoutGil());
  nb::class_<Frame>(m, "Frame")
      .def(nb::init<Instance&, const Buffers&, std::int64_t>(), nb::keep_alive<1, 2>())
      .def(
          "run", [](Frame& self) { return self.run(); }, WithoutGil());
  m.def("ask_version", ask_version);
  m.def("hold_tasks", hold_tasks);
  m.def("wait_for_tasks", wait_for_tasks, WithoutGil());
  m.def("tasks_scheduled", [] { return pool.scheduled.load(); });
  m.def("repeat", repeat, WithoutGil());

  // Its path and base, and the exported symbol that starts at the address, if one does.
  m.def("library_at", [](Address address) {
    Dl_info found{.dli_fname = ""};
    dladdr(at(address), &found);
    const char* symbol = found.dli_sname && found.dli_saddr == at(address) ? found.dli_sname : "";
    return std::tuple(std::string(found.dli_fname), Address(found.dli_fbase), std::string(symbol));
  });
  m.def("heap_bytes_in_use", [] {
#if __GLIBC_PREREQ(2, 33)
    const auto info = mallinfo2();
#else
    const auto info = mallinfo();
#endif
    return info.uordblks + info.hblkhd;
  });
  m.def("dirty_the_heap", [] { mallopt(M_PERTURB, 0xBB); });
  m.def("die_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGKILL); });
  // Conda's Python is built for an old C library, and lacks this call.
  m.def("memory_file", [] {
    const int descriptor = memfd_create("ferrule-check", MFD_CLOEXEC);
    if (descriptor >= 0) return descriptor;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  });
  m.def("flush_streams", [] { std::fflush(nullptr); });
  m.def("address_in",
        [](const nb::capsule& capsule) { return reinterpret_cast<Address>(capsule.data()); });
}

}  // namespace ferrule::check
