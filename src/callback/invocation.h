// One run of a Python function on XLA's thread: enters Python, lends views, calls, takes them back.

#pragma once

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "callback/helpers.h"

namespace ferrule::callback {

/// Where a call runs.
struct Place {
  bool cuda;
  std::int32_t device;
  void* stream;
};

/// Holds the GIL for its lifetime. Throws once Python is shutting down: a thread that asked for
/// the GIL then would be ended in the middle of XLA's code, which aborts the process.
class InPython {
 public:
  InPython() {
    ++inside_;
    if (closed_) {
      --inside_;
      throw std::runtime_error("ferrule: a callback cannot run, as Python is shutting down");
    }
    // One reference is never given back. Without it, each call from one of XLA's threads would
    // make and destroy a thread state, which costs more than the rest of the call.
    if (!PyGILState_GetThisThreadState()) {
      PyGILState_Ensure();
      PyEval_SaveThread();
    }
    state_ = PyGILState_Ensure();
  }

  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

  ~InPython() {
    PyGILState_Release(state_);
    --inside_;
  }

  /// Has Python's exit wait for the callbacks that are running, and refuse later ones.
  static void close_at_exit() {
    // `atexit` drops its arguments after the last hook has run and before threads are shut out.
    // So callbacks work in every hook, JAX's wait for pending effects among them.
    nb::capsule closer(&closed_, [](void*) noexcept {
      closed_ = true;
      nb::gil_scoped_release release;
      while (inside_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    nb::module_::import_("atexit").attr("register")(nb::builtins()["id"], closer);
    // A forked child has none of the threads that were counted.
    pthread_atfork(nullptr, nullptr, [] { inside_ = 0; });
  }

 private:
  static inline std::atomic<int> inside_ = 0;
  static inline std::atomic<bool> closed_ = false;
  PyGILState_STATE state_;
};

/// Makes JAX refuse to compute on this thread. Its work could queue behind the callback that is
/// waiting for it, and whether it does depends on the number of cores and on what else is queued.
class WithoutJax {
 public:
  WithoutJax() {
    for (std::size_t i = 0; i < before_.size(); ++i) {
      const Setting& setting = helpers->without_jax[i];
      before_[i] = setting.swap_local(setting.value);
    }
  }

  WithoutJax(const WithoutJax&) = delete;
  WithoutJax& operator=(const WithoutJax&) = delete;

  ~WithoutJax() {
    for (std::size_t i = 0; i < before_.size(); ++i) {
      Py_XDECREF(PyObject_CallOneArg(helpers->without_jax[i].set_local.ptr(), before_[i].ptr()));
    }
  }

 private:
  std::array<nb::object, std::tuple_size_v<decltype(Helpers::without_jax)>> before_;
};

/// Needs the GIL, and a `WithoutJax`, from construction to destruction.
class Invocation {
 public:
  explicit Invocation(Place place) : place_(place) { loans_.reserve(8); }

  nb::handle context() {
    if (!context_.is_valid()) {
      nb::object stream = nb::none();
      if (place_.cuda) stream = nb::int_(as_number(place_.stream));
      context_ = helpers->context(place_.cuda ? "cuda" : "cpu", place_.device, stream);
    }
    return context_;
  }

  /// A view of a buffer. Messages call it `name`, or `name[position]` if that is not negative.
  nb::handle lend(std::string_view name, std::int64_t position, void* data, nb::handle dtype,
                  std::span<const std::int64_t> shape, bool writable) {
    nb::object view;
    if (place_.cuda) {
      view = helpers->cuda_array(as_number(data), as_tuple(shape), dtype, writable, context());
    } else {
      view = numpy_view(data, dtype, shape.size(), shape.data(), writable);
      // NumPy lets anyone make an array writable again unless its base refuses.
      if (!writable) fields(view).base = Py_NewRef(Py_None);
    }
    return loans_.emplace_back(Loan{std::move(view), name, position, writable}).view;
  }

  /// Calls `function(*args, **keywords)`. Throws if it fails, or leaves a view behind. These
  /// arguments must hold the only references to the views that were lent.
  void run(nb::handle function, nb::object args, nb::object keywords = {}) {
    std::string failure = call(function, args, keywords);
    args.reset();
    keywords.reset();
    std::string kept = reclaim();
    if (!failure.empty()) throw std::runtime_error(failure);
    if (!kept.empty()) {
      throw std::runtime_error("the callback kept a view of " + kept +
                               " after it returned, but XLA reuses that memory; keep a copy "
                               "instead (`x.copy()`)");
    }
  }

 private:
  struct Loan {
    nb::object view;
    std::string_view name;
    std::int64_t position;
    bool writable;

    // Slices, memoryviews and DLPack capsules all hold a reference to the view itself.
    bool kept() const { return Py_REFCNT(view.ptr()) > 1; }
  };

  /// Returns what went wrong, if anything. The exception is gone by then, with the frames in
  /// its traceback, which hold the views.
  std::string call(nb::handle function, nb::handle args, nb::handle keywords) {
    try {
      nb::object result = place_.cuda
                              ? helpers->call_on_cuda(context(), function, args,
                                                      keywords.is_valid() ? keywords : nb::none())
                              : own(PyObject_Call(function.ptr(), args.ptr(), keywords.ptr()));
      if (harmless(result)) return {};
      return std::string("the callback returned a value of type ") + nb::inst_name(result).c_str() +
             ", which would be lost; write each result into its buffer (`y[...] = value`) and "
             "return None";
    } catch (nb::python_error& error) {
      nb::bytes text(helpers->describe(error.value()));
      return {text.c_str(), text.size()};
    }
  }

  /// Whether a return value can be no result: `lambda x, y: np.sin(x, out=y)` returns `y`.
  bool harmless(nb::handle result) const {
    if (result.is_none() || std::ranges::none_of(loans_, &Loan::writable)) return true;
    if (nb::isinstance<nb::tuple>(result)) {
      const auto items = nb::borrow<nb::tuple>(result);
      return std::all_of(items.begin(), items.end(), [&](auto item) { return harmless(item); });
    }
    return std::ranges::any_of(
        loans_, [&](const Loan& loan) { return loan.writable && loan.view.is(result); });
  }

  /// Cuts the views that are still held loose from XLA's memory, and returns their names.
  std::string reclaim() {
    // A view in a dead cycle, such as a solver and its closures, was not kept on purpose.
    for (int generation = 0; generation < 3; ++generation) {
      if (std::ranges::none_of(loans_, &Loan::kept)) return {};
      nb::module_::import_("gc").attr("collect")(generation);
    }
    std::string names;
    for (const Loan& loan : loans_) {
      if (!loan.kept()) continue;
      names.append(names.empty() ? "" : ", ").append(loan.name);
      if (loan.position >= 0) names.append("[").append(std::to_string(loan.position)).append("]");
      if (place_.cuda) {
        loan.view.attr("_pointer") = nb::none();
      } else {
        move_to_copy(loan.view);
      }
    }
    return names;
  }

  static PyArrayObject_fields& fields(nb::handle array) {
    return *reinterpret_cast<PyArrayObject_fields*>(array.ptr());
  }

  /// Points `view`, and the slices of it that can be found, at a private copy of its elements.
  static void move_to_copy(nb::handle view) {
    nb::object slices = helpers->find_views(view);
    char* from = PyArray_BYTES(as_array(view));
    nb::bytearray copy(from, PyArray_NBYTES(as_array(view)));
    auto move = [&](nb::handle array) {
      char*& data = fields(array).data;
      data = static_cast<char*>(copy.data()) + (data - from);
    };
    // The memoryview stops anyone from resizing the copy.
    Py_XSETREF(fields(view).base, own(PyMemoryView_FromObject(copy.ptr())).release().ptr());
    for (nb::handle slice : slices) move(slice);
    move(view);
  }

  Place place_;
  nb::object context_;
  std::vector<Loan> loans_;
};

}  // namespace ferrule::callback
