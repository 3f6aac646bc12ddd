// The Python face of the runtime. The headers document what it binds.

#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <stdexcept>

#include "runtime/cpu.h"
#include "runtime/cuda.h"
#include "runtime/handlers.h"
#include "runtime/objects.h"
#include "runtime/program.h"
#include "runtime/shards.h"
#include "runtime/states.h"

namespace nb = nanobind;

namespace ferrule::runtime {
namespace {

// Python holds this, not the program: XLA drops its references on threads without the GIL.
using ProgramHandle = std::shared_ptr<const Program>;

using ArrayTuple = std::tuple<std::string, int, std::string, std::vector<int>, Stride, bool>;
using ExtentTuple = std::tuple<std::string, char, std::int64_t, std::int64_t>;

Code open_code(const nb::bytes& path, const std::string& symbol, const std::string& family) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto owner = library ? std::shared_ptr<void>(library, dlclose) : nullptr;
  const void* entry = library ? dlsym(library, symbol.c_str()) : nullptr;
  if (!entry) {
    const char* cause = dlerror();
    throw std::runtime_error(cause ? cause : "the library has no entry");
  }
  Code code(*static_cast<const FerruleEntry*>(entry), family);
  code.library = owner;
  code.runs_in_turn = reinterpret_cast<FerruleRunsInTurn>(dlsym(library, "ferrule_runs_in_turn"));
  code.check = static_cast<const FerruleEntry*>(dlsym(library, "ferrule_check"));
  code.turns = static_cast<const FerruleEntry*>(dlsym(library, "ferrule_turns"));
  return code;
}

/// While the program or an executable that uses it lives, XLA finds it by its key.
ProgramHandle make_program(const std::string& key, const std::string& platform, const Code& code,
                           const std::string& name, bool parallel,
                           const std::vector<ArrayTuple>& arrays,
                           const std::vector<ExtentTuple>& extents, const std::vector<int>& grid,
                           const std::vector<bool>& static_is_text, std::int64_t grain,
                           bool runs_empty, bool native_cuda, const Lines& lines,
                           const std::vector<int>& objects) {
  if (arrays.size() > kMaxArrays) throw std::invalid_argument(name + ": too many arrays");
  const bool simulated = platform == kSimulator;
  Layout layout{name,  parallel,   {},          {},        grid,    static_is_text,
                grain, runs_empty, native_cuda, simulated, objects, lines};
  for (const auto& [array, role, dtype, slots, stride, maximum] : arrays) {
    if (!xla::find_dtype(dtype)) throw std::invalid_argument("unknown dtype " + dtype);
    layout.arrays.push_back({array, Role{role}, xla::find_dtype(dtype), slots, stride, maximum});
  }
  for (const auto& [text, operation, left, right] : extents) {
    layout.extents.push_back({text, operation, left, right});
  }
  auto program = std::make_shared<const Program>(Program{std::move(layout), code});
  publish(key, platform, program);
  return program;
}

/// Calls the module's `resolver`, which Python sets.
ProgramHandle resolve_in_python(const std::string& key, const std::string& platform) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object resolve = nb::module_::import_("ferrule._runtime").attr("resolver");
    return nb::cast<ProgramHandle>(resolve(nb::bytes(key.data(), key.size()), platform));
  } catch (const nb::python_error& error) {
    throw std::invalid_argument(nb::str(error.value()).c_str());
  }
}

nb::object capsule_of(XLA_FFI_Handler* handler) {
  return handler ? nb::object(nb::capsule(reinterpret_cast<void*>(handler))) : nb::none();
}

template <const std::string_view& Platform, XLA_FFI_Handler_Traits Traits = 0>
nb::tuple describe() {
  using State = Site<Platform>;
  nb::dict handlers, state;
  handlers["instantiate"] = capsule_of(State::instantiate);
  if (Platform != kCpu)
    handlers["initialize"] = capsule_of(State::template handler<&State::initialize, Traits>);
  handlers["execute"] = capsule_of(State::template handler<&State::execute, Traits>);
  state["type_id"] = nb::capsule(&State::type_id);
  state["type_info"] = nb::capsule(&State::type_info);
  return nb::make_tuple(handlers, state);
}

/// The handlers and the state type to register with JAX. If `recordable`, XLA may record calls into
/// a CUDA graph, and replay that without the handler.
nb::tuple describe_target(const std::string& platform, bool recordable) {
  constexpr auto kRecordable = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  if (platform == kCuda) return recordable ? describe<kCuda, kRecordable>() : describe<kCuda>();
  if (platform != kSimulator) return describe<kCpu>();
  return recordable ? describe<kSimulator, kRecordable>() : describe<kSimulator>();
}

/// How many of x86-64's levels 3 and 4 the CPU and the system support. Not every compiler can ask
/// for F16C, LZCNT and MOVBE, which every CPU with AVX2 has.
int wide_x86_levels() {
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(#feature)
  if (HAS(avx2) && HAS(fma) && HAS(bmi) && HAS(bmi2))
    return 1 + (HAS(avx512f) && HAS(avx512dq) && HAS(avx512cd) && HAS(avx512bw) && HAS(avx512vl));
#endif
  return 0;
}

}  // namespace

NB_MODULE(_runtime, module) {
  using namespace nb::literals;
  // JAX's caches hold programs until the process ends.
  nb::set_leak_warnings(false);

  nb::enum_<Stride>(module, "Stride")
      .value("ANY", Stride::any)
      .value("DENSE", Stride::dense)
      .value("SHARED", Stride::shared);

  nb::class_<Code>(module, "Code")
      .def_static("open", open_code, "path"_a, "symbol"_a = "ferrule_entry", "family"_a = "")
      .def_static("adopt", [](const nb::capsule& entry) {
        return Code(*static_cast<FerruleEntry*>(entry.data()));
      });
  const nb::class_<ProgramHandle> program(module, "Program");
  nb::class_<Object>(module, "Object")
      .def(nb::init<std::uintptr_t, std::uintptr_t, std::uintptr_t, std::vector<std::int64_t>>())
      .def_ro("number", &Object::number);

  module.def("make_program", make_program, nb::kw_only(), "key"_a, "platform"_a, "code"_a, "name"_a,
             "parallel"_a, "arrays"_a, "extents"_a, "grid"_a, "static_is_text"_a, "grain"_a,
             "runs_empty"_a = false, "native_cuda"_a = false, "lines"_a, "objects"_a);
  module.def("take_cuda_failure", take_cuda_failure);
  module.def("target", describe_target, "platform"_a, "recordable"_a = false);
  module.def("deferring", [](const nb::capsule& execute) {
    return capsule_of(deferring(reinterpret_cast<XLA_FFI_Handler*>(execute.data())));
  });
  module.def("run_handlers",
             [] { return nb::make_tuple(capsule_of(run_status), capsule_of(end_run)); });
  module.def("wide_x86_levels", wide_x86_levels);
  module.attr("FFI_VERSION") = nb::str("{}.{}").format(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  resolver = resolve_in_python;
  // After JAX has waited for its effects, and before any library's static destructors.
  Py_AtExit(destroy_idle_states);
}

}  // namespace ferrule::runtime
