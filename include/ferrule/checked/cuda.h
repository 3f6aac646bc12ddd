// Runs an op's CUDA code under a Watch, on the simulator. A GPU checks indices alone.
//
// A kernel's invocations take turns in any order, so its results are watched whole, and judged when
// the call ends. Whatever one invocation has to itself is watched for that invocation.

#ifndef FERRULE_CHECKED_CUDA_H_
#define FERRULE_CHECKED_CUDA_H_

#include "ferrule/abi.h"

#if defined(FERRULE_CUDASIM)

#include <cstddef>
#include <type_traits>

#include "ferrule/checked/watch.h"
#include "ferrule/cpu/failure.h"
#include "ferrule/cuda/block.h"
#include "ferrule/glue.h"

namespace ferrule::detail::checked::on_cuda {

class Simulation {
 public:
  Simulation(const FerruleCall& call, Kind kind, const Parameter* arrays, int count,
             const Parameter& grid, Shadow* shadows)
      : call_(call),
        kind_(kind),
        arrays_(arrays),
        count_(count),
        grid_(grid),
        watch_(call, grid, shadows, kind != Kind::effect, leave_thread) {
    for (int i = 0; i < count; ++i) {
      const Parameter& array = arrays[i];
      if (array.role == Role::in || array.role == Role::sum) continue;
      if (array.role == Role::inout && grid.size() <= 1) continue;
      const bool whole = is_whole(array);
      shadows[watch_.count++].allocate(array, whole ? call.sizes[i] : array.size(),
                                       whole && grid.size() > 1);
    }
  }

  /// Runs the whole call, and again while a fault may be chance.
  void run(FerruleRun loop, int64_t begin, int64_t end) {
    Zeroed<unsigned char> initial;
    initial.allocate(exchange(nullptr, false));
    exchange(initial.items, false);
    for (;; exchange(initial.items, true)) {
      begun_ = 0;
      for (Shadow* shadow = watch_.shadows; shadow != watch_.shadows + watch_.count; ++shadow) {
        if (is_whole(*shadow->parameter)) shadow->reset(call_.data[shadow->parameter - arrays_]);
      }
      current = this;
      cudasim::listen(hear);
      loop(&call_, begin, end);
      cudasim::listen(nullptr);
      current = nullptr;
      if (kind_ == Kind::kernel) watch_.end_run();
      if (!watch_.take_doubt()) break;
    }
  }

  void begin_invocation() { ++begun_; }

  template <class Other>
  void bind(Other, const auto&) {}

  template <Role R, class T, int Slot, glue::Stride S, class... Extents>
  requires(R == Role::out || R == Role::scratch) void bind(glue::Array<R, T, Slot, S, Extents...>,
                                                           const auto& argument) {
    if (is_whole(arrays_[Slot])) return;
    Shadow* shadow = watch_.shadows;
    while (shadow->parameter != arrays_ + Slot) ++shadow;
    if constexpr (sizeof...(Extents) == 0) {
      shadow->reset(const_cast<T*>(&argument), begun_);
    } else {
      shadow->reset(argument.data(), begun_);
    }
  }

  template <class Other>
  void locate(Other, const auto&) {}

  template <class... Extents>
  void locate(glue::Grid<Extents...>, const auto& at) {
    int64_t point = 0;
    for (int axis = 0; axis < grid_.rank; ++axis) point = point * grid_.extents[axis] + at[axis];
    invocations_[threadIdx.x] = invocation_at(point);
  }

  void end_invocation() {
    if (kind_ == Kind::kernel) return;
    watch_.end_run();
    if (watch_.failed()) throw std::exception();  // The call already has its message.
  }

  static inline thread_local Simulation* current = nullptr;

 private:
  FERRULE_UNSEEN static void hear(const volatile void* address, std::size_t bytes, bool reads,
                                  bool writes, bool atomic) {
    Simulation& self = *current;
    self.watch_.invocation = self.invocations_[cudasim::position.thread.x % cuda::kMaxBlock];
    if (reads) self.watch_.see(address, static_cast<int64_t>(bytes), false, atomic);
    if (writes) self.watch_.see(address, static_cast<int64_t>(bytes), true, atomic);
  }

  static void leave_thread() {
    if (cudasim::on_device()) cuda::exit_thread();
  }

  bool is_whole(const Parameter& array) const {
    return kind_ == Kind::kernel && array.role != Role::scratch;
  }

  /// Keeps or restores the arrays that a run starts from. Returns their bytes.
  int64_t exchange(unsigned char* kept, bool restores) const {
    int64_t used = 0;
    for (int i = 0; i < count_; ++i) {
      if (arrays_[i].role != Role::inout && arrays_[i].role != Role::sum) continue;
      const int64_t bytes = call_.sizes[i] * arrays_[i].stored_width;
      if (kept && bytes > 0) {
        void *const array = call_.data[i], *const copy = kept + used;
        __builtin_memcpy(restores ? array : copy, restores ? copy : array, bytes);
      }
      used += bytes;
    }
    return used;
  }

  const FerruleCall& call_;
  Kind kind_;
  const Parameter* arrays_;
  int count_;
  const Parameter& grid_;
  Watch watch_;
  Invocation begun_ = 0;
  Invocation invocations_[cuda::kMaxBlock] = {};  // That of each thread of the running block.
};

template <class Op, class Params = typename Op::Params>
struct Watched;

/// `Op`, for a launch loop that `run` calls.
template <class Op, class... Params>
struct Watched<Op, glue::List<Params...>> : Op {
  template <class... Arguments>
  [[gnu::noinline]] static void call(Arguments&&... arguments) {
    Simulation* const simulation = Simulation::current;
    if (!simulation) return invoke(arguments...);
    constexpr bool kHasTeam = (std::is_same_v<Params, glue::TeamParam> || ...);
    if constexpr (kHasTeam) cuda::barrier();
    (simulation->locate(Params{}, arguments), ...);
    if (!kHasTeam || threadIdx.x == 0) {
      simulation->begin_invocation();
      (simulation->bind(Params{}, arguments), ...);
    }
    if constexpr (kHasTeam) cuda::barrier();
    invoke(arguments...);
    simulation->end_invocation();
  }

 private:
  template <class... Arguments>
  [[gnu::noinline]] static void invoke(Arguments&... arguments) {
    Op::call(arguments...);
  }
};

/// A `FerruleRun`. `Run` is a launch loop of `Watched<Op>`.
template <class Op, FerruleRun Run, Kind K, bool WholeBatch>
void run(const FerruleCall* call, int64_t begin, int64_t end) {
  // A call without data only sets up. Under `ferrule.check` the simulator judges accesses itself.
  if (!call->data || !cudasim::listen(nullptr)) return Run(call, begin, end);
  cpu::report_exceptions(*call, [&] {
    const Parameters<Op> parameters(*call);
    constexpr int kCount = Parameters<Op>::kCount;
    Shadow shadows[kCount + 1];
    Simulation(*call, K, parameters.arrays, kCount, parameters.grid, shadows).run(Run, begin, end);
  });
}

}  // namespace ferrule::detail::checked::on_cuda

#else

#include "ferrule/checked/kind.h"

namespace ferrule::detail::checked::on_cuda {

template <class Op>
using Watched = Op;

template <class Op, FerruleRun Run, Kind K, bool WholeBatch>
inline constexpr FerruleRun run = Run;

}  // namespace ferrule::detail::checked::on_cuda

#endif

#endif  // FERRULE_CHECKED_CUDA_H_
