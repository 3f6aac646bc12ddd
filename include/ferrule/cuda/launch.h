// Runs a kernel's invocations on CUDA: a thread for each, or with a Team a block for each.
//
// A call queues the same work whatever its arrays hold, and neither allocates nor waits, so XLA
// may record it into a graph.

#ifndef FERRULE_CUDA_LAUNCH_H_
#define FERRULE_CUDA_LAUNCH_H_

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/cuda/buffers.h"
#include "ferrule/cuda/cursors.h"
#include "ferrule/cuda/device.h"
#include "ferrule/cuda/space.h"
#include "ferrule/glue.h"

namespace ferrule::detail::cuda {

template <class Op, class Params = typename Op::Params>
struct Traits;

template <class Op, class... Params>
struct Traits<Op, glue::List<Params...>> {
  using GridExtents = typename glue::FindGrid<Params...>::Type;

  template <class... Extents>
  static constexpr int rank(glue::List<Extents...>) {
    return sizeof...(Extents);
  }

  static constexpr int kRank = rank(GridExtents{});
  static constexpr bool kHasTeam = (std::is_same_v<Params, glue::TeamParam> || ...);
  static constexpr bool kHasText = (std::is_same_v<typename Params::Type, std::string_view> || ...);
  static constexpr bool kIsFlat = (Cursor<Op, Params>::kIsFlat && ...);
  static constexpr bool kHasPartialSums = (Cursor<Op, Params>::kHasPartialSum || ...);

  /// How many invocations a thread reads ahead for. One element in flight for each thread is too
  /// few to keep the memory of a large GPU busy. Only large calls have a flat build.
  static constexpr int kAhead = kIsFlat && (Cursor<Op, Params>::kIsElementwise && ...) ? 4 : 1;

  // A compiler may move accesses through a `__restrict__` pointer across a barrier, so what a Team
  // writes goes without.
  template <class Memory>
  using Pointer =
      std::conditional_t<kHasTeam && !std::is_const_v<Memory>, Memory*, Memory* __restrict__>;
};

/// A cursor with its address and its thread's state.
template <class C, int Ahead>
struct Bound {
  const C& cursor;
  typename C::Memory* data;
  typename C::template State<Ahead> state;
};

// All threads of a block go through the loop together, also those that have nothing left to run.
template <class Op, int Rank, class... Bounds>
__device__ __forceinline__ void run_thread(const Space<Rank>& space, Bounds&&... each) {
  using Kernel = Traits<Op>;
  constexpr int kAhead = Kernel::kAhead;
  const std::int64_t width = Kernel::kHasTeam ? 1 : blockDim.x;
  const std::int64_t own = Kernel::kHasTeam ? 0 : threadIdx.x;
  Teammate teammate;
  const Worker worker{blockIdx.x * width + own, Kernel::kHasTeam ? &teammate : nullptr};

#pragma unroll 1
  for (std::int64_t first = blockIdx.x * width * kAhead; first < space.count;
       first += space.workers * kAhead) {
    if constexpr (kAhead > 1) {
      for (int ahead = 0; ahead < kAhead; ++ahead) {
        const std::int64_t member = first + ahead * width + own;
        if (member < space.count) (each.cursor.fetch(each.data, each.state, ahead, member), ...);
      }
    }
#pragma unroll 1
    for (int step = 0; step < kAhead; ++step) {
      const std::int64_t invocation = first + step * width + own;
      const bool runs = invocation < space.count && worker.slot < space.workers;
      const auto place = space.template locate<Kernel::kIsFlat>(
          Kernel::kHasPartialSums && !runs ? first : invocation);
      (each.cursor.begin(each.data, each.state, place), ...);
      if (runs) {
        Op::call(each.cursor.at(each.data, each.state, place, worker)...);
        (each.cursor.end(each.data, each.state, place), ...);
      }
    }
  }
  (each.cursor.finish(each.state), ...);
}

template <class Op, class... Cursors>
__global__ void kernel(const Space<Traits<Op>::kRank> space, const Cursors... cursors,
                       typename Traits<Op>::template Pointer<typename Cursors::Memory>... data) {
  run_thread<Op>(space, Bound<Cursors, Traits<Op>::kAhead>{cursors, data, {}}...);
}

template <class Op, class Params = typename Op::Params>
struct Launch;

template <class Op, class... Params>
struct Launch<Op, glue::List<Params...>> {
  static void run(const FerruleCall* call, std::int64_t /*begin*/, std::int64_t invocations) {
    cpu::report_exceptions(*call, [=] {
      const Device& device = Device::of<Op>(*call);
      const int largest = largest_block(*call);
      if (!call->data) return;
      with_buffers<Op, Params...>(*call, device, [&](Buffers& buffers) {
        if constexpr (Kernel::kHasText) buffers.upload_statics();
        launch(buffers, device, largest, invocations);
      });
    });
  }

