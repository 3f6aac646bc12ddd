// The checker's native half: the proxy that XLA calls in place of the suspect handlers, and the
// bindings with which child processes call the real ones. Addresses cross as integers.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdio>

#include "check/host.h"
#include "check/memory.h"
#include "check/process.h"
#include "check/repeat.h"
#include "xla/dtypes.h"
#include "xla/frame.h"

namespace nb = nanobind;

namespace ferrule::check {
namespace {

using Address = std::uintptr_t;
using BufferTuple = std::tuple<int, std::vector<std::int64_t>, Address>;
using ExpectationTuple = std::tuple<Address, Address, Address, std::size_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T = char>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

nb::object typed_bytes(XLA_FFI_DataType code, const void* data, std::size_t count) {
  const xla::Dtype* dtype = xla::find_dtype(code);
  return nb::bytes(data, count * (dtype ? dtype->bytes : 1));
}

/// Each attribute as (name, type, dtype, bytes or members).
nb::tuple to_python(const XLA_FFI_Attrs& attrs) {
  nb::list all;
  for (std::int64_t i = 0; i < attrs.size; ++i) {
    const void* value = attrs.attrs[i];
    XLA_FFI_DataType dtype = XLA_FFI_DataType_INVALID;
    nb::object content;
    if (attrs.types[i] == XLA_FFI_AttrType_DICTIONARY) {
      content = to_python(*static_cast<const XLA_FFI_Attrs*>(value));
    } else if (attrs.types[i] == XLA_FFI_AttrType_STRING) {
      const auto& text = *static_cast<const XLA_FFI_ByteSpan*>(value);
      content = nb::bytes(text.ptr, text.len);
    } else if (attrs.types[i] == XLA_FFI_AttrType_SCALAR) {
      const auto& scalar = *static_cast<const XLA_FFI_Scalar*>(value);
      dtype = scalar.dtype;
      content = typed_bytes(dtype, scalar.value, 1);
    } else {
      const auto& array = *static_cast<const XLA_FFI_Array*>(value);
      dtype = array.dtype;
      content = typed_bytes(dtype, array.data, array.size);
    }
    all.append(nb::make_tuple(std::string(xla::text(*attrs.names[i])),
                              static_cast<int>(attrs.types[i]), static_cast<int>(dtype), content));
  }
  return nb::tuple(all);
}

std::vector<Attribute> to_attributes(nb::handle all) {
  std::vector<Attribute> attributes;
  for (nb::handle each : all) {
    Attribute& attribute = attributes.emplace_back(
        Attribute{nb::cast<std::string>(each[0]), XLA_FFI_AttrType(nb::cast<int>(each[1])),
                  XLA_FFI_DataType(nb::cast<int>(each[2]))});
    if (attribute.type == XLA_FFI_AttrType_DICTIONARY) {
      attribute.members = to_attributes(each[3]);
    } else {
      const auto bytes = nb::cast<nb::bytes>(each[3]);
      const xla::Dtype* dtype = xla::find_dtype(attribute.dtype);
      attribute.bytes.assign(bytes.c_str(), bytes.size());
      attribute.count = bytes.size() / (dtype ? dtype->bytes : 1);
    }
  }
  return attributes;
}

std::vector<BufferTuple> to_python(std::span<XLA_FFI_Buffer* const> buffers) {
  std::vector<BufferTuple> all;
  for (const XLA_FFI_Buffer* buffer : buffers) {
    all.emplace_back(buffer->dtype, std::vector(buffer->dims, buffer->dims + buffer->rank),
                     reinterpret_cast<Address>(buffer->data));
  }
  return all;
}

std::vector<Buffer> to_buffers(const std::vector<BufferTuple>& all) {
  std::vector<Buffer> buffers;
  buffers.reserve(all.size());
  for (const auto& [dtype, dims, data] : all) {
    buffers.push_back({XLA_FFI_DataType(dtype), dims, at(data)});
  }
  return buffers;
}

std::vector<const char*> to_pointers(const std::vector<Address>& addresses) {
  std::vector<const char*> pointers(addresses.size());
  std::ranges::transform(addresses, pointers.begin(), at<const char>);
  return pointers;
}

// The module, whose `receiver` attribute takes the calls. Modules are never unloaded.
nb::handle module_object;

XLA_FFI_Error* proxy(XLA_FFI_CallFrame* frame) {
  if (xla::answer_metadata(frame)) return nullptr;
  return xla::guarded(frame->api, [&] {
    const int device = xla::device_ordinal(*frame);
    const nb::gil_scoped_acquire gil;
    imitate(*frame->api);
    try {
      module_object.attr("receiver")(to_python(frame->attrs), to_python(xla::operands(*frame)),
                                     to_python(xla::results(*frame)), device);
    } catch (const nb::python_error& error) {
      throw std::runtime_error(error.what());
    }
  });
}

void bind_memory(nb::module_& m) {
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
    return all;
  });
  m.def("fatal_fault", [](Address address) {
    const FaultLog& log = *at<FaultLog>(address);
    return std::pair(log.fatal ? std::optional(log.fatal_address) : std::nullopt, log.fatal_code);
  });
  m.def("allocate", [](std::int64_t bytes, bool flush_end, int label) {
    return reinterpret_cast<Address>(allocate(bytes, flush_end, label));
  });
  m.def("set_writable", [](Address buffer, bool writable) { set_writable(at(buffer), writable); });
  m.def("retire", [](Address buffer) { retire(at(buffer)); });
  m.def("start_stalling",
        [](const std::vector<Address>& operands, const std::vector<Address>& results) {
          start_stalling(to_pointers(operands), to_pointers(results));
        });
  m.def("stop_stalling", stop_stalling);
  m.def("view", [](Address address, std::int64_t bytes) {
    return nb::steal<nb::memoryview>(PyMemoryView_FromMemory(at(address), bytes, PyBUF_WRITE));
  });
}

