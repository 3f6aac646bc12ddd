// The XLA handlers through which every op is called.

#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <type_traits>

#include "runtime/call.h"
#include "runtime/cpu.h"
#include "runtime/cuda.h"
#include "runtime/objects.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "xla/frame.h"

namespace ferrule::runtime {

// The handlers for the last are for the simulator to call.
inline constexpr std::string_view kCpu = "cpu", kCuda = "cuda", kSimulator = "cudasim";

/// One call in one executable. XLA owns it, and so keeps the op's library loaded.
template <const std::string_view& Platform>
class Site {
 public:
  static inline XLA_FFI_TypeId type_id = XLA_FFI_UNKNOWN_TYPE_ID;
  static inline XLA_FFI_TypeInfo type_info{XLA_FFI_TypeInfo_STRUCT_SIZE, nullptr,
                                           [](void* site) { delete static_cast<Site*>(site); }};

  static XLA_FFI_Error* instantiate(XLA_FFI_CallFrame* frame) {
    const auto make = [&] {
      xla::set_state(*frame, type_id, std::make_unique<Site>(frame->attrs));
    };
    return xla::serve(frame, make, 0, type_id);
  }

  /// Of `initialize` or `execute`.
  template <auto Stage, XLA_FFI_Handler_Traits Traits = 0>
  static XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
    const auto body = [&] { (xla::get_state<Site>(*frame, type_id).*Stage)(*frame); };
    return xla::serve(frame, body, Traits);
  }

  explicit Site(const XLA_FFI_Attrs& attrs)
      : program_(find_program(xla::string_attribute(attrs, "op"), Platform)),
        attributes_(program_->layout, attrs) {
    for (const int slot : program_->layout.objects) {
      std::int64_t& value = attributes_.statics.at(slot).integer;
      objects_.push_back(Object::find(program_->layout.name, value));
      value = reinterpret_cast<std::int64_t>(objects_.back().get());
    }
  }
  ~Site() { delete prepared_.load(); }

  void initialize(const XLA_FFI_CallFrame& frame) const { CudaRunner::prepare(*program_, frame); }

  void execute(const XLA_FFI_CallFrame& frame) {
    // Shapes arrive only with the first execution. They then stay, unless a proxy varies them.
    Prepared* prepared = prepared_.load(std::memory_order_acquire);
    if (prepared && prepared->plan.fits(frame)) return run(*prepared, frame);
    auto fresh = std::make_unique<Prepared>(*program_, attributes_, frame);
    prepared = nullptr;
    const bool kept = prepared_.compare_exchange_strong(prepared, fresh.get());
    run(kept ? *fresh.release() : *fresh, frame);
  }

 private:
  struct Prepared {
    Prepared(const Program& program, const Attributes& attributes, const XLA_FFI_CallFrame& frame)
        : plan(program.layout, attributes, frame), runner(program, plan, frame) {}
    Plan plan;
    std::conditional_t<Platform == kCpu, CpuRunner, CudaRunner> runner;
  };

  void run(Prepared& prepared, const XLA_FFI_CallFrame& frame) {
    Call call(*program_, attributes_, prepared.plan, frame);
    try {
      prepared.runner.run(call);
    } catch (const std::exception& error) {
      call.fail(error.what());
    }
    call.throw_if_failed();
  }

  std::shared_ptr<const Program> program_;
  Attributes attributes_;
  std::vector<std::shared_ptr<void>> objects_;
  std::atomic<Prepared*> prepared_ = nullptr;
};

}  // namespace ferrule::runtime
