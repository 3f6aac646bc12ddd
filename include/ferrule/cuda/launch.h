// Runs a kernel's invocations on CUDA, each on a group of threads. For code that is built as it is
// written, that is one thread or, with a Team, a block.
//
// A call queues the same work whatever its arrays hold, and neither allocates nor waits, so XLA
// may record it into a graph.

#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/cuda/buffers.h"
#include "ferrule/cuda/cursors.h"
#include "ferrule/cuda/device.h"
#include "ferrule/cuda/space.h"
#include "ferrule/cuda/team_size.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cuda {

template <class Op, class Params = typename Op::Params>
struct Traits;

template <class Op, class... Params>
struct Traits<Op, glue::List<Params...>> {
  static constexpr int kRank = Op::Points::kSize;
  static constexpr bool kHasTeam = (std::is_same_v<Params, glue::TeamParam> || ...);
  static constexpr bool kHasText = (std::is_same_v<typename Params::Type, std::string_view> || ...);
  static constexpr bool kIsFlat = (Cursor<Op, Params>::kIsFlat && ...);
  static constexpr bool kHasPartialSums = (Cursor<Op, Params>::kHasPartialSum || ...);

  /// The threads of an invocation, or zero for a block of any size.
  static constexpr int kGroup = Op::kGroup > 0 ? Op::kGroup : kHasTeam ? 0 : 1;

  /// How many neighbouring invocations a thread runs: those whose elements fill 128 bits. Only
  /// large calls have builds that know an array to be dense.
  static constexpr int kWidest = std::max({0, Cursor<Op, Params>::kPackedBytes...});
  static constexpr bool kPacks = kGroup == 1 && (Cursor<Op, Params>::kIsElementwise && ...);
  static constexpr int kAhead = kPacks && kWidest > 0 ? 16 / std::max(kWidest, 2) : 1;
};

/// A cursor with its address and its thread's state.
template <class C, int Ahead>
struct Bound {
  const C& cursor;
  typename C::Memory* data;
  typename C::template State<Ahead> state;
};

template <class Op, int Rank, class... Bounds>
__device__ __forceinline__ void run_invocation(Op& code, const Space<Rank>& space,
                                               std::int64_t invocation, bool runs,
                                               const Worker& worker, Bounds&... each) {
  const auto place = space.template locate<Traits<Op>::kIsFlat>(invocation);
  (each.cursor.begin(each.data, each.state, place), ...);
  if (!runs) return;
  if constexpr (Op::kIsCompiled) {
    code.call(worker, each.cursor.at(each.data, each.state, place, worker)...);
  } else {
    Op::call(each.cursor.at(each.data, each.state, place, worker)...);
  }
}

// All threads of a block go through the loop together, also those that have nothing left to run.
template <class Op, int Rank, class... Bounds>
__device__ __forceinline__ void run_thread(const Space<Rank>& space, Bounds&&... each) {
  using Kernel = Traits<Op>;
  constexpr int kAhead = Kernel::kAhead, kGroup = Kernel::kGroup;
  const unsigned group = kGroup > 0 ? kGroup : blockDim.x;
  const std::int64_t width = kGroup > 0 ? blockDim.x / group : 1;
  const std::int64_t own = kGroup > 0 ? threadIdx.x / group : 0;
  Teammate teammate;
  const Worker worker{blockIdx.x * width + own, space.workers,
                      Kernel::kHasTeam ? &teammate : nullptr, false, space.met};
  Op code;
  if constexpr (Op::kIsCompiled) code.start();

#pragma unroll 1
  for (std::int64_t first = blockIdx.x * width * kAhead; first < space.count;
       first += space.workers * kAhead) {
    if constexpr (kAhead > 1) {
      if (space.is_aligned && first + width * kAhead <= space.count) {
        const std::int64_t start = first + own * kAhead;
        const Worker packed{worker.slot, worker.slots, nullptr, true};
        (each.cursor.fetch(each.data, each.state, start), ...);
#pragma unroll(Op::kIsBrief ? kAhead : 1)
        for (int step = 0; step < kAhead; ++step) {
          run_invocation(code, space, start + step, true, packed, each...);
          (each.cursor.end(each.state), ...);
        }
        (each.cursor.put(each.data, each.state, start), ...);
        continue;
      }
    }
#pragma unroll 1
    for (int step = 0; step < kAhead; ++step) {
      const std::int64_t invocation = first + step * width + own;
      const bool runs = invocation < space.count && worker.slot < space.workers;
      run_invocation(code, space, Kernel::kHasPartialSums && !runs ? first : invocation, runs,
                     worker, each...);
    }
  }
  if constexpr (Op::kResident > 0)
    code.finish(worker, each.cursor.at(each.data, each.state, Place<Rank>{}, worker)...);
  (each.cursor.finish(each.state), ...);
}

template <class Op, class... Cursors>
__global__ void __launch_bounds__(Op::kBlock)
    kernel(const Space<Traits<Op>::kRank> space, const Cursors... cursors,
           typename Cursors::Memory*... data) {
  if (Op::kOnlyIfMet && space.met && !*space.met) return;
  run_thread<Op>(space, Bound<Cursors, Traits<Op>::kAhead>{cursors, data, {}}...);
}

