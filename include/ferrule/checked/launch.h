// Runs an op on the CPU under a Watch, through the launch loop that an unchecked build has.
//
// Only invocations of one batch member can reach the same element. The runtime therefore hands out
// whole members, and each is judged when its last invocation ends.

#ifndef FERRULE_CHECKED_LAUNCH_H_
#define FERRULE_CHECKED_LAUNCH_H_

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/checked/watch.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/glue.h"

#if defined(FERRULE_CHECKED_HOOKS)
#include "ferrule/checked/hooks.h"
#endif

namespace ferrule::detail::checked {

/// Takes a range of members through a launch loop, which tells it of each invocation.
class Members {
 public:
  /// The launch loop, and what it runs.
  struct Loop {
    FerruleRun run;
    Kind kind;
    bool whole_batch;
  };

  Members(const FerruleCall& call, const Loop& loop, const Parameter* arrays, int count,
          const Parameter& grid, Shadow* shadows)
      : call_(call),
        loop_(loop),
        arrays_(arrays),
        count_(count),
        points_(grid.size()),
        watch_(call, grid, shadows, loop.kind != Kind::effect,
               loop.kind == Kind::kernel ? leave_kernel : nullptr) {
    call_.user = this;
    call_.fail = [](const FerruleCall* failed, const char* message) {
      static_cast<Members*>(failed->user)->watch_.fail(message);
    };
    int64_t kept = 0;
    for (int i = 0; i < count; ++i) {
      const Parameter& array = arrays[i];
      if (array.role == Role::in || array.role == Role::sum) continue;
      const bool is_contested = points_ > 1 && array.role != Role::scratch;
      if (array.role == Role::inout) kept += array.size() * array.width;
      shadows[watch_.count++].allocate(array, array.size(), is_contested);
    }
    if (loop.kind != Kind::effect) initial_.allocate(kept);
  }

  void run(int64_t begin, int64_t end) {
    Members* const outer = current;
    const Observing nobody(nullptr);
    current = this;
    member_ = begin;
    if (points_ > 0) {
      loop_.run(&call_, begin * points_, end * points_);
    } else if (begin < end) {
      begin_member();
      watch_.end_run();
      while (watch_.take_doubt()) begin_member(), watch_.end_run();
    }
    current = outer;
  }

  void begin_invocation() {
    if (point_ == 0) begin_member();
    for (Shadow* shadow = watch_.shadows; shadow != watch_.shadows + watch_.count; ++shadow) {
      if (shadow->parameter->role == Role::scratch)
        shadow->reset(member_of(*shadow->parameter), invocation_at(point_));
    }
    watch_.invocation = invocation_at(point_);
    observer = &watch_;
  }

  void end_invocation() {
    observer = nullptr;
    if (++point_ == points_) end_member();
    if (!watch_.failed()) return;
    if (loop_.kind == Kind::kernel) leave_kernel();
    throw std::exception();  // The call already has its message.
  }

  static inline thread_local Members* current = nullptr;

 private:
  [[noreturn]] static void leave_kernel() { std::longjmp(cpu::kernel_exit->target, 1); }

  unsigned char* member_of(const Parameter& array) const {
    const int64_t slot = &array - arrays_;
    return static_cast<unsigned char*>(call_.data[slot]) +
           member_ * call_.strides[slot] * array.width;
  }

  void begin_member() {
    unsigned char* kept = initial_.items;
    for (Shadow* shadow = watch_.shadows; shadow != watch_.shadows + watch_.count; ++shadow) {
      const Role role = shadow->parameter->role;
      if (role != Role::scratch) shadow->reset(member_of(*shadow->parameter));
      if (role != Role::inout || !kept || shadow->bytes == 0) continue;
      __builtin_memcpy(repeating_ ? shadow->data : kept, repeating_ ? kept : shadow->data,
                       shadow->bytes);
      kept += shadow->bytes;
    }
  }

  void end_member() {
    point_ = 0;
    watch_.end_run();
    if (repeating_) return;
    while (watch_.take_doubt()) repeat();
    for (int i = 0; i < watch_.count; ++i) watch_.shadows[i].forget_strikes();
    ++member_;
  }

  /// Runs the member again. Its sums are already added, so they go elsewhere this time.
  void repeat() {
    Zeroed<void*> data;
    Zeroed<unsigned char> sums;
    int64_t bytes = 0;
    for (int i = 0; i < count_; ++i) {
      const int64_t needed =
          arrays_[i].role == Role::sum ? arrays_[i].size() * arrays_[i].width : 0;
      if (needed > bytes) bytes = needed;
    }
    data.allocate(count_);
    sums.allocate(bytes);
    for (int i = 0; i < count_; ++i) {
      data.items[i] = arrays_[i].role == Role::sum ? sums.items : member_of(arrays_[i]);
    }
    FerruleCall alone = call_;
    alone.data = data.items;
    cpu::KernelExit* const exit = cpu::kernel_exit;
    repeating_ = true;
    loop_.run(&alone, 0, loop_.whole_batch ? call_.batch[0] : points_);
    repeating_ = false;
    observer = nullptr;
    cpu::kernel_exit = exit;
  }

  FerruleCall call_;
  Loop loop_;
  const Parameter* arrays_;
  int count_;
  int64_t points_;
  Watch watch_;
  Zeroed<unsigned char> initial_;  // The member's `InOut` arrays, as they came.
  int64_t member_ = 0;
  int64_t point_ = 0;
  bool repeating_ = false;
};

/// `Op`, for a launch loop that `run` calls.
template <class Op>
struct Watched : Op {
  // The loop promises that nothing else touches the arrays, which is no longer so.
  template <class... Arguments>
  [[gnu::noinline]] static void call(Arguments&&... arguments) {
    Members& members = *Members::current;
    members.begin_invocation();
    invoke(arguments...);
    members.end_invocation();
  }

 private:
  template <class... Arguments>
  [[gnu::noinline]] static void invoke(Arguments&... arguments) {
    Op::call(arguments...);
  }
};

/// A `FerruleRun` for the members [begin, end). `Run` is a launch loop of `Watched<Op>`.
template <class Op, FerruleRun Run, Kind K, bool WholeBatch>
void run(const FerruleCall* call, int64_t begin, int64_t end) {
  cpu::report_exceptions(*call, [&] {
    const Parameters<Op> parameters(*call);
    constexpr int kCount = Parameters<Op>::kCount;
    Shadow shadows[kCount + 1];
    Members(*call, {Run, K, WholeBatch}, parameters.arrays, kCount, parameters.grid, shadows)
        .run(begin, end);
  });
}

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_LAUNCH_H_
