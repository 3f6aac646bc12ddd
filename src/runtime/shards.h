// Has all CPU devices of a program fail together, at its end.
//
// A device that stopped at its failure would leave the others waiting at the next collective, until
// XLA ended the process. python/ferrule/_jax/sharding/failures.py puts these handlers in.

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/threads.h"
#include "xla/frame.h"

namespace ferrule::runtime {

inline constexpr int kMaxHandlers = 1024;
// A device that another library's error has stopped never reaches the end.
inline constexpr auto kWaitForEnd = std::chrono::seconds(20);
// With a long queue of programs, XLA may have no thread for one device until another's is free.
// After waiting in vain, the runs of the next while do not wait for a device to start.
inline constexpr auto kWaitForStart = std::chrono::milliseconds(500);
inline constexpr auto kWhileImpatient = std::chrono::seconds(10);
// A loop may never end on what a failed call gives.
inline constexpr auto kLongestAfterFailure = std::chrono::seconds(10);
// Of runs that some device has not ended.
inline constexpr std::size_t kMaxKept = 4096;

struct Waiter {
  const XLA_FFI_Api* api;
  XLA_FFI_Future* future;
  std::optional<std::string> failure;

  void release() const {
    if (!failure) return void(xla::attempt(api, api->XLA_FFI_Future_SetAvailable, future));
    xla::attempt(api, api->XLA_FFI_Future_SetError, future,
                 xla::make_error(api, XLA_FFI_Error_Code_UNKNOWN, failure->c_str()));
  }
};

/// One execution of a program, on all devices of this process.
struct Run {
  Clock::time_point started = Clock::now();
  std::optional<std::string> failure;
  Clock::time_point failed_at;
  std::map<int, std::int64_t> calls;  // For each device that has started, less the effects.
  std::int64_t last_call = INT64_MAX;
  int devices = 0, ended = 0;
  Clock::time_point first_end;
  std::vector<Waiter> waiters;

  void fail(const std::string& message) {
    if (failure) return;
    failure = message;
    failed_at = Clock::now();
  }

  /// Counts a call. All devices give up at the same one, and so pass the same collectives.
  bool gives_up(int device) {
    if (failure && last_call == INT64_MAX && Clock::now() > failed_at + kLongestAfterFailure) {
      last_call = 0;
      for (const auto& [_, count] : calls) last_call = std::max(last_call, count);
    }
    return ++calls[device] > last_call;
  }

  /// Releasing runs the rest of a program, so it must wait until the lock is free.
  void move_waiters(std::vector<Waiter>& ready) {
    for (const Waiter& each : waiters) ready.push_back({each.api, each.future, failure});
    waiters.clear();
  }
};

struct Runs {
  std::mutex mutex;
  std::map<std::int64_t, Run> by_id;
  bool has_timer = false;
  Clock::time_point impatient_until;

  /// Whether the devices that have ended should wait for the others.
  bool is_worth_waiting(const Run& run) {
    const auto now = Clock::now();
    if (run.failure || run.ended == run.devices) return false;
    if (run.ended < std::ssize(run.calls)) return now < run.first_end + kWaitForEnd;
    if (now < impatient_until) return false;
    if (now < run.first_end + kWaitForStart) return true;
    impatient_until = now + kWhileImpatient;
    return false;
  }

