// One execution of an op: its plan, its buffers, and the first failure of any of its threads.

#pragma once

#include <atomic>
#include <stdexcept>
#include <string>

#include "ferrule/abi.h"
#include "ferrule/cpu/addresses.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "runtime/states.h"
#include "runtime/text.h"
#include "xla/frame.h"

namespace ferrule::runtime {

using detail::cpu::AddressRange, detail::cpu::this_threads_stack;

/// What an op's code may ask of the runtime: see services.cc.
extern const FerruleServices kServices;

class Call {
 public:
  Call(const Program& program, const Attributes& attributes, const Plan& plan,
       const XLA_FFI_CallFrame& frame)
      : layout(program.layout),
        code(program.code),
        attributes(attributes),
        plan(plan),
        frame(frame) {}
  ~Call() {
    if (states.held) code.states->release(states, stream);
  }

  /// The operand of an array parameter, or null if it has none.
  void* operand(std::size_t array) const {
    const int place = plan.arrays[array].operand;
    return place < 0 ? nullptr : xla::operands(frame)[place]->data;
  }

  /// The buffer that the code sees for an array parameter; null for a Scratch.
  void* buffer(std::size_t array) const {
    const int place = plan.arrays[array].result;
    return place < 0 ? operand(array) : xla::results(frame)[place]->data;
  }

  /// The whole batch, for arrays at `data`.
  FerruleCall describe(void* const* data) {
    // With a field left out, GCC first clears them all, by an instruction that is slow to start.
    return {.data = data,
            .initial = nullptr,
            .batch_rank = plan.batch_rank(),
            .batch = plan.batch.data(),
            .strides = plan.strides.data(),
            .extents = plan.extents.data(),
            .statics = attributes.statics.data(),
            .statics_bytes = attributes.statics_bytes,
            .stream = stream,
            .device = device,
            .user = code.entry.user,
            .fail = [](const FerruleCall* call,
                       const char* message) { static_cast<Call*>(call->runtime)->fail(message); },
            .runtime = this,
            .services = &kServices,
            .name = nullptr,
            .sizes = nullptr,
            .workspace = nullptr,
            .workspace_bytes = 0,
            .mailbox = nullptr};
  }

  /// Safe on any thread.
  void fail(const char* message) noexcept {
    if (failed_.exchange(true, std::memory_order_relaxed)) return;
    try {
      message_ = with_lines(as_utf8(message ? message : ""), layout.lines);
    } catch (const std::bad_alloc&) {
      message_.clear();
    }
  }

  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  // These are for the calling thread, once the others have left.

  /// Returns whether there was one.
  bool forget_failure() { return failed_.exchange(false, std::memory_order_relaxed); }

  void throw_if_failed() const {
    if (failed()) throw std::runtime_error(layout.name + ": " + message_);
  }

  const Layout& layout;
  const Code& code;
  const Attributes& attributes;
  const Plan& plan;
  const XLA_FFI_CallFrame& frame;
  const AddressRange stack = layout.parallel ? AddressRange{} : this_threads_stack();
  void* stream = nullptr;
  int64_t device = 0;                   // Left at zero for a kernel on the CPU.
  FerruleRun running = code.entry.run;  // What the CPU is to run now.
  StateHolder states;

 private:
  std::atomic<bool> failed_ = false;
  std::string message_;
};

}  // namespace ferrule::runtime