void bind_host(nb::module_& m) {
  using Buffers = const std::vector<BufferTuple>&;
  m.attr("ATTRIBUTE_LABEL") = kAttributeLabel;
  m.attr("ESCAPED") = kEscaped;
  m.attr("EXIT_INTERNAL_API") = kExitInternalApi;
  nb::class_<Instance>(m, "Instance")
      .def("__init__",
           [](Instance* self, Address instantiate, Address execute, nb::handle attributes,
              int device) {
             new (self) Instance(at<XLA_FFI_Handler>(instantiate), at<XLA_FFI_Handler>(execute),
                                 to_attributes(attributes), device);
           })
      .def(
          "instantiate",
          [](Instance& self, Buffers operands, Buffers results) {
            return self.instantiate(to_buffers(operands), to_buffers(results));
          },
          WithoutGil());
  nb::class_<Frame>(m, "Frame")
      .def(
          "__init__",
          [](Frame* self, Instance& instance, Buffers operands, Buffers results) {
            new (self) Frame(instance, to_buffers(operands), to_buffers(results));
          },
          nb::keep_alive<1, 2>())
      .def(
          "run", [](Frame& self) { return self.run(); }, WithoutGil());
  m.def("ask_version", [](Address handler) { return ask_version(at<XLA_FFI_Handler>(handler)); });
  m.def("hold_tasks", hold_tasks);
  m.def("wait_for_tasks", wait_for_tasks, WithoutGil());
  m.def("tasks_scheduled", tasks_scheduled);
  m.def(
      "repeat",
      [](const std::vector<std::pair<Frame*, std::vector<ExpectationTuple>>>& wanted,
         std::int64_t calls, double seconds) {
        std::vector<Job> jobs;
        for (const auto& [frame, results] : wanted) {
          Job& job = jobs.emplace_back(Job{frame});
          for (const auto& [result, before, after, bytes] : results) {
            job.results.push_back({at(result), at(before), at(after), bytes});
          }
        }
        const bool same = repeat(jobs, calls, seconds);
        std::vector<std::pair<std::int64_t, Failure>> ends;
        ends.reserve(jobs.size());
        for (const Job& job : jobs) ends.emplace_back(job.calls, job.failure);
        return std::pair(same, ends);
      },
      WithoutGil());
}

void bind_process(nb::module_& m) {
  m.def("library_at", [](Address address) {
    Library library = library_at(address);
    return std::tuple(library.path, library.base, library.writable);
  });
  m.def("words_before", words_before);
  m.def("nanoseconds_on_other_threads", nanoseconds_on_other_threads);
  m.def("heap_bytes_in_use", heap_bytes_in_use);
  m.def("dirty_the_heap", dirty_the_heap);
  m.def("die_with_parent", die_with_parent);
  m.def("flush_streams", [] { std::fflush(nullptr); });
  m.def("address_in",
        [](const nb::capsule& capsule) { return reinterpret_cast<Address>(capsule.data()); });
  m.def("capsule", [](Address address) { return nb::capsule(at<void>(address)); });
}

}  // namespace
}  // namespace ferrule::check

NB_MODULE(_probe, m) {
  using namespace ferrule::check;
  module_object = m;
  m.attr("PROXY") = reinterpret_cast<Address>(&proxy);
  m.attr("receiver") = nb::none();
  nb::dict names;
  for (const auto& dtype : ferrule::xla::kDtypes) {
    names[nb::int_(static_cast<int>(dtype.code))] = std::string(dtype.name);
  }
  m.attr("DTYPES") = names;
  bind_memory(m);
  bind_host(m);
  bind_process(m);
}