template <class Op, class Params = typename Op::Params, class Points = typename Op::Points>
struct Launcher;

template <class Op, class... Params, class... Extents>
struct Launcher<Op, glue::List<Params...>, glue::List<Extents...>> {
  using Kernel = Traits<Op, glue::List<Params...>>;

  static auto function() { return kernel<Op, Cursor<Op, Params>...>; }

  static int team_size(const Buffers& buffers, std::int64_t points) {
    TeamSize size(points, Kernel::kRank > 0);
    for (int i = 0; i < buffers.count(); ++i) {
      const Role role = buffers[i].role;
      if (i != Op::kTape)
        size.add(buffers[i].member_size, role == Role::sum, role == Role::scratch);
    }
    return size.threads();
  }

  /// Smaller blocks spread a short call over more processors.
  static int block_size(const Device& device, std::int64_t workers) {
    int threads = kUsualBlock;
    while (threads > kWarp && workers < std::int64_t{2} * threads * device.processors()) {
      threads /= 2;
    }
    return threads;
  }

  static void launch(Buffers& buffers, const Device& device, std::int64_t invocations,
                     std::int64_t slots, unsigned* met) {
    const FerruleCall& call = buffers.call();
    Space<Kernel::kRank> space{.met = met, .grid = {Divisor(Extents::of(call.extents))...}};
    const std::int64_t points = (std::int64_t{1} * ... * Extents::of(call.extents));
    std::int64_t launches = 1;
    space.count = invocations == 0 ? 0 : points;
    space.is_nested = call.batch_rank > 1;
    for (std::int64_t inner = 0; inner < call.batch_rank; ++inner) {
      const std::int64_t length = call.batch[call.batch_rank - 1 - inner];
      if (inner < kAxes - 1 && space.is_nested) space.batch[inner] = Divisor(length);
      (inner < kAxes ? space.count : launches) *= length;
    }
    // An empty call launches too, as some versions of XLA refuse to record nothing.
    if (invocations == 0) launches = 1;
    if (Op::kIsSingle && launches * space.count > points)
      refuse("this build is for one batch member");

    space.is_aligned = launches == 1 || space.count % Kernel::kAhead == 0;
    for (int i = 0; i < buffers.count(); ++i)
      space.is_aligned &= reinterpret_cast<std::uintptr_t>(buffers[i].data) % 16 == 0;
    if (Op::kGroup > 1 && !space.is_aligned)  // XLA aligns its buffers.
      refuse("an array is not aligned to 16 bytes");
    const std::int64_t wanted = least(divide_up(space.count, Kernel::kAhead), slots);
    const int usual = Kernel::kHasTeam ? team_size(buffers, points) : block_size(device, wanted);
    const int threads = Op::kBlock > 0 ? Op::kBlock : std::min(usual, device.largest_block());
    const std::int64_t width = Kernel::kGroup == 0 ? 1 : threads / most(Kernel::kGroup, 1);
    // Each block ends in atomics for its partial sums, so there are not many more than fit.
    const int resident = Op::kResident > 0 ? Op::kResident : Kernel::kHasPartialSums ? 4096 : 0;
    const std::int64_t limit =
        resident > 0 ? device.processors() * most(resident / threads, 1) : INT32_MAX;
    const std::int64_t blocks = most(least(divide_up(wanted, width), limit), 1);
    space.workers = least(blocks * width, slots);

    for (std::int64_t outer = 0; outer < launches; ++outer) {
      kernel<Op, Cursor<Op, Params>...>
          <<<static_cast<unsigned>(blocks), threads, 0, stream_of(call)>>>(
              space, Cursor<Op, Params>(buffers)...,
              Cursor<Op, Params>::address(buffers, outer)...);
      check(cudaGetLastError(), "the launch failed");
    }
  }
};

/// Other code for the parameters of an op.
template <class Op, class Code>
struct Stage : Code {
  using Params = typename Op::Params;
  using Points = typename Op::Points;
  static constexpr bool kOwnsMember = Op::kOwnsMember;
  static constexpr const auto& kNames = Op::kNames;
  static constexpr std::string_view kSelfCleared = Op::kSelfCleared, kMaxima = Op::kMaxima;
};

template <class Op, class Codes = typename Op::Stages>
struct Launch;

template <class Op, class... Codes>
struct Launch<Op, glue::List<Codes...>> {
  static void run(const FerruleCall* call, std::int64_t /*begin*/, std::int64_t invocations) {
    const auto work = [=](Buffers& buffers, const Device& device) {
      if constexpr (Traits<Op>::kHasText) buffers.upload_statics();
      unsigned* const met = sizeof...(Codes) > 0 ? buffers.take_flag() : nullptr;
      const std::int64_t slots = least(buffers.place_scratch(16), Op::kInTurn ? 1 : INT64_MAX);
      Launcher<Op>::launch(buffers, device, invocations, slots, met);
      (Launcher<Stage<Op, Codes>>::launch(buffers, device, invocations, slots, met), ...);
    };
    run_call<Op>(typename Op::Params{}, *call, work, Launcher<Op>::function(),
                 Launcher<Stage<Op, Codes>>::function()...);
  }
};

}  // namespace ferrule::detail::cuda
