// CUB's calls for the whole device.
//
// Each queues a kernel of one thread, whose stream and accesses are checked as any kernel's are.

#pragma once

#include <map>

#include "ferrule/cudasim/cub/threads.h"

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current = nullptr, T* alternate = nullptr) : d_buffers{current, alternate} {}
  T* Current() const { return d_buffers[selector]; }
  T* Alternate() const { return d_buffers[selector ^ 1]; }

  T* d_buffers[2];
  int selector = 0;
};

namespace detail {

/// Notes the line of the call that it is passed to.
struct Stream : sim::Site {
  Stream(cudaStream_t handle = nullptr, Site site = sim::here()) : Site(site), handle(handle) {}
  cudaStream_t handle;
};

cudaError_t run(const char* name, void* storage, size_t& bytes, long n, Stream stream, auto body) {
  // It grows with the input, and is all written, so that storage of the wrong size shows.
  const size_t needed = 256 + n / 1024;
  if (!storage) bytes = needed;
  if (!storage || bytes < needed) return storage ? cudaErrorInvalidValue : cudaSuccess;
  const sim::Configuration launch(stream, 1, 1, 0, stream.handle);
  sim::run_kernel(name, 1, [=]() mutable { memset(storage, 0xff, needed), body(); });
  return launch.status;
}

auto reduce(auto in, long n, auto op, auto first) {
  using T = std::decay_t<decltype(op(first, *in))>;
  return n > 0 ? T(op(T(first), fold<T>(in, n, op))) : T(first);
}

template <class In, class T = std::iter_value_t<In>, class Limits = std::numeric_limits<T>>
T extreme(In in, long n, auto op) {
  const bool is_min = std::is_same_v<decltype(op), Min>;
  if (!Limits::is_specialized) return reduce(in, n, op, T(is_min ? INFINITY : -INFINITY));
  return reduce(in, n, op, is_min ? Limits::max() : Limits::lowest());
}

template <class In, class First = std::iter_value_t<In>>
void exclusive(In in, auto out, long n, auto op, First first = {}) {
  scan<std::decay_t<decltype(op(*in, first))>>(false, in, out, n, op, first);
}

void inclusive(auto in, auto out, long n, auto op) {
  scan<std::decay_t<decltype(op(*in, *in))>>(true, in, out, n, op, {});
}

long keep(auto in, auto out, long n, auto keeps) {
  long kept = 0;
  for (long i = 0; i < n; ++i) {
    if (keeps(i)) out[kept++] = in[i];
  }
  return kept;
}

/// Compares keys by a range of their bits, in a form that orders as the numbers do.
template <class Key, class Compare>
auto by_digits(int begin, int end) {
  const auto digits = [=](Key key) {
    const std::uint64_t bits = sim::to_bits(key), sign = 1ULL << (8 * sizeof(Key) - 1);
    const auto ordered = std::is_integral_v<Key> ? bits ^ sign * std::is_signed_v<Key>
                         : bits > sign           ? ~bits
                                                 : bits | sign;
    return end > begin ? ordered << (64 - end) >> (64 - end + begin) : 0;
  };
  return [=](Key a, Key b) { return Compare()(digits(a), digits(b)); };
}

/// Stable, and may work in place.
template <class Keys, class Values>
void sort(Keys keys, auto keys_out, Values values, auto values_out, long n, auto less) {
  std::multimap<std::iter_value_t<Keys>, std::iter_value_t<Values>, decltype(std::ref(less))> all(
      less);
  for (long i = 0; i < n; ++i) all.emplace(keys[i], values[i]);
  for (const auto& [key, value] : all) *keys_out++ = key, *values_out++ = value;
}

void sort_apart(auto keys, auto keys_out, auto values, auto values_out, long n, auto less) {
  assert(!n || (keys != keys_out && values != values_out && "CUB's radix sort is not in place"));
  sort(keys, keys_out, values, values_out, n, less);
}

/// As in CUB, the buffers that are not current afterwards hold nothing of use.
void sort_buffers(auto keys, auto values, long n, auto less) {
  sort(keys.Current(), keys.Current(), values.Current(), values.Current(), n, less);
  memset(keys.Alternate(), 0xff, n * sizeof(*keys.Current()));
  memset(values.Alternate(), 0xff, n * sizeof(*values.Current()));
}

}  // namespace detail