  Run& operator[](std::int64_t id) {
    if (by_id.size() >= kMaxKept && !by_id.contains(id)) {
      const auto oldest =
          std::ranges::min_element(by_id, {}, [](const auto& each) { return each.second.started; });
      if (oldest->second.waiters.empty()) by_id.erase(oldest);
    }
    return by_id[id];
  }
};

inline Runs& runs = *new Runs;  // Its timer may outlive `main`.

inline void release_overdue_waiters() {
  for (bool is_needed = true; is_needed;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::vector<Waiter> ready;
    {
      const std::lock_guard lock(runs.mutex);
      is_needed = false;
      for (auto& [_, run] : runs.by_id) {
        if (!run.waiters.empty() && !runs.is_worth_waiting(run)) run.move_waiters(ready);
        is_needed |= !run.waiters.empty();
      }
      runs.has_timer = is_needed;
    }
    for (const Waiter& each : ready) each.release();
  }
}

inline void spoil_results(const XLA_FFI_CallFrame& frame) {
  for (const XLA_FFI_Buffer* result : xla::results(frame)) {
    const xla::Dtype* const dtype = xla::find_dtype(result->dtype);
    if (!dtype) continue;
    const std::int64_t bytes = xla::bytes_of(*result);
    const bool is_float =
        dtype->name.find("float") != std::string_view::npos || dtype->name.starts_with("complex");
    if (bytes > 0) std::memset(result->data, is_float ? 0xff : 0, bytes);
  }
}

/// Throws if the run has gone on for too long after its failure.
inline bool may_run(const XLA_FFI_CallFrame& frame, std::int64_t id) {
  const bool is_effect = std::ranges::any_of(xla::operands(frame), [](const XLA_FFI_Buffer* each) {
    return each->dtype == XLA_FFI_DataType_TOKEN;
  });
  const int device = xla::device_ordinal(frame);
  const std::lock_guard lock(runs.mutex);
  Run& run = runs[id];
  run.calls.try_emplace(device);
  if (is_effect) return !run.failure;
  if (run.gives_up(device)) throw std::runtime_error(run.failure.value_or(""));
  // What each device computes for itself must stay the same on all, as it may steer a loop.
  return true;
}

inline std::atomic<XLA_FFI_Handler*> wrapped[kMaxHandlers];

[[gnu::noinline]] inline XLA_FFI_Error* run_deferring(XLA_FFI_CallFrame* frame, int slot) {
  XLA_FFI_Handler* const execute = wrapped[slot];
  if (xla::asks_for_metadata(*frame)) return execute(frame);
  return xla::guarded(frame->api, [&] {
    const std::int64_t id = xla::run_id(*frame);
    if (may_run(*frame, id)) {
      XLA_FFI_Error* const error = execute(frame);
      if (!error) return;
      const std::string message = xla::take_message(frame->api, error);
      const std::lock_guard lock(runs.mutex);
      runs[id].fail(message);
    }
    spoil_results(*frame);
  });
}

/// A handler that runs `execute`. If that fails, it keeps the error for `end_run`, and gives NaN
/// for floats and zero for the rest. Null if there are too many.
inline XLA_FFI_Handler* deferring(XLA_FFI_Handler* execute) {
  for (int slot = 0; slot < kMaxHandlers; ++slot) {
    XLA_FFI_Handler* held = nullptr;
    if (wrapped[slot].compare_exchange_strong(held, execute) || held == execute) {
      return xla::kSlotHandlers<run_deferring, kMaxHandlers>[slot];
    }
  }
  return nullptr;
}

/// Gives 1 as an `int32` if a call of this run has failed in this process, and else 0.
inline XLA_FFI_Error* run_status(XLA_FFI_CallFrame* frame) {
  return xla::serve(frame, [&] {
    const std::int64_t id = xla::run_id(*frame);
    const std::lock_guard lock(runs.mutex);
    *static_cast<std::int32_t*>(xla::results(*frame)[0]->data) = runs[id].failure.has_value();
  });
}

/// Waits for the others of this process's `devices`, and raises the failure of any. If they have
/// `agreed`, its operand is the greatest `run_status` of all processes.
inline XLA_FFI_Error* end_run(XLA_FFI_CallFrame* frame) {
  std::vector<Waiter> ready;
  XLA_FFI_Error* const error = xla::serve(frame, [&] {
    const std::int64_t id = xla::run_id(*frame);
    const int devices = std::stoi(std::string(xla::string_attribute(frame->attrs, "devices")));
    const int device = xla::device_ordinal(*frame);
    const bool is_agreed = xla::string_attribute(frame->attrs, "agreed") == "yes";
    const std::lock_guard lock(runs.mutex);
    Run& run = runs[id];
    if (is_agreed && *static_cast<const std::int32_t*>(xla::operands(*frame)[0]->data)) {
      run.fail("ferrule: an op failed on a device of another process, which has its message");
    }
    const std::optional<std::string> failure = run.failure;
    run.devices = devices;
    run.calls.try_emplace(device);
    if (++run.ended == 1) run.first_end = Clock::now();
    if (is_agreed || !runs.is_worth_waiting(run)) {
      run.move_waiters(ready);
      if (run.ended == devices) runs.by_id.erase(id);
    } else {
      // Not a blocking wait, which could take the thread that another device needs.
      if (!runs.has_timer) std::thread(release_overdue_waiters).detach();
      runs.has_timer = true;
      const auto made = xla::ask(frame->api, frame->api->XLA_FFI_Future_Create);
      frame->future = run.waiters.emplace_back(Waiter{frame->api, made.future}).future;
    }
    if (failure) throw std::runtime_error(*failure);
  });
  for (const Waiter& each : ready) each.release();
  return error;
}

}  // namespace ferrule::runtime