 private:
  using Kernel = Traits<Op, glue::List<Params...>>;
  static constexpr int kUsualBlock = 256;  // Fits whatever registers a kernel takes.

  /// Asking also loads the kernel, which CUDA would put off until the first launch.
  static int largest_block(const FerruleCall& call) {
    static int known[FERRULE_MAX_DEVICES];
    int threads = __atomic_load_n(&known[call.device], __ATOMIC_RELAXED);
    if (threads) return threads;
    const OutsideCapture outside;
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel<Op, Cursor<Op, Params>...>),
          "cannot load the op's code on the device");
    threads = attributes.maxThreadsPerBlock / kWarp * kWarp;
    check(cudaFuncGetAttributes(&attributes, give_verdict<kResults<Op, Params...>>),
          "cannot load the op's code on the device");
    __atomic_store_n(&known[call.device], threads, __ATOMIC_RELAXED);
    return threads;
  }

  /// About four elements for each thread. The batch has no say, so that the order of a reduction,
  /// and with it every bit of a member's result, is the same in any batch.
  static int team_size(const Buffers& buffers, std::int64_t points) {
    std::int64_t work = 1;
    for (int i = 0; i < buffers.count(); ++i) {
      const bool is_table = buffers[i].role == Role::sum;  // An invocation adds to little of it.
      const std::int64_t size = buffers[i].member_size / most(points, 1);
      work = most(work, is_table ? least(size, 2 * kUsualBlock) : size);
    }
    if (work == 1) return kUsualBlock / 2;  // The dims do not tell.
    // Beside an Index, the work for one point is often more than its share of the arrays.
    const std::int64_t wanted = Kernel::kRank > 0 ? least(work, kUsualBlock)
                                : work <= 4096    ? least(work / 4, kUsualBlock)
                                                  : work / 16;
    int threads = kWarp;
    while (threads < wanted && threads < kMaxBlock) threads *= 2;
    return threads;
  }

  /// Smaller blocks spread a short call over more processors.
  static int block_size(const Device& device, std::int64_t workers) {
    int threads = kUsualBlock;
    while (threads > kWarp && workers < std::int64_t{2} * threads * device.processors()) {
      threads /= 2;
    }
    return threads;
  }

  template <class... Extents>
  static std::int64_t describe_grid(glue::List<Extents...>, const FerruleCall& call,
                                    [[maybe_unused]] Divisor* grid) {
    ((*grid++ = Divisor(Extents::of(call.extents))), ...);
    return (std::int64_t{1} * ... * Extents::of(call.extents));
  }

  static void launch(Buffers& buffers, const Device& device, int largest,
                     std::int64_t invocations) {
    const FerruleCall& call = buffers.call();
    Space<Kernel::kRank> space{};
    const std::int64_t points = describe_grid(typename Kernel::GridExtents{}, call, space.grid);
    space.count = invocations == 0 ? 0 : points;
    space.is_nested = call.batch_rank > 1;
    for (std::int64_t inner = 0; inner < least(call.batch_rank, kAxes); ++inner) {
      const std::int64_t length = call.batch[call.batch_rank - 1 - inner];
      if (inner < kAxes - 1 && space.is_nested) space.batch[inner] = Divisor(length);
      space.count *= length;
    }

    const std::int64_t slots = least(buffers.place_scratch(16), Op::kInTurn ? 1 : INT64_MAX);
    const std::int64_t wanted = least(divide_up(space.count, Kernel::kAhead), slots);
    const int threads = static_cast<int>(
        least(Kernel::kHasTeam ? team_size(buffers, points) : block_size(device, wanted), largest));
    const std::int64_t width = Kernel::kHasTeam ? 1 : threads;
    // Each block ends in an atomic for a partial sum, so there are only a few times what fits.
    const std::int64_t limit =
        Kernel::kHasPartialSums ? device.processors() * (4096 / threads) : INT32_MAX;
    // An empty call launches too, as some versions of XLA refuse to record nothing.
    const std::int64_t blocks = most(least(divide_up(wanted, width), limit), 1);
    space.workers = least(blocks * width, slots);

    const std::int64_t launches = invocations == 0 ? 1 : invocations / space.count;
    for (std::int64_t outer = 0; outer < launches; ++outer) {
      kernel<Op, Cursor<Op, Params>...>
          <<<static_cast<unsigned>(blocks), threads, 0, stream_of(call)>>>(
              space, Cursor<Op, Params>(buffers)...,
              Cursor<Op, Params>::address(buffers, outer)...);
      check(cudaGetLastError(), "the launch failed");
    }
  }
};

}  // namespace ferrule::detail::cuda

#endif  // FERRULE_CUDA_LAUNCH_H_
