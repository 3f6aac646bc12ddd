// Context: what a function or an effect gets from the call, beside its parameters.

#pragma once

#include <cstdint>
#include <exception>
#include <new>
#include <string_view>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cpu/shared_sum.h"
#include "ferrule/state/fence.h"
#include "ferrule/state/key.h"

struct CUstream_st;  // A `cudaStream_t` points to this.

namespace ferrule {

class Context {
 public:
  /// For one run of the op's code. `sum_bytes` is the size of a member's sums, if they are on the
  /// host. `scalars` is where the parameters with no dims lie, if that is not in their arrays.
  Context(const FerruleCall& call, std::int64_t sum_bytes, std::string_view scalars = {})
      : call_(call), sum_bytes_(sum_bytes), scalars_(scalars) {}
  Context(const Context&) = delete;
  ~Context() {
    if (took_state_) call_.services->end_member(&call_);
  }

  /// XLA's `cudaStream_t` for this call; null on the CPU.
  CUstream_st* stream() const { return static_cast<CUstream_st*>(call_.stream); }

  /// The number of the device that this call runs on, among those of this process.
  int device() const { return static_cast<int>(call_.device); }

  /// The most threads that `parallel_for` uses.
  int thread_count() const { return static_cast<int>(call_.services->thread_count(&call_)); }

  /// Calls `f(i)` for each `i` in [0, count), in any order, on this thread and those of XLA's CPU
  /// pool. An exception stops the loop, and is thrown here once all threads have left it.
  template <class F>
  void parallel_for(std::int64_t count, F&& f) const {
    const auto range = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) f(std::int64_t{i});
    };
    if (count <= 0) return;
    if (sum_bytes_ == 0) return share(count, range);

    // With a Sum the cut follows from the count and the number of threads, never from timing.
    const detail::cpu::Lane outer = detail::cpu::this_lane;
    if (outer.call != &call_ || outer.in_loop) return range(0, count);
    const std::int64_t parts = parts_for(count), size = count / parts, longer = count % parts;
    const auto start = [=](std::int64_t part) {
      return size * part + (part < longer ? part : longer);
    };
    share(parts, [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t part = first; part < last; ++part) {
        const detail::cpu::LaneScope lane({&call_, static_cast<int>(part), true});
        range(start(part), start(part + 1));
      }
    });
  }

  /// A `State(arguments...)` that is kept for later calls of this library with the same device and
  /// the same values. No other call can use it meanwhile. It may be dropped between any two calls.
  /// With a pointer into this call's arrays or stack, it lasts only until the op's code returns.
  template <class State, class... Arguments>
  State& state(Arguments&&... arguments) const {
    using Kept = detail::Kept<std::remove_cv_t<State>>;
    detail::StateKey key;
    key.push(detail::type_word<Kept>());
    (key.add(arguments), ...);
    // An address on the stack, as `this` is, tells the runtime not to keep the state.
    if (key.has_address_in(scalars_.data(), scalars_.size())) key.add(this);
    const auto make = [&](FerruleState* state) {
      *state = Kept::make(static_cast<Arguments&&>(arguments)...);
    };
    __atomic_store_n(&took_state_, true, __ATOMIC_RELAXED);
    Kept* kept = nullptr;
    guarded<void, FerruleState*>(make, [&](auto run, void* self) {
      void* const taken = call_.services->take_state(&call_, key.words(), key.size(), run, self);
      kept = static_cast<Kept*>(taken);
    });
    if (!kept) throw std::bad_alloc();
    kept->fence.enter(call_.stream);
    return kept->state;
  }

 private:
  /// Gives `service` a C function that does `work`, and its first argument. That is safe on several
  /// threads at once, and returns whether `work` came to its end. An exception is carried around
  /// the runtime, whose C interface none may cross.
  template <class Result, class... Arguments, class Work, class Service>
  void guarded(Work work, Service service) const {
    bool failed = false;
    std::exception_ptr error;
    auto attempt = [&](Arguments... arguments) noexcept {
      try {
        detail::cpu::Exit exit(&call_, call_.services, true);
        exit.run([&] { work(arguments...); });
        return true;
      } catch (...) {
        if (!__atomic_exchange_n(&failed, true, __ATOMIC_RELAXED)) error = std::current_exception();
        return false;
      }
    };
    const auto run = [](void* self, Arguments... arguments) {
      return static_cast<Result>((*static_cast<decltype(attempt)*>(self))(arguments...));
    };
    service(+run, &attempt);
    if (failed) std::rethrow_exception(error);
  }

  template <class Range>
  void share(std::int64_t count, Range range) const {
    static std::int64_t cost = 0;
    guarded<int, std::int64_t, std::int64_t>(range, [&](auto run, void* self) {
      call_.services->parallel_for(&call_, count, run, self, &cost);
    });
  }

  /// Each part after the first costs a copy of the sums. More parts than threads even out work.
  std::int64_t parts_for(std::int64_t count) const {
    constexpr std::int64_t kSmallBytes = 32 << 10, kMaxBytes = 64 << 20;
    const std::int64_t threads = thread_count();
    const std::int64_t limits[] = {threads > 1 && sum_bytes_ <= kSmallBytes ? 4 * threads : threads,
                                   1 + kMaxBytes / sum_bytes_, detail::cpu::kMaxParts};
    for (const std::int64_t limit : limits) count = limit < count ? limit : count;
    return count;
  }

  const FerruleCall& call_;
  std::int64_t sum_bytes_;
  std::string_view scalars_;
  mutable bool took_state_ = false;
};

}  // namespace ferrule
