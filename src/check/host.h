// A stand-in for XLA that calls one FFI handler.
//
// A forked process has none of XLA's threads, so the whole C API is provided here: errors, state,
// futures and a thread pool whose schedule the checker controls.

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "xla/ffi/api/c_api.h"

namespace ferrule::check {

/// The exit status of a process whose handler used XLA's internal C++ API.
inline constexpr int kExitInternalApi = 86;

/// Marks the memory of attributes and shapes in the fault log.
inline constexpr int kAttributeLabel = 1 << 30;

/// Starts the failure of a handler that threw.
inline constexpr const char* kEscaped = "a C++ exception escaped: ";

/// The message of the error that a handler returned, if any.
using Failure = std::optional<std::string>;

struct Attribute {
  std::string name;
  XLA_FFI_AttrType type;
  XLA_FFI_DataType dtype;
  std::size_t count;
  std::string bytes;
  std::vector<Attribute> members;
};

struct Buffer {
  XLA_FFI_DataType dtype;
  std::vector<std::int64_t> dims;
  char* data;
};

/// What XLA keeps for one custom call in a compiled program.
class Instance {
 public:
  Instance(XLA_FFI_Handler* instantiate, XLA_FFI_Handler* execute,
           std::vector<Attribute> attributes, int device);

  /// Runs the instantiate stage, if there is one. Of the buffers only the shapes are passed on.
  Failure instantiate(std::vector<Buffer> operands, std::vector<Buffer> results);

  std::array<void*, 8> states{};  // by stage
  int device;

 private:
  friend class Frame;

  XLA_FFI_Attrs encode(const std::vector<Attribute>& attributes);
  template <class T>
  T* keep(T value);

  XLA_FFI_Handler* instantiate_;
  XLA_FFI_Handler* execute_;
  std::vector<Attribute> attributes_;
  std::vector<std::shared_ptr<void>> kept_;
  XLA_FFI_Attrs encoded_;
};

/// An instance with the buffers of one call.
class Frame {
 public:
  Frame(Instance& instance, std::vector<Buffer> operands, std::vector<Buffer> results);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// Calls the handler and waits for its future, if it returns one.
  Failure run(XLA_FFI_ExecutionStage stage = XLA_FFI_ExecutionStage_EXECUTE) noexcept;

 private:
  Instance& instance_;
  std::vector<Buffer> buffers_;
  std::int64_t operands_;
  std::shared_ptr<char> shapes_;
  std::vector<XLA_FFI_Buffer> encoded_;
  std::vector<void*> pointers_;
  std::vector<XLA_FFI_ArgType> operand_types_;
  std::vector<XLA_FFI_RetType> result_types_;
};

/// Makes the stand-in report the same API version as the real XLA.
void imitate(const XLA_FFI_Api& real);

/// The API version that the handler reports, or nothing if it does not answer as a handler does.
std::optional<std::pair<int, int>> ask_version(XLA_FFI_Handler* handler) noexcept;

/// While held, pool tasks start late and in reverse order, as they may on a busy machine.
void hold_tasks(bool held);
void wait_for_tasks();
std::int64_t tasks_scheduled();

}  // namespace ferrule::check
