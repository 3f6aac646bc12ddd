// From the number of an invocation to its batch member and the point of its Index.

#pragma once

#include <cstdint>

#include "ferrule/point.h"

// Below this many invocations, a launch divides in 32 bits.
#if !defined(FERRULE_CUDA_NARROW_LIMIT)
#define FERRULE_CUDA_NARROW_LIMIT (std::int64_t{1} << 31)
#endif

namespace ferrule::detail::cuda {

/// The batch axes that one launch covers. The runtime merges neighbours that broadcast alike, so
/// few calls have more; those take several launches.
inline constexpr int kAxes = 4;

/// Divides by a multiplication (Granlund and Montgomery, 1994), as a GPU has no integer division.
/// A dividend's highest bit must be clear.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::int64_t value) : value_(value > 0 ? value : 1) {
    while ((std::uint64_t{1} << shift_) < value_) ++shift_;
    const auto excess = static_cast<unsigned __int128>((std::uint64_t{1} << shift_) - value_);
    const auto fraction = static_cast<std::uint64_t>((excess << 64) / value_);
    wide_ = fraction + 1;
    narrow_ = static_cast<std::uint32_t>(fraction >> 32) + 1;
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  template <class Unsigned>
  __device__ __forceinline__ Unsigned divide(Unsigned& number) const {
    const Unsigned whole = number;
    if constexpr (sizeof(Unsigned) == 4) {
      number = (__umulhi(whole, narrow_) + whole) >> shift_;
    } else {
      number = (__umul64hi(whole, wide_) + whole) >> shift_;
    }
    return whole - number * static_cast<Unsigned>(value_);
  }

 private:
  std::uint64_t value_ = 1, wide_ = 1;
  std::uint32_t narrow_ = 1, shift_ = 0;
};

/// Where an invocation stands.
template <int Rank>
struct Place {
  std::int64_t member;
  std::int64_t coordinates[kAxes];  // Of the member, innermost first.
  bool is_nested;                   // Otherwise only the first coordinate counts.
  Point<Rank == 0 ? 1 : Rank> point;
};

/// The invocations of one launch. Neighbours differ in the last axis of the Index, or else of the
/// batch, so the threads of a warp use neighbouring memory.
template <int Rank>
struct Space {
  std::int64_t count;
  std::int64_t workers;  // The groups of threads that share them.
  unsigned* met;         // Whether two points stored to one element. If null, they may have.
  bool is_nested;
  bool is_aligned;  // Every array, to 16 bytes.
  Divisor grid[Rank == 0 ? 1 : Rank];
  Divisor batch[kAxes - 1];  // Innermost first.

  /// If `Flat`, no array needs a member's coordinates.
  template <bool Flat>
  __device__ __forceinline__ Place<Rank> locate(std::int64_t invocation) const {
    if (Rank == 0 && (Flat || !is_nested)) return {invocation, {invocation}, false, {}};
    return count < FERRULE_CUDA_NARROW_LIMIT ? split<Flat>(static_cast<std::uint32_t>(invocation))
                                             : split<Flat>(static_cast<std::uint64_t>(invocation));
  }

 private:
  template <bool Flat, class Unsigned>
  __device__ __forceinline__ Place<Rank> split(Unsigned rest) const {
    Place<Rank> place{};
    for (int axis = Rank - 1; axis >= 0; --axis) {
      place.point.coordinates[axis] = grid[axis].divide(rest);
    }
    place.member = place.coordinates[0] = rest;
    place.is_nested = !Flat && is_nested;
    if (place.is_nested) {
      for (int axis = 0; axis < kAxes - 1; ++axis)
        place.coordinates[axis] = batch[axis].divide(rest);
      place.coordinates[kAxes - 1] = rest;
    }
    return place;
  }
};

}  // namespace ferrule::detail::cuda
