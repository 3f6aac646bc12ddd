// Handlers for XLA's CPU device that call CUDA handlers as XLA would on a GPU: they lend them
// buffers, a stream and scratch memory, and run all four stages.

#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"
#include "xla/frame.h"

namespace ferrule::cudasim {
namespace {

constexpr int kMaxTargets = 1024;
constexpr int kStages = 4;

struct Target {
  std::string name;
  /// By `XLA_FFI_ExecutionStage`. Only the last is required.
  std::array<XLA_FFI_Handler*, kStages> stages;
  bool per_thread_stream;
  /// Whether the last stage has the signature from before the typed FFI.
  bool legacy;
  /// Destroys the state of handlers that were not built for the simulator. May be null.
  const XLA_FFI_TypeInfo* state_info;
};

/// What a call site keeps. It names its code, as the target may be registered anew.
struct Instance {
  Target target;
  std::shared_ptr<void> state;
};

/// One run of the stages. Every open call is one.
struct Invocation : Call {
  const XLA_FFI_Api* api;
  std::array<std::shared_ptr<void>, kStages> states;
  void (*deleter)(void*);
};

Invocation& invocation() { return static_cast<Invocation&>(*self.call); }

auto& targets = *new std::vector<Target>;

XLA_FFI_TypeId instance_type{};
XLA_FFI_TypeInfo instance_info{XLA_FFI_TypeInfo_STRUCT_SIZE, nullptr,
                               [](void* instance) { delete static_cast<Instance*>(instance); }};

XLA_FFI_Error* fail(XLA_FFI_Error_Code code, const char* message) {
  return xla::make_error(invocation().api, code, message);
}

/// A copy of one of XLA's structs, which newer versions of XLA make longer.
template <class T>
std::shared_ptr<T> copy_of(const T& original) {
  const std::size_t bytes = std::max(sizeof(T), original.struct_size);
  void* copy = std::memcpy(::operator new(bytes), &original, bytes);
  return {static_cast<T*>(copy), [](void* memory) { ::operator delete(memory); }};
}

/// When XLA's stream wrote the open call's operands.
Epoch produced;

/// An operand and a result with the same data are one region, which is updated in place.
Region* lend(Call& call, Space space, int index, void* data, std::size_t bytes) {
  for (Region* region : call.regions) {
    const void* lent = region->original ? region->original : region->data;
    if (bytes && data == lent && bytes == region->bytes) return region;
  }
  const std::string name =
      (space == Space::kResult ? "result " : "operand ") + std::to_string(index);
  Region* region = observing ? map_region(space, name, bytes) : nullptr;
  if (region) {
    region->original = static_cast<char*>(data);
    std::copy_n(region->original, bytes, region->data);
  } else {
    report({"unchecked", "there is no memory for a copy of " + name});
    if (bytes == 0) return nullptr;
    region = adopt_region(space, name, data, bytes);
  }
  region->born = produced;
  return call.regions.emplace_back(region);
}

/// Waits for any other thread's call. The first `operands` buffers are the operands and the rest
/// the results, whose `data` may change. Close the call on the same thread, whatever happens.
void open_call(Call& call, std::span<XLA_FFI_Buffer> buffers, int operands) noexcept {
  device().turn.lock();
  const Lock lock(device().mutex);
  call.stream = begin_xla_stream(produced);
  call.outer = self.call;
  device().call = self.call = &call;
  device().sticky = self.last_error = cudaSuccess;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    const Space space = i < operands ? Space::kOperand : Space::kResult;
    const int index = i < operands ? i : i - operands;
    void*& data = buffers[i].data;
    Region* region = lend(call, space, index, data, data ? xla::bytes_of(buffers[i]) : 0);
    if (!region) continue;
    if (space == Space::kResult) {
      region->space = space;
      region->result = index;
    } else if (region->operand < 0) {
      region->operand = index;
      region->initialised = true;
    }
    data = region->data;
  }
}

/// Why the call must fail, if a kernel faulted or nobody collected the error of dropped work.
std::string close_call() noexcept {
  const Lock closing(device().turn, std::adopt_lock);
  const Lock lock(device().mutex);
  const Call& call = *self.call;
  // State is built as a program compiles, long before it runs.
  if (call.phase == Phase::kSetUp) wait_for_device();
  const Clock end = end_xla_stream();
  if (observing) check_call(call, end);
  for (Region* region : call.regions) {
    if (region->original && region->space == Space::kResult) {
      std::copy_n(region->data, region->bytes, region->original);
    }
    release(region);
  }
  const std::string& why = device().sticky ? device().fault : call.dropped;
  device().sticky = self.last_error = cudaSuccess;
  device().call = self.call = call.outer;
  return why.empty() ? "" : call.target + ": " + why;
}

/// Scratch memory lasts until the call closes.
XLA_FFI_Error* allocate(XLA_FFI_DeviceMemory_Allocate_Args* args) {
  if (!std::has_single_bit(args->alignment) || args->alignment > 16) {
    return fail(XLA_FFI_Error_Code_INVALID_ARGUMENT,
                "XLA's scratch allocator takes only alignments that are powers of two up to 16");
  }
  const Lock lock(device().mutex);
  Region* region = map_region(Space::kScratch, "scratch memory", args->size);
  if (!region) return fail(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "out of scratch memory");
  region->born = produced;
  args->data = device().call->regions.emplace_back(region)->data;
  return nullptr;
}

XLA_FFI_Error* get_state(XLA_FFI_State_Get_Args* args) {
  args->state = invocation().states[args->stage % kStages].get();
  if (args->state) return nullptr;
  return fail(XLA_FFI_Error_Code_FAILED_PRECONDITION,
              "no handler has set this state; name the one that does after this one, as in "
              "Name and NameInstantiate");
}

std::shared_ptr<XLA_FFI_Api> gpu_api(const XLA_FFI_Api& cpu) {
  auto api = copy_of(cpu);
  xla::provide(api->XLA_FFI_Stream_Get, [](auto* args) { args->stream = self.call->stream; });
  xla::provide(api->XLA_FFI_DeviceOrdinal_Get, [](auto* args) { args->device_ordinal = 0; });
  api->XLA_FFI_DeviceMemory_Allocate = allocate;
  // Freed memory serves the work that is already queued, and closing the call takes it back.
  xla::provide(api->XLA_FFI_DeviceMemory_Free, [](auto*) {});
  xla::provide(api->XLA_FFI_State_Set, [](XLA_FFI_State_Set_Args* args) {
    // XLA's header asserts that the type has been registered.
    if (args->type_id->type_id == 0) *args->type_id = {std::int64_t{1} << 40};
    const auto deleter = std::exchange(invocation().deleter, nullptr);
    invocation().states[args->stage % kStages] = {args->state, deleter ? deleter : [](void*) {}};
  });
  api->XLA_FFI_State_Get = get_state;
  return api;
}

/// The operands and then the results, as copies whose data the simulator may move.
std::vector<XLA_FFI_Buffer> buffers_of(const XLA_FFI_CallFrame& frame) {
  std::vector<XLA_FFI_Buffer> buffers;
  for (const auto& role : {xla::operands(frame), xla::results(frame)}) {
    for (const XLA_FFI_Buffer* buffer : role) {
      if (xla::find_dtype(buffers.emplace_back(*buffer).dtype)) continue;
      throw std::invalid_argument("the CUDA simulator lacks types narrower than a byte");
    }
  }
  return buffers;
}

/// Its call has been given the typed form, with one attribute for the opaque bytes.
XLA_FFI_Error* run_legacy(XLA_FFI_Handler* handler, const XLA_FFI_CallFrame& frame,
                          std::vector<void*> buffers) {
  std::optional<std::string> status;  // All that an XlaCustomCallStatus holds.
  using Legacy = void(cudaStream_t, void**, const char*, std::size_t, void*);
  const std::string opaque(xla::string_attribute(frame.attrs, "opaque"));
  for (void*& buffer : buffers) buffer = static_cast<XLA_FFI_Buffer*>(buffer)->data;
  std::bit_cast<Legacy*>(handler)(self.call->stream, buffers.data(), opaque.data(), opaque.size(),
                                  &status);
  return status ? fail(XLA_FFI_Error_Code_INTERNAL, status->c_str()) : nullptr;
}

/// Runs the stages from `first` to `last` as one call.
XLA_FFI_Error* run(const XLA_FFI_CallFrame& original, Instance& instance, int first, int last) {
  const Target& target = instance.target;
  Phase phase = Phase::kSetUp;
  if (last == XLA_FFI_ExecutionStage_EXECUTE) {
    const auto traits =
        target.legacy ? 0 : xla::metadata_of(target.stages[last], original.api).traits;
    const bool captured = traits & XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
    phase = captured ? Phase::kCapturable : Phase::kRunning;
  }
  std::vector<XLA_FFI_Buffer> buffers = buffers_of(original);
  std::vector<void*> pointers(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) pointers[i] = &buffers[i];
  const auto api = gpu_api(*original.api);
  const auto frame = copy_of(original);
  frame->api = api.get();
  frame->args.args = pointers.data();
  frame->rets.rets = pointers.data() + original.args.size;
  Invocation call{{target.name, target.per_thread_stream}, original.api, {instance.state}};
  open_call(call, buffers, static_cast<int>(original.args.size));
  XLA_FFI_Error* error = nullptr;
  for (int stage = first; stage <= last && !error; ++stage) {
    if (!target.stages[stage]) continue;
    frame->stage = static_cast<XLA_FFI_ExecutionStage>(stage);
    frame->future = nullptr;
    call.deleter = target.state_info ? target.state_info->deleter : nullptr;
    // Only the last stage is captured or must not wait.
    if (stage == last) call.phase = phase;
    error = xla::guarded(original.api, [&] {
      XLA_FFI_Handler* handler = target.stages[stage];
      return target.legacy ? run_legacy(handler, original, pointers) : handler(frame.get());
    });
    if (frame->future)
      error = fail(XLA_FFI_Error_Code_UNIMPLEMENTED, "the CUDA simulator lacks futures");
  }
  // A handler that fails has said that its work is not done.
  if (error) call.dropped.clear();
  const std::string failure = close_call();
  if (first == XLA_FFI_ExecutionStage_INSTANTIATE) instance.state = call.states[first];
  if (failure.empty()) return error;
  if (error) xla::take_message(original.api, error);
  return xla::make_error(original.api, XLA_FFI_Error_Code_INTERNAL, failure.c_str());
}

XLA_FFI_Error* handle(int slot, const XLA_FFI_CallFrame& frame) {
  using xla::kInstantiate;
  auto fresh = std::make_unique<Instance>();
  {
    const Lock lock(device().mutex);
    fresh->target = targets[slot];
  }
  if (frame.stage == kInstantiate) {
    if (XLA_FFI_Error* error = run(frame, *fresh, kInstantiate, kInstantiate)) return error;
    xla::set_state(frame, instance_type, std::move(fresh));
    return nullptr;
  }
  Instance& instance =
      fresh->target.stages[kInstantiate] ? xla::get_state<Instance>(frame, instance_type) : *fresh;
  return run(frame, instance, XLA_FFI_ExecutionStage_PREPARE, XLA_FFI_ExecutionStage_EXECUTE);
}

__attribute__((noinline)) XLA_FFI_Error* dispatch(XLA_FFI_CallFrame* frame, int slot) {
  return xla::serve(frame, [&] { return handle(slot, *frame); });
}

}  // namespace

