// CUB's operators, and its reductions and scans within a warp or a block.
//
// As in CUB, a warp shuffles and a block passes its warps' totals through the temporary storage,
// with no barrier afterwards. So storage that is used again too early shows as a race.

#pragma once

#include <cuda/std/functional>
#include <optional>

#define CUB_VERSION 300001
#define CUB_MAJOR_VERSION 3
#define CUB_MINOR_VERSION 0

namespace cuda {

template <class T = void>
struct minimum {
  constexpr auto operator()(const auto& a, const auto& b) const { return b < a ? b : a; }
};
template <class T = void>
struct maximum {
  constexpr auto operator()(const auto& a, const auto& b) const { return a < b ? b : a; }
};

}  // namespace cuda

namespace cub {

// The names before CUB 3.
using Sum = std::plus<>;
using Min = cuda::minimum<>;
using Max = cuda::maximum<>;

namespace detail {

namespace sim = ferrule::cudasim;

/// Stands for a result that CUB leaves undefined. Its floats are NaN.
template <class T>
T undefined(T value) {
  __builtin_memset(static_cast<void*>(&value), 0xff, sizeof(T));
  return value;
}

/// By halves, so that a long sum is about as exact as on a GPU.
template <class T>
T fold(auto in, long n, auto& op) {
  if (n == 1) return *in;
  return op(fold<T>(in, n / 2, op), fold<T>(in + n / 2, n - n / 2, op));
}

template <class T>
void scan(bool inclusive, auto in, auto out, long n, auto& op, std::optional<T> before) {
  for (long i = 0; i < n; ++i) {
    const T item = in[i], next = before ? T(op(*before, item)) : item;
    out[i] = inclusive ? next : before.value_or(undefined(item));
    before = next;
  }
}

template <class Op, class T>
concept Combines = std::is_invocable_v<Op&, T&, T&>;

/// A block of kX by kY by kZ threads, or a warp of kX lanes. Each has one item, or an array.
template <class T, bool kIsBlock, int kX, int kY = 1, int kZ = 1>
class Group {
  static constexpr int kSize = kX * kY * kZ, kLanes = kIsBlock ? 32 : kX;
  template <class Items>
  static constexpr int kCount = std::is_array_v<Items> ? std::extent_v<Items> : 1;

 public:
  /// Each warp's total, and then the block's prefix.
  using TempStorage = std::aligned_storage_t<sizeof(T) * (kIsBlock ? kSize / 32 + 2 : 1)>;

  Group(TempStorage& storage = own_storage(), sim::Site site = sim::here())
      : totals_(reinterpret_cast<T*>(&storage)), site_(site) {
    assert(!kIsBlock || (rank_ < kSize && "that the block is no larger than CUB was told"));
  }

  T Sum(const auto& in, int valid = kSize) { return Reduce(in, cub::Sum(), valid); }
  template <class In>
  T Reduce(const In& in, auto op, int valid = kSize) {
    const T upto = scan_lanes(fold<T>(items(in), kCount<In>, op), op, valid);
    const T last = kIsBlock ? upto : Broadcast(upto, std::min(valid, kSize) - 1);
    return rank_ ? undefined(last) : kIsBlock ? fold<T>(totals_, warps(valid), op) : last;
  }

  // `extra` takes the total, or is a function from the total to the block's prefix.

  void InclusiveSum(const auto& in, auto& out, auto&... extra) {
    scan_all(true, in, out, {}, cub::Sum(), extra...);
  }
  void ExclusiveSum(const auto& in, auto& out, auto&... extra) {
    scan_all(false, in, out, T{}, cub::Sum(), extra...);
  }
  void InclusiveScan(const auto& in, auto& out, Combines<T> auto op, auto&... extra) {
    scan_all(true, in, out, {}, op, extra...);
  }
  void ExclusiveScan(const auto& in, auto& out, Combines<T> auto op, auto&... extra) {
    scan_all(false, in, out, {}, op, extra...);
  }
  void ExclusiveScan(const auto& in, auto& out, T first, Combines<T> auto op, auto&... extra) {
    scan_all(false, in, out, first, op, extra...);
  }

  T Broadcast(T value, int from) {
    const int first = sim::lane() - lane_;
    return sim::shuffle(site_, ~0U >> (32 - kLanes) << first, value, first + from);
  }

 private:
  static TempStorage& own_storage() {
    static sim::Region* const region = sim::declare_shared<TempStorage>("of a CUB collective");
    sim::use_shared(region);
    return *static_cast<TempStorage*>(sim::shared_data(region));
  }
  template <class Items>
  static auto items(Items& all) {
    return reinterpret_cast<std::remove_all_extents_t<Items>*>(&all);
  }
  static int warps(int valid) { return (std::clamp(valid, 1, kSize) + 31) / 32; }

  /// The inclusive scan of each warp.
  T scan_lanes(T value, auto& op, int valid) {
    for (int step = 1; step < kLanes; step *= 2) {
      T other = Broadcast(value, std::max(lane_ - step, 0));
      if (lane_ >= step && rank_ < valid) value = op(other, value);
    }
    if (!kIsBlock) return value;
    if (rank_ == std::min({valid - 1, kSize - 1, rank_ | 31})) totals_[rank_ / 32] = value;
    sim::barrier(site_, -site_.line, false);
    return value;
  }

  template <class In, class... Extra>
  void scan_all(bool inclusive, const In& in, auto& out, std::optional<T> before, auto op,
                Extra&... extra) {
    const T upto = scan_lanes(fold<T>(items(in), kCount<In>, op), op, kSize);
    const T previous = Broadcast(upto, std::max(lane_ - 1, 0));
    if constexpr (sizeof...(Extra) > 0) {
      const T total = kIsBlock ? fold<T>(totals_, warps(kSize), op) : Broadcast(upto, kSize - 1);
      give(total, extra..., before);
    }
    const auto append = [&](T value) { before = before ? T(op(*before, value)) : value; };
    if (rank_ >= 32) append(fold<T>(totals_, rank_ / 32, op));
    if (lane_ > 0) append(previous);
    scan(inclusive, items(in), items(out), kCount<In>, op, before);
  }

  void give(T total, T& aggregate, std::optional<T>& /*before*/) { aggregate = total; }
  /// The first warp calls it, and the first thread's answer counts.
  void give(T total, std::invocable<T> auto& prefix, std::optional<T>& before) {
    if (rank_ < 32) total = prefix(total);
    if (rank_ == 0) totals_[warps(kSize)] = total;
    sim::barrier(site_, -site_.line, false);
    before = totals_[warps(kSize)];
  }

  T* totals_;
  sim::Site site_;
  int lane_ = sim::lane() % kLanes;
  int rank_ = kIsBlock ? threadIdx.x + kX * (threadIdx.y % kY + kY * (threadIdx.z % kZ)) : lane_;
};

}  // namespace detail

enum { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int kX, int kAlgorithm = 0, int kY = 1, int kZ = 1>
using BlockReduce = detail::Group<T, true, kX, kY, kZ>;
template <class T, int kX, int kAlgorithm = 0, int kY = 1, int kZ = 1>
using BlockScan = detail::Group<T, true, kX, kY, kZ>;
template <class T, int kLanes = 32>
using WarpReduce = detail::Group<T, false, kLanes>;
template <class T, int kLanes = 32>
using WarpScan = detail::Group<T, false, kLanes>;

}  // namespace cub
