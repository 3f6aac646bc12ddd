// The compiler, as Python sees it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <future>

#include "compiler/pipeline.h"

namespace nb = nanobind;

namespace ferrule::compiler {
namespace {

// Passes recurse along the code, which may be long. Only the pages that they touch take memory.
constexpr std::size_t kStackBytes = std::size_t{256} << 20;

template <class Result, Result (*Entry)(std::string_view, const Request&)>
Result on_a_deep_stack(const nb::bytes& llvm, const Request& request) {
  const std::string_view source(llvm.c_str(), llvm.size());
  std::packaged_task<Result()> task([&] { return Entry(source, request); });
  const auto start = [](void* given) -> void* {
    (*static_cast<decltype(task)*>(given))();
    return nullptr;
  };
  const nb::gil_scoped_release released;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  const bool has_started = pthread_create(&thread, &attributes, start, &task) == 0;
  pthread_attr_destroy(&attributes);
  if (!has_started) throw std::bad_alloc();
  pthread_join(thread, nullptr);
  return task.get_future().get();
}

/// A file's name may be any bytes.
nb::str text(const std::string& bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

}  // namespace

NB_MODULE(_compiler, m) {
  static const nb::handle refusal = nb::exception<Refusal>(m, "Refusal").release();
  nb::register_exception_translator([](const std::exception_ptr& failure, void*) {
    try {
      std::rethrow_exception(failure);
    } catch (const Refusal& error) {
      PyErr_SetObject(refusal.ptr(), nb::make_tuple(text(error.what()), text(error.place)).ptr());
    } catch (const std::logic_error& error) {
      PyErr_SetString(PyExc_AssertionError, error.what());
    }
  });

  nb::enum_<Type> types(m, "Type");
  for (int i = 0; i <= static_cast<int>(Type::f64); ++i) {
    types.value(std::string(name_of(static_cast<Type>(i))).c_str(), static_cast<Type>(i));
  }
  nb::enum_<Role>(m, "Role")
      .value("IN", Role::in)
      .value("OUT", Role::out)
      .value("INOUT", Role::inout)
      .value("SUM", Role::sum)
      .value("SCRATCH", Role::scratch);
  nb::enum_<Stride>(m, "Stride")
      .value("ANY", Stride::any)
      .value("DENSE", Stride::dense)
      .value("SHARED", Stride::shared);
  nb::enum_<Lanes>(m, "Lanes")
      .value("NEVER", Lanes::never)
      .value("CHOSEN", Lanes::chosen)
      .value("ALWAYS", Lanes::always);

  nb::class_<Slot>(m, "Slot").def(nb::init<>()).def(nb::init<int, Type, Role, Stride>());
  nb::class_<Array>(m, "Array")
      .def(
          nb::init<std::string, Role, Type, int, std::vector<int>, bool, bool, Slot, Slot, Slot>());
  nb::class_<Module::Extent>(m, "Extent").def(nb::init<char, int64_t, int64_t>());
  nb::class_<Request>(m, "Request")
      .def(nb::init<>())
      .def_rw("arrays", &Request::arrays)
      .def_rw("extents", &Request::extents)
      .def_rw("grid", &Request::grid)
      .def_rw("statics", &Request::statics)
      .def_rw("directions", &Request::directions)
      .def_rw("reverse", &Request::reverse)
      .def_rw("later", &Request::later)
      .def_rw("safe", &Request::safe)
      .def_rw("catches", &Request::catches)
      .def_rw("general", &Request::general)
      .def_rw("fuses", &Request::fuses)
      .def_rw("traced", &Request::traced)
      .def_rw("register_bytes", &Request::register_bytes)
      .def_rw("lanes", &Request::lanes)
      .def_rw("large", &Request::large)
      .def_rw("members", &Request::members)
      .def_rw("lengths", &Request::lengths)
      .def_rw("params", &Request::params)
      .def_rw("tape", &Request::tape)
      .def_rw("single", &Request::single);
  nb::class_<Output>(m, "Output")
      .def_ro("code", &Output::code)
      .def_ro("self_cleared", &Output::self_cleared)
      .def_ro("lanes", &Output::lanes)
      .def_ro("grain", &Output::grain)
      .def_ro("grid", &Output::grid)
      .def_ro("idle", &Output::idle)
      .def_ro("tape_bytes", &Output::tape_bytes)
      .def_ro("is_open", &Output::is_open)
      .def_ro("scatters", &Output::scatters)
      .def_ro("is_long", &Output::is_long)
      .def_ro("is_general", &Output::is_general)
      .def_prop_ro("notes", [](const Output& output) { return mapped(output.notes, text); })
      .def_ro("trace", &Output::trace);

  nb::class_<Hazards>(m, "Hazards")
      .def_prop_ro("alone", [](const Hazards& all) { return text(all.alone); })
      .def_prop_ro("among_points", [](const Hazards& all) { return text(all.among_points); })
      .def_prop_ro("team_race", [](const Hazards& all) { return text(all.team_race); })
      .def_prop_ro("pointer", [](const Hazards& all) { return text(all.pointer); })
      .def_ro("recurses", &Hazards::recurses)
      .def_prop_ro("undefined", [](const Hazards& all) { return text(all.undefined); });

  m.def("survey", on_a_deep_stack<Hazards, survey>);
  m.def("compile", on_a_deep_stack<Output, compile>);
}

}  // namespace ferrule::compiler
