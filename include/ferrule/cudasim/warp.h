// How a kernel's threads meet: barriers, fences, and a warp's shuffles, votes and reductions.

#pragma once

#include <cstdint>

#include "ferrule/cudasim/launch.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

namespace ferrule::cudasim {

inline void sync(int id, Site site = here()) { barrier(site, id, false); }
inline int sync_count(int id, bool vote, Site site = here()) { return barrier(site, id, vote); }
inline int sync_or(int id, bool vote, Site site = here()) { return barrier(site, id, vote) > 0; }
inline int sync_and(int id, bool vote, Site site = here()) { return !barrier(site, id, !vote); }

template <class T>
std::uint64_t to_bits(T value) {
  static_assert(sizeof(T) <= 8, "a warp exchanges at most 8 bytes for each lane");
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T shuffle(Site site, unsigned mask, T value, int source) {
  std::uint64_t words[(sizeof(T) + 7) / 8] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (std::uint64_t& word : words) word = warp_op(site, WarpOp::kShuffle, mask, word, source);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

// The lane that each kind of shuffle reads. A warp is cut into segments of `width` lanes, and a
// lane that would read outside its own reads itself.

inline int lane_at(int index, int width) { return (lane() & -width) | (index & (width - 1)); }
inline int lane_up(unsigned delta, int width) {
  const int self = lane(), source = self - static_cast<int>(delta & 31);
  return source >= (self & -width) ? source : self;
}
inline int lane_down(unsigned delta, int width) {
  const int self = lane(), source = self + static_cast<int>(delta & 31);
  return source < (self & -width) + width ? source : self;
}
inline int lane_xor(int bits, int width) {
  // Earlier segments can be read, and later ones cannot.
  const int self = lane(), source = self ^ (bits & 31);
  return source < (self & -width) + width ? source : self;
}

}  // namespace ferrule::cudasim

// With no leading `::`, so that `::__syncthreads()` expands to something valid.
#define __syncthreads() ferrule::cudasim::sync(__COUNTER__)
#define __syncthreads_count(...) ::ferrule::cudasim::sync_count(__COUNTER__, __VA_ARGS__)
#define __syncthreads_and(...) ::ferrule::cudasim::sync_and(__COUNTER__, __VA_ARGS__)
#define __syncthreads_or(...) ::ferrule::cudasim::sync_or(__COUNTER__, __VA_ARGS__)
#define syncthreads_count(...) __syncthreads_count(__VA_ARGS__)
#define syncthreads_and(...) __syncthreads_and(__VA_ARGS__)
#define syncthreads_or(...) __syncthreads_or(__VA_ARGS__)

#define FERRULE_SITE ::ferrule::cudasim::Site site = ::ferrule::cudasim::here()
#define FERRULE_WARP_OP(op, ...) \
  ::ferrule::cudasim::warp_op(site, ::ferrule::cudasim::WarpOp::op, __VA_ARGS__)

#define FERRULE_SHUFFLE(name, T, Index, pick)                                                      \
  inline T name(unsigned mask, T value, Index index, int width = 32, FERRULE_SITE) {               \
    return ::ferrule::cudasim::shuffle(site, mask, value, ::ferrule::cudasim::pick(index, width)); \
  }

/// Overloads, as CUDA's are: narrower integers then promote, and other types do not compile.
#define FERRULE_CUDASIM_SHUFFLES(T)                         \
  FERRULE_SHUFFLE(__shfl_sync, T, int, lane_at)             \
  FERRULE_SHUFFLE(__shfl_up_sync, T, unsigned, lane_up)     \
  FERRULE_SHUFFLE(__shfl_down_sync, T, unsigned, lane_down) \
  FERRULE_SHUFFLE(__shfl_xor_sync, T, int, lane_xor)

FERRULE_CUDASIM_SHUFFLES(int)
FERRULE_CUDASIM_SHUFFLES(unsigned)
FERRULE_CUDASIM_SHUFFLES(long)
FERRULE_CUDASIM_SHUFFLES(unsigned long)
FERRULE_CUDASIM_SHUFFLES(long long)
FERRULE_CUDASIM_SHUFFLES(unsigned long long)
FERRULE_CUDASIM_SHUFFLES(float)
FERRULE_CUDASIM_SHUFFLES(double)

inline void __syncwarp(unsigned mask = ~0U, FERRULE_SITE) { FERRULE_WARP_OP(kSync, mask, 0); }
inline unsigned __activemask(FERRULE_SITE) { return FERRULE_WARP_OP(kActive, 0, 0); }

inline unsigned __ballot_sync(unsigned mask, int vote, FERRULE_SITE) {
  return static_cast<unsigned>(FERRULE_WARP_OP(kBallot, mask, vote != 0));
}
inline int __any_sync(unsigned mask, int vote, FERRULE_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, FERRULE_SITE) {
  return __ballot_sync(mask, !vote, site) == 0;
}
inline int __uni_sync(unsigned mask, int vote, FERRULE_SITE) {
  return __any_sync(mask, vote, site) == __all_sync(mask, vote, site);
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, FERRULE_SITE) {
  return static_cast<unsigned>(FERRULE_WARP_OP(kMatch, mask, ferrule::cudasim::to_bits(value)));
}
template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* same, FERRULE_SITE) {
  *same = __match_any_sync(mask, value, site) == __ballot_sync(mask, 1, site);
  return *same ? mask : 0;
}

#define FERRULE_REDUCE(name, T, op)                                                     \
  inline T name(unsigned mask, T value, FERRULE_SITE) {                                 \
    return static_cast<T>(FERRULE_WARP_OP(op, mask, static_cast<std::int64_t>(value))); \
  }
FERRULE_REDUCE(__reduce_add_sync, int, kAdd)
FERRULE_REDUCE(__reduce_min_sync, int, kMin)
FERRULE_REDUCE(__reduce_max_sync, int, kMax)
FERRULE_REDUCE(__reduce_add_sync, unsigned, kAdd)
FERRULE_REDUCE(__reduce_min_sync, unsigned, kMin)
FERRULE_REDUCE(__reduce_max_sync, unsigned, kMax)
FERRULE_REDUCE(__reduce_and_sync, unsigned, kAnd)
FERRULE_REDUCE(__reduce_or_sync, unsigned, kOr)
FERRULE_REDUCE(__reduce_xor_sync, unsigned, kXor)
#undef FERRULE_REDUCE
#undef FERRULE_WARP_OP

inline void __threadfence() { ferrule::cudasim::fence(); }
inline void __threadfence_block() { ferrule::cudasim::fence(); }
inline void __threadfence_system() { ferrule::cudasim::fence(); }
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t /*batches*/) {}
inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  __builtin_memcpy(to, from, bytes - zeros);
  __builtin_memset(static_cast<char*>(to) + bytes - zeros, 0, zeros);
}
inline void __nanosleep(unsigned /*nanoseconds*/) { ferrule::cudasim::poll(); }
[[noreturn]] inline void __trap(FERRULE_SITE) { ferrule::cudasim::trap(site); }

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
