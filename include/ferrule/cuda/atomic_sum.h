// Adding to a Sum from many threads.

#pragma once

#include <cstdint>
#include <type_traits>

#include "ferrule/config.h"
#include "ferrule/cuda/block.h"
#include "ferrule/reductions.h"

namespace ferrule::detail::cuda {

/// The type in which a Sum of `T` is kept while a call runs: one that has atomics, and in which
/// integers wrap around.
template <class T>
using Accumulator =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<sizeof(T) <= 4, unsigned, unsigned long long>,
                       Compute<T>>;

/// With `Raises`, it keeps the larger.
template <bool Raises, class A>
__device__ __forceinline__ void add_atomically(A* address, A term) {
  static_assert(sizeof(A) >= 4, "an atomic would reach the neighbouring elements");
  auto* const word = reinterpret_cast<Accumulator<A>*>(address);
  if constexpr (kIsComplex<A>) {
    auto* const parts = reinterpret_cast<typename A::value_type*>(address);
    atomicAdd(parts, term.real());
    atomicAdd(parts + 1, term.imag());
  } else if constexpr (Raises) {
    atomicMax(word, Accumulator<A>(term));
  } else {
    atomicAdd(word, Accumulator<A>(term));
  }
}

/// Of those among `lanes` that add to one element, the first adds for all.
template <bool Raises, class A>
__device__ __forceinline__ void add_by_warp(A* address, A term, unsigned lanes = kAllLanes) {
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned peers = __match_any_sync(lanes, reinterpret_cast<unsigned long long>(address));
  const unsigned rank = __popc(peers & ~(kAllLanes << lane));
  unsigned above = peers == kAllLanes ? 0 : peers & (~1U << lane);
  if (peers == kAllLanes) term = reduce_warp<Combining<Raises, A>>(term);
  // Each takes the term of the next peer that is left, and then every second one drops out.
  for (unsigned bit = 1; __any_sync(lanes, above); bit *= 2) {
    const auto next = [=](unsigned word) { return __shfl_sync(lanes, word, __ffs(above) - 1); };
    const A other = by_words(term, next);  // Of no use, if none is left.
    if (above) term = Combining<Raises, A>::combine(term, other);
    above &= __ballot_sync(lanes, !(rank & bit));
  }
  if (rank == 0) add_atomically<Raises>(address, term);
}

template <class Value>
class AtomicSumPointer {
  using Stored = Accumulator<Value>;

 public:
  /// Terms go to `partial` if there is one, which the thread later adds to `address`.
  FERRULE_FORCE_INLINE AtomicSumPointer(Stored* address, const Teammate* teammate = nullptr,
                                        Stored* partial = nullptr)
      : address_(address), teammate_(teammate), partial_(partial) {}

  /// For the compiler's code.
  FERRULE_FORCE_INLINE operator void*() const { return partial_ ? partial_ : address_; }

  FERRULE_FORCE_INLINE AtomicSumPointer operator+(std::int64_t offset) const {
    return {address_ + offset, teammate_};
  }

  template <bool Raises>
  FERRULE_FORCE_INLINE void take([[maybe_unused]] Value term) const {
#if defined(FERRULE_HOST_OPS)
    FERRULE_ON_DEVICE_ELSE(add_on_device<Raises>(term), refuse_host_access());
#elif defined(__CUDA_ARCH__)
    add_on_device<Raises>(term);
#endif
  }

 private:
  template <bool Raises>
  __device__ __forceinline__ void add_on_device(Stored term) const {
    // Every thread of a Team runs the code outside the lambdas, but its terms count once.
    if (teammate_ && !teammate_->in_lambda && threadIdx.x != 0) return;
    if (!partial_) return add_atomically<Raises>(address_, term);
    *partial_ = Combining<Raises, Stored>::combine(*partial_, term);
  }

  Stored* address_;
  const Teammate* teammate_;
  Stored* partial_;
};

}  // namespace ferrule::detail::cuda
