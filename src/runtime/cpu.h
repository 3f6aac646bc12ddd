// Running a call on the CPU.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/call.h"
#include "runtime/pace.h"
#include "runtime/sums.h"
#include "runtime/threads.h"
#include "runtime/walk.h"

namespace ferrule::runtime {

// Where there are many invocations, a piece is whole vectors and whole cache lines.
inline constexpr int64_t kAlignedUnit = 64;
inline constexpr int64_t kSliceBytes = 256 << 10;
// Clearing less than this takes no longer than waking a thread.
inline constexpr int64_t kClearedByAThread = 1 << 20;

template <class T>
bool has_nan(const void* data, int64_t bytes) {
  const T* const numbers = static_cast<const T*>(data);
  std::conditional_t<sizeof(T) == 4, std::int32_t, int64_t> found = 0;
  for (int64_t i = 0; i < bytes / int64_t{sizeof(T)}; ++i)
    found |= numbers[i] != numbers[i] ? -1 : 0;
  return found != 0;
}

/// A derivative's floats are all of 32 or 64 bits.
inline bool gives_nan(const Call& call) {
  for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
    const ArrayPlan& array = call.plan.arrays[i];
    const std::string_view type = array.result < 0 ? "" : call.layout.arrays[i].dtype->name;
    if ((type == "float32" || type == "complex64") && has_nan<float>(call.buffer(i), array.bytes))
      return true;
    if ((type == "float64" || type == "complex128") && has_nan<double>(call.buffer(i), array.bytes))
      return true;
  }
  return false;
}

/// Calls `work(slice)` for each slice, on up to `threads` threads.
template <class Work>
void share_slices(const Call& call, int64_t threads, int64_t slices, Work work) {
  std::atomic<int64_t> next = 0;
  share_work(call.frame, std::min(threads, slices) - 1, {}, [&] {
    for (int64_t slice = 0; (slice = next++) < slices;) work(slice);
  });
}

/// Runs calls that have one plan. Several threads may use it at once.
class CpuRunner {
 public:
  CpuRunner(const Program& program, const Plan& plan, const XLA_FFI_CallFrame& frame)
      : threads_(program.layout.parallel ? pool_size(frame) : 1),
        route_(program.layout, plan),
        sums_(program, plan, threads_),
        unit_(sums_.arrays.empty() ? 1 : std::max<int64_t>(plan.invocations / sums_.owners, 1)) {
    if (unit_ == 1) {
      const bool many = plan.invocations >= 16 * kAlignedUnit * threads_;
      const FerruleCall shapes = route_.with_shapes({});
      const bool in_turn = program.code.runs_in_turn && program.code.runs_in_turn(&shapes);
      unit_ = std::max(in_turn ? 1 : program.layout.grain, many ? kAlignedUnit : 1);
    }
    int64_t cleared_bytes = 0;
    for (int i = 0; i < std::ssize(plan.arrays); ++i) {
      const ArrayPlan& array = plan.arrays[i];
      if (array.operand >= 0 && array.result >= 0) in_place_.push_back(i);
      const bool is_out = program.layout.arrays[i].role == Role::out;
      if (is_out ? is_marked(program.code.entry.self_cleared, i) : !sums_.is_cleared[i]) continue;
      if (array.bytes == 0) continue;
      cleared_.push_back(i);
      cleared_bytes += array.bytes;
    }
    if (const int64_t wanted = cleared_bytes / kClearedByAThread; wanted > 1) {
      clearing_threads_ = std::min(pool_size(frame), wanted);
    }
    is_one_run_ = route_.is_direct() && in_place_.empty() && sums_.arrays.empty() &&
                  !program.code.check && plan.invocations > 0 &&
                  (threads_ == 1 || plan.invocations <= unit_);
  }

  /// Reports failures to `call`, or throws.
  void run(Call& call) {
    if (call.code.entry.hasty && in_place_.empty()) {
      call.running = call.code.entry.hasty;
      run_once(call);
      if (call.failed() || !gives_nan(call)) return;
      call.running = call.code.entry.run;
    }
    run_once(call);
  }

