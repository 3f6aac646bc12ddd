#include "runtime/handlers.h"

#include <atomic>
#include <memory>
#include <type_traits>

#include "runtime/call.h"
#include "runtime/cpu.h"
#include "runtime/cuda.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "xla/frame.h"

namespace ferrule::runtime {
namespace {

/// One call in one executable. XLA owns it, and so keeps the op's library loaded.
template <class Runner>
class Site {
 public:
  Site(std::string_view platform, const XLA_FFI_Attrs& attrs)
      : program_(find_program(xla::string_attribute(attrs, "op"), platform)),
        attributes_(program_->layout, attrs) {}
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
  std::atomic<Prepared*> prepared_ = nullptr;
};

struct Cpu {
  using Runner = CpuRunner;
  static constexpr std::string_view kName = "cpu";
};

struct Cuda {
  using Runner = CudaRunner;
  static constexpr std::string_view kName = "cuda";
};

struct Simulator {
  using Runner = CudaRunner;
  static constexpr std::string_view kName = "cudasim";
};

template <class Platform>
struct Handlers {
  using State = Site<typename Platform::Runner>;

  static inline XLA_FFI_TypeId state_id = XLA_FFI_UNKNOWN_TYPE_ID;
  static inline XLA_FFI_TypeInfo state_info{XLA_FFI_TypeInfo_STRUCT_SIZE, nullptr,
                                            [](void* state) { delete static_cast<State*>(state); }};

  static XLA_FFI_Error* instantiate(XLA_FFI_CallFrame* frame) {
    if (xla::answer_metadata(frame, 0, state_id)) return nullptr;
    return xla::guarded(frame->api, [&] {
      auto state = std::make_unique<State>(Platform::kName, frame->attrs);
      XLA_FFI_State_Set_Args args{XLA_FFI_State_Set_Args_STRUCT_SIZE, nullptr,   frame->ctx,
                                  XLA_FFI_ExecutionStage_INSTANTIATE, &state_id, state.get()};
      xla::check(frame->api, frame->api->XLA_FFI_State_Set(&args));
      static_cast<void>(state.release());
    });
  }

  template <auto Stage, XLA_FFI_Handler_Traits Traits>
  static XLA_FFI_Error* run(XLA_FFI_CallFrame* frame) {
    if (xla::answer_metadata(frame, Traits)) return nullptr;
    XLA_FFI_State_Get_Args args{XLA_FFI_State_Get_Args_STRUCT_SIZE, nullptr,   frame->ctx,
                                XLA_FFI_ExecutionStage_INSTANTIATE, &state_id, nullptr};
    if (XLA_FFI_Error* error = frame->api->XLA_FFI_State_Get(&args)) return error;
    return xla::guarded(frame->api, [&] { (static_cast<State*>(args.state)->*Stage)(*frame); });
  }

  template <XLA_FFI_Handler_Traits Traits = 0>
  static Target target() {
    Target made{instantiate, nullptr, run<&State::execute, Traits>, &state_id, &state_info};
    if constexpr (!std::is_same_v<Platform, Cpu>) made.initialize = run<&State::initialize, Traits>;
    return made;
  }
};

}  // namespace

Target target_for(std::string_view platform, bool recordable) {
  constexpr auto kRecordable = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  if (platform == Cuda::kName) {
    return recordable ? Handlers<Cuda>::target<kRecordable>() : Handlers<Cuda>::target();
  }
  if (platform == Simulator::kName) {
    return recordable ? Handlers<Simulator>::target<kRecordable>() : Handlers<Simulator>::target();
  }
  return Handlers<Cpu>::target();
}

}  // namespace ferrule::runtime
