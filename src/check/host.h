// A stand-in for XLA that calls one FFI handler.
//
// A forked process has none of XLA's threads, so the whole C API is provided here: errors, state,
// futures and a thread pool whose schedule the checker controls.

#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <future>
#include <string>
#include <tuple>
#include <vector>

#include "check/memory.h"
#include "xla/frame.h"

struct XLA_FFI_Error {
  std::string message;
  XLA_FFI_Error_Code code;
};

struct XLA_FFI_Future {
  std::promise<XLA_FFI_Error*> promise;
  std::future<XLA_FFI_Error*> error = promise.get_future();
};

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
  Address instantiator, executor;
  int legacy;  // the executor's version of the custom call API, or 0 for the typed FFI
  int device;
  XLA_FFI_Attrs attributes;
  std::vector<std::shared_ptr<void>> kept;  // what the attributes point to
  std::array<void*, 8> states;              // by stage
};

using Clock = std::chrono::steady_clock;

inline constexpr int kThreads = 4;
inline constexpr auto kHold = std::chrono::milliseconds(20);

struct Pool {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<XLA_FFI_Task*, void*>> queue;
  std::atomic<std::int64_t> scheduled = 0;
  std::int64_t finished = 0;
  bool held = false;
  Clock::time_point held_until;

  void schedule(XLA_FFI_Task* task, void* data) {
    const std::lock_guard lock(mutex);
    if (scheduled++ == 0) {
      for (int i = 0; i < kThreads; ++i) std::thread([this] { work(); }).detach();
    }
    if (held && held_until == Clock::time_point()) held_until = Clock::now() + kHold;
    queue.emplace(held ? queue.begin() : queue.end(), task, data);
    changed.notify_all();
  }

  [[noreturn]] void work() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return !queue.empty(); });
      if (held && Clock::now() < held_until) {
        changed.wait_until(lock, held_until);
        continue;
      }
      const auto [task, data] = queue.front();
      queue.pop_front();
      lock.unlock();
      task(data);
      lock.lock();
      if (++finished == scheduled) changed.notify_all();
    }
  }
};

// Never destroyed: its threads end with the process.
inline Pool& pool = *new Pool;

inline XLA_FFI_Error* refuse(const char* message) {
  return new XLA_FFI_Error{message, XLA_FFI_Error_Code_UNIMPLEMENTED};
}

inline Failure take(XLA_FFI_Error* error) {
  if (!error) return std::nullopt;
  return std::unique_ptr<XLA_FFI_Error>(error)->message;
}

inline XLA_FFI_Error* finish(XLA_FFI_Future& future, XLA_FFI_Error* error) {
  // Moved out, as the waiting thread frees `future` the moment that it is set.
  std::promise(std::move(future.promise)).set_value(error);
  return nullptr;
}

inline Instance& instance_of(XLA_FFI_ExecutionContext* context) {
  return *reinterpret_cast<Instance*>(context);
}

/// XLA's table, with room for the entries that later versions append.
union Table {
  XLA_FFI_Api api;
  XLA_FFI_Error* (*entries[64])(void*);
};

inline Table make_table() {
  static std::array<void (*)(), 64> internal;
  internal.fill([] { _exit(kExitInternalApi); });

  Table table;
  std::ranges::fill(table.entries, [](void*) {
    return refuse("ferrule.check does not provide this part of XLA's FFI API");
  });
  XLA_FFI_Api& api = table.api;
  api.struct_size = XLA_FFI_Api_STRUCT_SIZE;
  api.extension_start = nullptr;
  api.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                     XLA_FFI_API_MINOR};
  api.internal_api = reinterpret_cast<const XLA_FFI_InternalApi*>(internal.data());
  api.XLA_FFI_Error_Create = [](auto* args) {
    return new XLA_FFI_Error{args->message ? args->message : "", args->errc};
  };
  xla::error_query(api) = [](auto* args) {
    args->message = args->error->message.c_str();
    // From API 0.4 on, the code follows the message.
    auto* const code = reinterpret_cast<char*>(&args->message + 1);
    if (code < reinterpret_cast<char*>(args) + args->struct_size)
      std::memcpy(code, &args->error->code, sizeof(XLA_FFI_Error_Code));
  };
  api.XLA_FFI_Error_Destroy = [](auto* args) { delete args->error; };
  api.XLA_FFI_Stream_Get = [](auto*) { return refuse("the CPU has no GPU stream"); };
  api.XLA_FFI_DeviceMemory_Allocate = [](auto*) { return refuse("the CPU has no allocator"); };
  xla::provide(api.XLA_FFI_State_Set,
               [](auto* args) { instance_of(args->ctx).states.at(args->stage) = args->state; });
  api.XLA_FFI_State_Get = [](auto* args) {
    args->state = instance_of(args->ctx).states.at(args->stage);
    return args->state ? nullptr : refuse("State is not set");
  };
  xla::provide(api.XLA_FFI_ThreadPool_Schedule, [](auto* args) {
    stall_next_access();
    pool.schedule(args->task, args->data);
  });
  xla::provide(api.XLA_FFI_ThreadPool_NumThreads,
               [](auto* args) { *args->num_threads = kThreads; });
  xla::provide(api.XLA_FFI_Future_Create, [](auto* args) { args->future = new XLA_FFI_Future; });
  api.XLA_FFI_Future_SetAvailable = [](auto* args) { return finish(*args->future, nullptr); };
  api.XLA_FFI_Future_SetError = [](auto* args) { return finish(*args->future, args->error); };
  xla::provide(api.XLA_FFI_RunId_Get, [](auto* args) { args->run_id = 1; });
  xla::provide(api.XLA_FFI_DeviceOrdinal_Get,
               [](auto* args) { args->device_ordinal = instance_of(args->ctx).device; });
  return table;
}