 private:
  void run_once(Call& call) {
    if (!call.layout.parallel) call.device = xla::device_ordinal(call.frame);
    void* buffers[kMaxArrays];
    for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) buffers[i] = call.buffer(i);
    clear(call);
    if (is_one_run_) return route_.run(call, buffers, 0, call.plan.invocations);
    const auto copies = in_place_.empty() ? std::vector<Memory>() : start_in_place(call, buffers);
    run_and_add_up(call, buffers);
    if (!call.code.check || call.failed()) return;
    call.running = call.code.check->run;
    run_ranges(call, buffers, checking_pace_);
    call.running = call.code.turns->run;
    if (call.forget_failure()) run_ranges(call, buffers, turns_pace_);
  }

  void run_and_add_up(Call& call, void** buffers) {
    if (sums_.arrays.empty()) return run_ranges(call, buffers, pace_);
    const Sums sums(call, sums_);
    sums.start(0, buffers, false);
    if (sums_.parts > 1) {
      run_parts(call, buffers, sums);
    } else {
      sums.start(0, buffers, true);
      run_ranges(call, buffers, pace_);
    }
    if (!call.failed()) finish(call, sums);
  }

  void clear(const Call& call) const {
    if (cleared_.empty()) return;
    const int64_t slices = clearing_threads_ == 1 ? 1 : 4 * clearing_threads_;
    share_slices(call, clearing_threads_, slices, [&](int64_t slice) {
      for (const int i : cleared_) {
        const int64_t bytes = call.plan.arrays[i].bytes;
        const int64_t length = whole_lines(divide_up(bytes, slices)), begin = slice * length;
        if (begin >= bytes) continue;
        std::memset(static_cast<char*>(call.buffer(i)) + begin, 0, std::min(length, bytes - begin));
      }
    });
  }

  // XLA normally makes the operand and the result of an InOut one buffer, and keeps that apart from
  // the inputs. The first fails under its partitioner, and neither is checked for a direct call.
  std::vector<Memory> start_in_place(const Call& call, void** buffers) const {
    const auto bytes = [&](std::size_t i) { return call.plan.arrays[i].bytes; };
    std::vector<Memory> copies;
    for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
      if (call.layout.arrays[i].role != Role::in || bytes(i) == 0) continue;
      if (std::ranges::none_of(in_place_, [&](int j) { return call.buffer(j) == buffers[i]; }))
        continue;
      copies.emplace_back(bytes(i), "an argument that is also updated in place");
      buffers[i] = std::memcpy(copies.back().data(), buffers[i], bytes(i));
    }
    for (const int i : in_place_) {
      if (call.layout.arrays[i].role == Role::inout && call.operand(i) != buffers[i] && bytes(i)) {
        std::memcpy(buffers[i], call.operand(i), bytes(i));
      }
    }
    return copies;
  }

  void run_ranges(Call& call, void* const* buffers, Pace& pace) {
    const int64_t count = call.plan.invocations;
    if (count == 0) {
      if (route_.runs_empty) Walker(call, route_).run(buffers, 0, 0);
      return;
    }
    const int64_t units = unit_ == 1 ? count : divide_up(count, unit_);
    std::atomic<int64_t> next = 0;
    run_paced(call, pace, units, [&](Walker& walker, bool shared) {
      if (!shared) return walker.run(buffers, 0, count);
      int64_t begin = 0, end = 0;
      while (!call.failed() && claim(next, units, threads_, begin, end)) {
        walker.run(buffers, begin * unit_, end == units ? count : end * unit_);
      }
    });
  }

  void run_parts(Call& call, void* const* buffers, const Sums& sums) {
    const int64_t count = call.plan.invocations, parts = sums_.parts;
    const auto boundary = [&](int64_t part) {
      return count / parts * part + std::min(part, count % parts);
    };
    std::atomic<int64_t> next = 0;
    run_paced(call, pace_, parts, [&](Walker& walker, bool) {
      void* own[kMaxArrays];
      std::copy_n(buffers, call.plan.arrays.size(), own);
      for (int64_t part = 0; !call.failed() && (part = next++) < parts;) {
        sums.start(part, own, true);
        walker.run(own, boundary(part), boundary(part + 1));
      }
    });
  }

  void finish(const Call& call, const Sums& sums) const {
    const int64_t bytes = sums_.shadow_bytes + (sums_.parts - 1) * sums_.copy_bytes;
    if (bytes == 0) return;
    const int64_t slices = std::min(divide_up(bytes, kSliceBytes), 4 * threads_);
    share_slices(call, threads_, slices, [&](int64_t slice) { sums.finish(slice, slices); });
  }

  /// Calls `work(walker, shared)` on this thread alone, or on several if that is worth it.
  template <class Work>
  void run_paced(Call& call, Pace& pace, int64_t pieces, Work work) {
    const int64_t helpers = std::min(threads_, pieces) - 1;
    const Pace::Advice advice = helpers > 0 ? pace.advise() : Pace::Advice{};
    if (!advice.measure) {
      Walker walker(call, route_);
      return work(walker, false);
    }
    std::atomic<Clock::rep> busy = 0;
    share_work(call.frame, advice.share ? helpers : 0, advice.delay, [&] {
      try {
        const auto start = Clock::now();
        Walker walker(call, route_);
        work(walker, advice.share);
        busy += (Clock::now() - start).count();
      } catch (const std::exception& error) {
        call.fail(error.what());
      }
    });
    pace.record(Clock::duration(busy));
  }

  int64_t threads_;
  Route route_;
  SumPlan sums_;
  std::vector<int> cleared_;  // The results that start at zero, unless the code clears them.
  int64_t clearing_threads_ = 1;
  std::vector<int> in_place_;  // The arrays that have both an operand and a result.
  int64_t unit_;               // Threads take whole multiples of this many invocations.
  bool is_one_run_;            // There is nothing to copy or add up, and nothing to share.
  Pace pace_, checking_pace_, turns_pace_;
};

}  // namespace ferrule::runtime
