// Random numbers from a JAX key, by Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

#pragma once

#include <cstdint>
#include <limits>

#include "ferrule/ferrule.h"

namespace ferrule {

/// As a parameter, a `jax.random.key`.
struct Key {
  std::uint32_t words[2];
};

/// A stream that depends on the key and its number alone. Its block `n` has the counter whose low
/// half is `n`, and whose high half is the stream's number.
class Random {
  using Word = std::uint32_t;

 public:
  FERRULE_FORCE_INLINE explicit Random(const Key& key, std::int64_t stream = 0,
                                       std::uint64_t block = 0)
      : key_(key), stream_(stream), block_(block) {}

  FERRULE_FORCE_INLINE Word bits() {
    if (left_ == 0) refill();
    const Word word = a_;
    a_ = b_, b_ = c_, c_ = d_, --left_;
    return word;
  }

  /// In [0, 1).
  template <class T = float>
  FERRULE_FORCE_INLINE T uniform() {
    return T(fraction<detail::Compute<T>, std::numeric_limits<T>::digits>());
  }

  /// From the midpoints of `uniform`'s steps, so it is finite and symmetric.
  template <class T = float>
  FERRULE_FORCE_INLINE T normal() {
    using F = detail::Compute<T>;
    constexpr F kEpsilon = std::numeric_limits<F>::epsilon();
    const F centred = 2 * fraction<F, std::numeric_limits<F>::digits>() - 1 + kEpsilon / 2;
    return T(F(1.4142135623730951) * ferrule::erfinv(centred));
  }

 private:
  template <class F, int Digits>
  FERRULE_FORCE_INLINE F fraction() {
    static_assert(std::is_floating_point_v<F>, "uniform and normal give floats: use bits()");
    if constexpr (Digits < 32) {
      return static_cast<F>(static_cast<std::int32_t>(bits() >> (32 - Digits))) / (1 << Digits);
    } else {
      const F high = fraction<F, 27>();
      return high + fraction<F, 26>() / (1 << 27);
    }
  }

  FERRULE_FORCE_INLINE void refill() {
    a_ = block_, b_ = block_ >> 32, c_ = stream_, d_ = stream_ >> 32;
    for (Word round = 0; round < 10; ++round) {
      const auto first = std::uint64_t{0xD2511F53} * a_, second = std::uint64_t{0xCD9E8D57} * c_;
      a_ = (second >> 32) ^ b_ ^ (key_.words[0] + round * 0x9E3779B9);
      c_ = (first >> 32) ^ d_ ^ (key_.words[1] + round * 0xBB67AE85);
      b_ = second, d_ = first;
    }
    ++block_, left_ = 4;
  }

  Key key_;
  std::uint64_t stream_, block_;
  Word a_ = 0, b_ = 0, c_ = 0, d_ = 0;
  int left_ = 0;
};

}  // namespace ferrule