void name_call(const char* name) {
  if (self.call) self.call->target = name;
}

void note_deleter(void (*deleter)(void*)) {
  if (self.call) invocation().deleter = deleter;
}

/// The CPU handler, for both the instantiate and the execute stage, that calls `stages` under
/// `name`. A name keeps its handler, which calls the latest stages. Null if there are too many.
FERRULE_EXPORT XLA_FFI_Handler* ferrule_cudasim_proxy(const char* name,
                                                      XLA_FFI_Handler* const* stages,
                                                      bool per_thread_stream, bool legacy,
                                                      const XLA_FFI_TypeInfo* state_info) {
  const Lock lock(device().mutex);
  const std::size_t slot = std::ranges::find(targets, name, &Target::name) - targets.begin();
  if (slot == kMaxTargets) return nullptr;
  if (slot == targets.size()) targets.emplace_back();
  targets[slot] = {
      name, {stages[0], stages[1], stages[2], stages[3]}, per_thread_stream, legacy, state_info};
  return xla::kSlotHandlers<dispatch, kMaxTargets>[slot];
}

FERRULE_EXPORT XLA_FFI_TypeId* ferrule_cudasim_type_id() { return &instance_type; }
FERRULE_EXPORT XLA_FFI_TypeInfo* ferrule_cudasim_type_info() { return &instance_info; }

}  // namespace ferrule::cudasim
