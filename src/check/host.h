// A stand-in for XLA that calls one FFI handler.
//
// A forked process has none of XLA's threads, so the whole C API is provided here: errors, state,
// futures and a thread pool whose schedule the checker controls.

#pragma once

#include <array>
#include <string>
#include <tuple>
#include <vector>

#include "check/memory.h"
#include "xla/ffi/api/c_api.h"

namespace ferrule::check {

/// The exit status of a process whose handler used XLA's internal C++ API.
inline constexpr int kExitInternalApi = 86;

/// Starts the failure of a handler that threw.
inline constexpr const char* kEscaped = "a C++ exception escaped: ";

/// The message of the error that a handler returned, if any.
using Failure = std::optional<std::string>;

/// The element type, shape and data of each.
using Buffers = std::vector<std::tuple<int, std::vector<std::int64_t>, Address>>;

/// What XLA keeps for one custom call in a compiled program.
struct Instance {
  /// Runs the instantiate stage, if there is one. Of the buffers only the shapes are passed on.
  Failure instantiate(Buffers buffers, std::int64_t operands);

  Address instantiator, executor;
  int legacy;  // the executor's version of the custom call API, or 0 for the typed FFI
  int device;
  XLA_FFI_Attrs attributes;
  std::vector<std::shared_ptr<void>> kept;  // what the attributes point to
  std::array<void*, 8> states;              // by stage
};

/// An instance with the buffers of one call, of which the first are its operands.
class Frame {
 public:
  Frame(Instance& instance, const Buffers& buffers, std::int64_t operands);
  Frame(const Frame&) = delete;

  /// Calls the handler and waits for its future, if it returns one.
  Failure run(XLA_FFI_ExecutionStage stage = XLA_FFI_ExecutionStage_EXECUTE) noexcept;

 private:
  Failure run_legacy();

  Instance& instance_;
  std::int64_t operands_;
  std::shared_ptr<void> shapes_;
  std::vector<XLA_FFI_Buffer> buffers_;
  std::vector<void*> pointers_;
  std::vector<XLA_FFI_ArgType> operand_types_;
  std::vector<XLA_FFI_RetType> result_types_;
};

/// A frame and, for each result, its address, that of the bytes that it should get, and their
/// count.
using Job = std::pair<Frame*, std::vector<std::tuple<Address, Address, std::size_t>>>;

/// How often a job ran, and how its last call failed.
using End = std::pair<std::int64_t, Failure>;

/// Runs the jobs side by side until one fails or gives other bytes than it should, which stay in
/// its buffers, or until `calls` calls or `seconds` have passed. Returns whether all was as
/// expected. With several jobs, timers keep putting each to sleep in the middle of a call, so that
/// calls overlap however short they are and however few cores there are.
std::pair<bool, std::vector<End>> repeat(const std::vector<Job>& jobs, std::int64_t calls,
                                         double seconds);

/// Makes the stand-in report the same API version as the real XLA.
void imitate(const XLA_FFI_Api& real);

/// The API version that the handler reports, or nothing if it does not answer as a handler does.
std::optional<std::pair<int, int>> ask_version(Address handler) noexcept;

/// While held, pool tasks start late and in reverse order, as they may on a busy machine.
void hold_tasks(bool held);
void wait_for_tasks();
std::int64_t tasks_scheduled();

}  // namespace ferrule::check
