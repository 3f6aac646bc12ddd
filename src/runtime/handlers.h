// The XLA handlers through which every op is called.

#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "runtime/call.h"
#include "runtime/cpu.h"
#include "runtime/cuda.h"
#include "runtime/objects.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "xla/frame.h"

namespace ferrule::runtime {

/// One call in one executable. XLA owns it, and so keeps the op's library loaded.
template <class Runner>
class Site {
 public:
  Site(std::string_view platform, const XLA_FFI_Attrs& attrs)
      : program_(find_program(xla::string_attribute(attrs, "op"), platform)),
        attributes_(program_->layout, attrs) {
    for (const int slot : program_->layout.objects) {
      std::int64_t& value = attributes_.statics.at(slot).integer;
      objects_.push_back(Object::find(program_->layout.name, value));
      value = reinterpret_cast<std::int64_t>(objects_.back().get());
    }
  }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() { delete prepared_.load(); }

  void initialize(const XLA_FFI_CallFrame& frame) const { Runner::prepare(*program_, frame); }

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
    Runner runner;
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

/// What JAX needs to register one target.
struct Target {
  XLA_FFI_Handler* instantiate;
  XLA_FFI_Handler* initialize;  // Null on the CPU.
  XLA_FFI_Handler* execute;
  XLA_FFI_TypeId* state_id;
  XLA_FFI_TypeInfo* state_info;
};

inline constexpr std::string_view kCpu = "cpu", kCuda = "cuda", kSimulator = "cudasim";

template <class Runner, const std::string_view& Platform>
struct Handlers {
  using State = Site<Runner>;

  static inline XLA_FFI_TypeId state_id = XLA_FFI_UNKNOWN_TYPE_ID;
  static inline XLA_FFI_TypeInfo state_info{XLA_FFI_TypeInfo_STRUCT_SIZE, nullptr,
                                            [](void* state) { delete static_cast<State*>(state); }};

  static XLA_FFI_Error* instantiate(XLA_FFI_CallFrame* frame) {
    if (xla::answer_metadata(frame, 0, state_id)) return nullptr;
    return xla::guarded(frame->api, [&] {
      xla::set_state(*frame, state_id, std::make_unique<State>(Platform, frame->attrs));
    });
  }

  template <auto Stage, XLA_FFI_Handler_Traits Traits>
  static XLA_FFI_Error* run(XLA_FFI_CallFrame* frame) {
    if (xla::answer_metadata(frame, Traits)) return nullptr;
    return xla::guarded(frame->api,
                        [&] { (xla::get_state<State>(*frame, state_id).*Stage)(*frame); });
  }

  template <XLA_FFI_Handler_Traits Traits = 0>
  static Target target() {
    Target made{instantiate, nullptr, run<&State::execute, Traits>, &state_id, &state_info};
    if constexpr (Platform != kCpu) made.initialize = run<&State::initialize, Traits>;
    return made;
  }
};

/// `platform` is "cpu", "cuda" or "cudasim", whose handlers are for the simulator to call.
/// If `recordable`, XLA may record calls into a CUDA graph, and replay that without the handler.
inline Target target_for(std::string_view platform, bool recordable) {
  constexpr auto kRecordable = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  using Cuda = Handlers<CudaRunner, kCuda>;
  using Simulator = Handlers<CudaRunner, kSimulator>;
  if (platform == kCuda) return recordable ? Cuda::target<kRecordable>() : Cuda::target();
  if (platform == kSimulator) {
    return recordable ? Simulator::target<kRecordable>() : Simulator::target();
  }
  return Handlers<CpuRunner, kCpu>::target();
}

}  // namespace ferrule::runtime
