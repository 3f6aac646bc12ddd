// Running a call on CUDA. The runtime links no CUDA library: all device work is the op library's.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "runtime/call.h"
#include "runtime/text.h"
#include "runtime/walk.h"
#include "xla/frame.h"

namespace ferrule::runtime {

// One for each device, and then the simulator's. The first library on a device allocates it.
inline FerruleMailbox* mailboxes[FERRULE_MAX_DEVICES + 1];

inline FerruleMailbox** mailbox_of(const Layout& layout, int64_t device) {
  if (device < 0 || device >= FERRULE_MAX_DEVICES) {
    throw std::runtime_error("Ferrule runs on the first " + std::to_string(FERRULE_MAX_DEVICES) +
                             " CUDA devices of a process, and this is number " +
                             std::to_string(device));
  }
  return &mailboxes[layout.simulated ? FERRULE_MAX_DEVICES : device];
}

/// The name and the lines of each op that has run. A report may outlive its op, and points here.
struct Reporters {
  std::mutex mutex;
  std::set<std::pair<std::string, Lines>> all;
};
inline Reporters& reporters = *new Reporters;

// Only loads and stores: the device's atomics are not atomic with the host's.
inline bool is_full(FerruleMailbox*& place) {
  FerruleMailbox* const mailbox = std::atomic_ref(place).load(std::memory_order_acquire);
  return mailbox && std::atomic_ref(mailbox->state).load() == FERRULE_MAILBOX_FULL;
}

/// The failure in a mailbox, as that of an earlier call unless the op named `own` has left it.
inline std::optional<std::string> take(FerruleMailbox*& place, const char* own = nullptr) {
  if (!is_full(place)) return std::nullopt;
  const std::lock_guard lock(reporters.mutex);
  if (!is_full(place)) return std::nullopt;
  FerruleMailbox* const mailbox = place;
  std::string op = mailbox->op, text = mailbox->text;
  for (const auto& [name, lines] : reporters.all) {
    if (name.c_str() == mailbox->op) text = with_lines(text, lines);
  }
  std::atomic_ref(mailbox->state).store(FERRULE_MAILBOX_EMPTY);
  if (own && op == own) return text;
  return op + ": " + as_utf8(text) +
         "; this was in an earlier call on the GPU, whose results, and all that was computed from "
         "them, are invalid";
}

/// A failure on any device that nothing has reported yet, led by its op's name.
inline std::optional<std::string> take_cuda_failure() {
  for (FerruleMailbox*& mailbox : mailboxes) {
    if (auto failure = take(mailbox)) return failure;
  }
  return std::nullopt;
}

/// Notes that `device` runs ops. A program may span several, which wait for each other.
inline bool has_other_gpus(const Layout& layout, int64_t device) {
  static std::atomic<std::uint64_t> used = 0;
  if (layout.simulated) return false;
  const std::uint64_t own = std::uint64_t{1} << device;
  if (!(used.load(std::memory_order_relaxed) & own)) used |= own;
  return used.load(std::memory_order_relaxed) != own;
}

/// The first device to ask takes the failure of any, and the rest of its run get the same answer.
/// One that failed alone would leave the others waiting at a collective.
inline std::optional<std::string> failure_before_run(int64_t run) {
  using Answer = std::pair<int64_t, std::optional<std::string>>;
  constexpr std::size_t kKept = 256;
  static auto* const mutex = new std::mutex;
  static auto* const answers = new std::deque<Answer>;
  const std::lock_guard lock(*mutex);
  const auto known = std::ranges::find(*answers, run, &Answer::first);
  if (known != answers->end()) return known->second;
  if (answers->size() == kKept) answers->pop_back();
  return answers->emplace_front(run, take_cuda_failure()).second;
}

/// XLA's fusions could hand over such buffers, if they came to see past the call's barriers.
inline void require_results_apart(const Call& call) {
  const auto& arrays = call.layout.arrays;
  for (std::size_t result = 0; result < arrays.size(); ++result) {
    if (call.plan.arrays[result].result < 0) continue;
    for (std::size_t input = 0; input < arrays.size(); ++input) {
      if (arrays[input].role != Role::in) continue;
      const void *const to = call.buffer(result), *const from = call.buffer(input);
      if (!xla::overlap(to, call.plan.arrays[result].bytes, from, call.plan.arrays[input].bytes))
        continue;
      throw std::runtime_error(
          "XLA gave the result " + arrays[result].name + " memory that overlaps the input " +
          arrays[input].name +
          "; export the program anew if it is a stored one, or run: pip install --upgrade ferrule");
    }
  }
}

class CudaRunner {
 public:
  CudaRunner(const Program& program, const Plan& plan, const XLA_FFI_CallFrame&)
      : program_(program), extents_(plan.extents), end_(plan.invocations) {
    const Layout& layout = program.layout;
    const std::lock_guard lock(reporters.mutex);
    name_ = reporters.all.emplace(layout.name, layout.lines).first->first.c_str();
    for (const ArrayPlan& array : plan.arrays) sizes_.push_back(array.size);
    if (layout.parallel) return;
    // Dims that start with `...` take as many members at once as on the CPU.
    const Route route(layout, plan);
    extents_ = route.extents;
    if (route.runs_empty) end_ = 1;
  }