/// A call with these parameters between the storage and the stream, and what its kernel does.
#define FERRULE_CUB(name, parameters, ...)                                                 \
  static cudaError_t name(void* storage, size_t& bytes, FERRULE_CUDASIM_LIST parameters,   \
                          detail::Stream stream = {}) {                                    \
    using namespace detail;                                                                \
    return run("CUB's " #name, storage, bytes, n, stream, [=]() mutable { __VA_ARGS__; }); \
  }
#define FERRULE_N std::integral auto n

struct DeviceReduce {
  FERRULE_CUB(Reduce, (auto in, auto out, FERRULE_N, auto op, auto first),
              *out = reduce(in, n, op, first))
  FERRULE_CUB(Sum, (auto in, auto out, FERRULE_N),
              *out = reduce(in, n, cub::Sum(), std::decay_t<decltype(*out)>{}))
  FERRULE_CUB(Min, (auto in, auto out, FERRULE_N), *out = extreme(in, n, cub::Min()))
  FERRULE_CUB(Max, (auto in, auto out, FERRULE_N), *out = extreme(in, n, cub::Max()))
};

struct DeviceScan {
  FERRULE_CUB(InclusiveSum, (auto in, auto out, FERRULE_N), inclusive(in, out, n, Sum()))
  FERRULE_CUB(InclusiveSum, (auto in, FERRULE_N), inclusive(in, in, n, Sum()))
  FERRULE_CUB(ExclusiveSum, (auto in, auto out, FERRULE_N), exclusive(in, out, n, Sum()))
  FERRULE_CUB(ExclusiveSum, (auto in, FERRULE_N), exclusive(in, in, n, Sum()))
  FERRULE_CUB(InclusiveScan, (auto in, auto out, auto op, FERRULE_N), inclusive(in, out, n, op))
  FERRULE_CUB(InclusiveScan, (auto in, auto op, FERRULE_N), inclusive(in, in, n, op))
  FERRULE_CUB(ExclusiveScan, (auto in, auto out, auto op, auto first, FERRULE_N),
              exclusive(in, out, n, op, first))
  FERRULE_CUB(ExclusiveScan, (auto in, auto op, auto first, FERRULE_N),
              exclusive(in, in, n, op, first))
};

struct DeviceSelect {
  FERRULE_CUB(If, (auto in, auto out, auto count, FERRULE_N, auto keeps),
              *count = keep(in, out, n, [&](long i) { return keeps(in[i]); }))
  FERRULE_CUB(If, (auto in, auto count, FERRULE_N, auto keeps),
              *count = keep(in, in, n, [&](long i) { return keeps(in[i]); }))
  FERRULE_CUB(Flagged, (auto in, auto flags, auto out, auto count, FERRULE_N),
              *count = keep(in, out, n, [&](long i) { return flags[i]; }))
  FERRULE_CUB(Flagged, (auto in, auto flags, auto count, FERRULE_N),
              *count = keep(in, in, n, [&](long i) { return flags[i]; }))
  FERRULE_CUB(Unique, (auto in, auto out, auto count, FERRULE_N),
              *count = keep(in, out, n, [&](long i) { return !(i && in[i - 1] == in[i]); }))
};

#define FERRULE_RADIX(name, order, arrays, ...)                                                 \
  FERRULE_CUB(name##order,                                                                      \
              (FERRULE_CUDASIM_LIST arrays, FERRULE_N, int begin = 0, int end = 8 * sizeof(K)), \
              __VA_ARGS__)
#define FERRULE_SORTS(order, Compare)                                                \
  template <class K>                                                                 \
  FERRULE_RADIX(SortKeys, order, (const K* in, K* out),                              \
                sort_apart(in, out, in, out, n, by_digits<K, Compare>(begin, end)))  \
  template <class K, class V>                                                        \
  FERRULE_RADIX(SortPairs, order, (const K* in, K* out, const V* from, V* to),       \
                sort_apart(in, out, from, to, n, by_digits<K, Compare>(begin, end))) \
  template <class K>                                                                 \
  FERRULE_RADIX(SortKeys, order, (DoubleBuffer<K> keys),                             \
                sort_buffers(keys, keys, n, by_digits<K, Compare>(begin, end)))      \
  template <class K, class V>                                                        \
  FERRULE_RADIX(SortPairs, order, (DoubleBuffer<K> keys, DoubleBuffer<V> values),    \
                sort_buffers(keys, values, n, by_digits<K, Compare>(begin, end)))

struct DeviceRadixSort {
  FERRULE_SORTS(, std::less<>)
  FERRULE_SORTS(Descending, std::greater<>)
};

struct DeviceMergeSort {
  FERRULE_CUB(SortKeys, (auto keys, FERRULE_N, auto less), sort(keys, keys, keys, keys, n, less))
  FERRULE_CUB(SortPairs, (auto keys, auto items, FERRULE_N, auto less),
              sort(keys, keys, items, items, n, less))
};

}  // namespace cub
