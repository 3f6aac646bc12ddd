// A stand-in for XLA: its table of functions, its thread pool, and one call in one executable.

#ifndef FERRULE_TESTS_RUNTIME_NATIVE_STAND_IN_H_
#define FERRULE_TESTS_RUNTIME_NATIVE_STAND_IN_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "arrays.h"
#include "runtime/handlers.h"
#include "runtime/program.h"

struct XLA_FFI_Error {
  std::string message;
};

namespace ferrule::test {

class Pool {
 public:
  enum class Mood {
    willing,
    busy,      // Tasks start only as the pool is destroyed, long after their calls.
    full,      // Tasks run on the thread that schedules them, as when Eigen's queues are full.
    refusing,  // Scheduling is an error.
  };

  explicit Pool(int size, Mood mood = Mood::willing) : size(size), mood(mood) {
    for (int i = 0; i < size; ++i) threads_.emplace_back([this] { serve(); });
  }

  ~Pool() {
    change([&] { closing_ = true; });
    for (std::thread& thread : threads_) thread.join();
  }

  void schedule(std::function<void()> task) {
    if (mood == Mood::full) return task();
    change([&] { tasks_.push_back(std::move(task)); });
  }

  const int size;
  const Mood mood;

 private:
  void change(const std::function<void()>& edit) {
    const std::lock_guard lock(mutex_);
    edit();
    changed_.notify_all();
  }

  void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closing_ || (mood != Mood::busy && !tasks_.empty()); });
      if (tasks_.empty()) return;
      const auto task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

/// Calls `test` with each kind of pool.
inline void with_each_pool(const std::function<void(Pool&)>& test) {
  using Mood = Pool::Mood;
  for (const auto& [size, mood] :
       {std::pair(1, Mood::willing), std::pair(2, Mood::willing), std::pair(8, Mood::willing),
        std::pair(3, Mood::busy), std::pair(4, Mood::full), std::pair(4, Mood::refusing)}) {
    Pool pool(size, mood);
    test(pool);
  }
}

/// Calls `work(0)` to `work(count - 1)`, each on a thread of its own.
inline void at_once(int count, const std::function<void(int)>& work) {
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::thread(work, i);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace ferrule::test

struct XLA_FFI_ExecutionContext {
  ferrule::test::Pool* pool;
  void* state;
};

namespace ferrule::test {

inline const XLA_FFI_Api kApi = [] {
  using Error = XLA_FFI_Error*;
  XLA_FFI_Api api{};
  api.XLA_FFI_Error_Create = [](auto* args) { return new XLA_FFI_Error{args->message}; };
  api.XLA_FFI_Error_GetMessage = [](auto* args) { args->message = args->error->message.c_str(); };
  api.XLA_FFI_Error_Destroy = [](auto* args) { delete args->error; };
  api.XLA_FFI_State_Set = [](auto* args) -> Error {
    args->ctx->state = args->state;
    return nullptr;
  };
  api.XLA_FFI_State_Get = [](auto* args) -> Error {
    args->state = args->ctx->state;
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](auto* args) -> Error {
    args->device_ordinal = 0;
    return nullptr;
  };
  api.XLA_FFI_ThreadPool_NumThreads = [](auto* args) -> Error {
    *args->num_threads = args->ctx->pool->size;
    return nullptr;
  };
  api.XLA_FFI_ThreadPool_Schedule = [](auto* args) -> Error {
    if (args->ctx->pool->mood == Pool::Mood::refusing) return new XLA_FFI_Error{"no threads"};
    args->ctx->pool->schedule([task = args->task, data = args->data] { task(data); });
    return nullptr;
  };
  return api;
}();

struct Attributes {
  std::string starts;
  Shape sizes;
  std::string statics;
};

/// `refusal` and `execute` give the error of a handler, or an empty string.
class Site {
 public:
  Site(const runtime::Layout& layout, FerruleRun run, const Attributes& attributes) {
    const runtime::Code code(FerruleEntry{FERRULE_ABI_VERSION, run});
    // From the end of this constructor, only the runtime keeps the program alive.
    const auto program = std::make_shared<const runtime::Program>(runtime::Program{layout, code});
    runtime::publish(layout.name, "cpu", program);
    XLA_FFI_ByteSpan names[] = {{"op", 2}, {"sizes", 5}, {"starts", 6}, {"statics", 7}};
    XLA_FFI_ByteSpan values[] = {
        {layout.name.data(), layout.name.size()},
        {reinterpret_cast<const char*>(attributes.sizes.data()), 8 * attributes.sizes.size()},
        {attributes.starts.data(), attributes.starts.size()},
        {attributes.statics.data(), attributes.statics.size()}};
    std::vector types(4, XLA_FFI_AttrType_STRING);
    XLA_FFI_ByteSpan* keys[] = {names, names + 1, names + 2, names + 3};
    void* pointers[] = {values, values + 1, values + 2, values + 3};
    XLA_FFI_ExecutionContext context{};
    XLA_FFI_CallFrame frame{.api = &kApi, .ctx = &context};
    frame.attrs = {.size = 4, .types = types.data(), .names = keys, .attrs = pointers};
    refusal = message_of(Real::instantiate(&frame));
    state_ = {context.state, Real::type_info.deleter};
  }

  std::string execute(Pool& pool, const std::vector<Array*>& operands,
                      const std::vector<Array*>& results) const {
    if (!refusal.empty()) return refusal;
    std::vector<XLA_FFI_Buffer> buffers;
    for (const auto& arrays : {operands, results}) {
      for (Array* array : arrays) buffers.push_back(array->buffer());
    }
    std::vector<void*> args, rets;
    for (XLA_FFI_Buffer& buffer : buffers) {
      (args.size() < operands.size() ? args : rets).push_back(&buffer);
    }
    XLA_FFI_ExecutionContext context{&pool, state_.get()};
    XLA_FFI_CallFrame frame{.api = &kApi, .ctx = &context};
    frame.args = {.size = std::ssize(args), .args = args.data()};
    frame.rets = {.size = std::ssize(rets), .rets = rets.data()};
    return message_of(Real::handler<&Real::execute>(&frame));
  }

  std::string refusal;

 private:
  using Real = runtime::Site<runtime::kCpu>;

  static std::string message_of(XLA_FFI_Error* error) {
    const std::unique_ptr<XLA_FFI_Error> owned(error);
    return owned ? owned->message : "";
  }

  std::unique_ptr<void, void (*)(void*)> state_{nullptr, nullptr};
};

}  // namespace ferrule::test

#endif  // FERRULE_TESTS_RUNTIME_NATIVE_STAND_IN_H_