inline Table table = make_table();

/// An instance with the buffers of one call, of which the first are its operands.
class Frame {
 public:
  Frame(Instance& instance, const Buffers& buffers, std::int64_t operands)
      : instance_(instance),
        operands_(operands),
        operand_types_(operands, XLA_FFI_ArgType_BUFFER),
        result_types_(buffers.size() - operands, XLA_FFI_RetType_BUFFER) {
    std::vector<std::int64_t> all;
    for (const auto& [dtype, dims, data] : buffers) all.insert(all.end(), dims.begin(), dims.end());
    shapes_ = guarded_copy(all.data(), all.size() * sizeof(all[0]));
    auto* shape = static_cast<std::int64_t*>(shapes_.get());
    for (const auto& [dtype, dims, data] : buffers) {
      buffers_.push_back({XLA_FFI_Buffer_STRUCT_SIZE, nullptr, XLA_FFI_DataType(dtype),
                          reinterpret_cast<void*>(data), std::ssize(dims), shape});
      shape += dims.size();
    }
    for (XLA_FFI_Buffer& buffer : buffers_) pointers_.push_back(&buffer);
  }
  Frame(const Frame&) = delete;

  /// Calls the handler and waits for its future, if it returns one.
  Failure run(XLA_FFI_ExecutionStage stage = XLA_FFI_ExecutionStage_EXECUTE) noexcept {
    XLA_FFI_CallFrame frame{XLA_FFI_CallFrame_STRUCT_SIZE, nullptr, &table.api};
    frame.ctx = reinterpret_cast<XLA_FFI_ExecutionContext*>(&instance_);
    frame.stage = stage;
    frame.args = {XLA_FFI_Args_STRUCT_SIZE, nullptr, operands_, operand_types_.data(),
                  pointers_.data()};
    frame.rets = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, std::ssize(result_types_),
                  result_types_.data(), pointers_.data() + operands_};
    frame.attrs = instance_.attributes;
    const Address handler =
        stage == XLA_FFI_ExecutionStage_EXECUTE ? instance_.executor : instance_.instantiator;
    XLA_FFI_Error* error = nullptr;
    try {
      if (instance_.legacy) return run_legacy();
      error = reinterpret_cast<XLA_FFI_Handler*>(handler)(&frame);
    } catch (const std::exception& escaped) {  // XLA too survives these, and no others.
      return std::string(kEscaped) + escaped.what();
    }
    if (error || !frame.future) return take(error);
    return take(std::unique_ptr<XLA_FFI_Future>(frame.future)->error.get());
  }

 private:
  Failure run_legacy() {
    std::vector<void*> data;
    data.reserve(buffers_.size());
    for (const XLA_FFI_Buffer& buffer : buffers_) data.push_back(buffer.data);
    void* out = result_types_.size() == 1 ? data.back() : data.data() + operands_;
    Failure status;  // All that an XlaCustomCallStatus holds.
    using Bare = void(void*, void**, Failure*);
    using WithOpaque = void(void*, void**, const char*, std::size_t, Failure*);
    const std::string_view opaque = xla::string_attribute(instance_.attributes, "opaque");
    const Address call = instance_.executor;
    if (instance_.legacy < 3) {
      reinterpret_cast<Bare*>(call)(out, data.data(), &status);
    } else {
      reinterpret_cast<WithOpaque*>(call)(out, data.data(), opaque.data(), opaque.size(), &status);
    }
    return status;
  }

  Instance& instance_;
  std::int64_t operands_;
  std::shared_ptr<void> shapes_;
  std::vector<XLA_FFI_Buffer> buffers_;
  std::vector<void*> pointers_;
  std::vector<XLA_FFI_ArgType> operand_types_;
  std::vector<XLA_FFI_RetType> result_types_;
};

/// Runs the instantiate stage, if there is one. Of the buffers only the shapes are passed on.
inline Failure instantiate(Instance& site, Buffers buffers, std::int64_t operands) {
  // Older jaxlibs pass no buffers at this stage and newer ones do. Handlers check the count.
  if (!site.instantiator || !Frame(site, {}, 0).run(xla::kInstantiate)) return {};
  for (auto& buffer : buffers) std::get<Address>(buffer) = 0;
  return Frame(site, buffers, operands).run(xla::kInstantiate);
}

/// The API version that the handler reports, or nothing if it does not answer as a handler does.
inline std::optional<std::pair<int, int>> ask_version(Address handler) noexcept {
  const auto metadata = xla::metadata_of(reinterpret_cast<XLA_FFI_Handler*>(handler), &table.api);
  if (metadata.api_version.major_version < 0) return std::nullopt;
  return std::pair(metadata.api_version.major_version, metadata.api_version.minor_version);
}

/// While held, pool tasks start late and in reverse order, as they may on a busy machine.
inline void hold_tasks(bool held) {
  const std::lock_guard lock(pool.mutex);
  pool.held = held;
  pool.held_until = {};
  pool.changed.notify_all();
}

inline void wait_for_tasks() {
  std::unique_lock lock(pool.mutex);
  pool.changed.wait(lock, [] { return pool.finished == pool.scheduled; });
}

}  // namespace ferrule::check