  /// For XLA's initialize stage, which precedes each run of a program and lies outside any graph.
  /// It lets a library load its code there, and throws if earlier work on the device has failed.
  static void prepare(const Program& program, const XLA_FFI_CallFrame& frame) {
    const int64_t device = xla::device_ordinal(frame);
    FerruleMailbox** const mailbox = mailbox_of(program.layout, device);
    const auto failure = has_other_gpus(program.layout, device)
                             ? failure_before_run(xla::run_id(frame))
                             : failure_after_queue(program, frame, mailbox);
    if (failure) throw std::runtime_error(*failure);
    set_up(program, frame, mailbox, nullptr);
  }

  void run(Call& call) const {
    require_results_apart(call);
    void* data[kMaxArrays];
    const void* initial[kMaxArrays];
    for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
      data[i] = call.buffer(i);
      initial[i] = call.operand(i);
    }
    call.stream = xla::stream(call.frame);
    call.device = xla::device_ordinal(call.frame);
    FerruleCall whole = call.describe(data);
    whole.initial = initial;
    whole.extents = extents_.data();
    whole.name = name_;
    whole.sizes = sizes_.data();
    whole.mailbox = mailbox_of(call.layout, call.device);
    if (call.plan.workspace >= 0) {
      const XLA_FFI_Buffer& workspace = *xla::results(call.frame)[call.plan.workspace];
      whole.workspace = workspace.data;
      whole.workspace_bytes = xla::bytes_of(workspace);
    }
    // A long loop would otherwise go on with bad values until the next program starts.
    if (!has_other_gpus(call.layout, call.device)) {
      if (const auto failure = failure_after_queue(program_, call.frame, whole.mailbox)) {
        throw std::runtime_error("was not run because of " + *failure);
      }
    }
    call.code.entry.run(&whole, 0, end_);
  }

 private:
  static void set_up(const Program& program, const XLA_FFI_CallFrame& frame,
                     FerruleMailbox** mailbox, void* stream) {
    if (!program.layout.native_cuda) return;
    std::string error;
    const FerruleCall call{
        .stream = stream,
        .device = xla::device_ordinal(frame),
        .fail = [](const FerruleCall* self,
                   const char* message) { *static_cast<std::string*>(self->runtime) = message; },
        .runtime = &error,
        .name = program.layout.name.c_str(),
        .mailbox = mailbox};
    program.code.entry.run(&call, 0, 0);
    if (!error.empty()) throw std::runtime_error(program.layout.name + ": " + error);
  }

  /// Calls that are still queued may fail alike, and would report that to some innocent call.
  static std::optional<std::string> failure_after_queue(const Program& program,
                                                        const XLA_FFI_CallFrame& frame,
                                                        FerruleMailbox** mailbox) {
    if (!is_full(*mailbox)) return std::nullopt;
    if (!program.layout.simulated) set_up(program, frame, mailbox, xla::stream(frame));
    return take(*mailbox);
  }

  const Program& program_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> sizes_;
  int64_t end_;
  const char* name_;
};

/// As `FerruleServices::collect_failure`.
inline void collect_failure(const FerruleCall* call) noexcept {
  try {
    if (const auto failure = take(*call->mailbox, call->name)) call->fail(call, failure->c_str());
  } catch (const std::exception& error) {
    call->fail(call, error.what());
  }
}

}  // namespace ferrule::runtime
