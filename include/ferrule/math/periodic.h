// Sine, cosine and tangent, for arguments of any size.
//
// Reducing a huge argument is too slow to do always, and a branch around it would keep a loop from
// vectorising. So there are two routes:
// - A scalar under GCC, with glibc on x86-64, calls the C library. The vectoriser turns that into a
//   call of libmvec, which has the branch inside.
// - Elsewhere a quick reduction is followed by a real branch, which mends the huge lanes.

#pragma once

#include "ferrule/math/angles.h"

#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__clang__) && !defined(FERRULE_NO_LIBMVEC)
#define FERRULE_LIBMVEC
// Only a builtin is vectorised under a condition, so these keep their own names.
extern "C" {
__attribute__((simd("notinbranch"))) float sinf(float) noexcept;
__attribute__((simd("notinbranch"))) float cosf(float) noexcept;
__attribute__((simd("notinbranch"))) double sin(double) noexcept;
__attribute__((simd("notinbranch"))) double cos(double) noexcept;
#if __GLIBC_PREREQ(2, 35)
__attribute__((simd("notinbranch"))) float tanf(float) noexcept;
__attribute__((simd("notinbranch"))) double tan(double) noexcept;
#endif
}
#endif

namespace ferrule::detail::math {

#if defined(FERRULE_LIBMVEC)
using libm::sin, libm::tan;

/// Adding zero keeps GCC from joining this and a sine into `sincos`, which it cannot vectorise.
template <class V>
FERRULE_FORCE_INLINE V cos(V x) {
  return libm::cos(x + 0);
}
#else
/// An angle as a number of quarter turns, and the sine and cosine of the rest.
template <class V>
struct Quadrant {
  Bits<V> turns;
  V sine, cosine;

  FERRULE_FORCE_INLINE Quadrant(Bits<V> quarter_turns, V rest) : turns(quarter_turns) {
    const V z = rest * rest;
    sine = rest * fma(z, polynomial<kSin>(z), 1);
    cosine = fma(z, polynomial<kCos>(z), 1);
  }

  static constexpr int kToSign = 8 * sizeof(Lane<V>) - 2;

  /// `even`, or `odd` after an odd number of turns.
  FERRULE_FORCE_INLINE V swapped(V even, V odd) const {
    if constexpr (Vector<V>) {  // One instruction selects by the sign bit.
      return select((decltype(even < odd))opaque(turns << (kToSign + 1)) < 0, odd, even);
    } else {
      return from_bits<V>(to_bits(even) ^ ((to_bits(even) ^ to_bits(odd)) & -(turns & 1)));
    }
  }
  FERRULE_FORCE_INLINE V sin() const { return flip_sign(swapped(sine, cosine), turns << kToSign); }
  FERRULE_FORCE_INLINE V cos() const {
    const V flipped = from_bits<V>(to_bits(swapped(cosine, sine)) ^ turns << (kToSign + 1));
    return flip_sign(flipped, turns << kToSign);
  }
  FERRULE_FORCE_INLINE V tan() const { return sin() / cos(); }
};

/// Cody and Waite's reduction holds up to here.
template <class V>
inline constexpr Lane<V> kHugeAngle = pick<V>(0x1p17, 0x1p40);

template <class V>
FERRULE_FORCE_INLINE Quadrant<V> quadrant(V x) {
  const V rounded = fma(x, 0.6366197723675814, kRounder<V>);
  const V n = rounded - kRounder<V>;
  // All three parts of pi / 2 are positive, which keeps the sign of a zero.
  x = fma(n, -pick<V>(0x1.921fb4p0, 0x1.921fb54442d18p0), x);
  x = fma(n, -pick<V>(0x1.4442dp-24, 0x1.1a62633145c06p-54), x);
  x = fma(n, -pick<V>(0x1.84698ap-48, 0x1.c1cd129024e09p-107), x);
  return {to_bits(rounded), x};
}

// The branch comes last, so that `sin(x)` and `cos(x)` have all that precedes it in common.
#define FERRULE_DEFINE(name)                                          \
  template <class V>                                                  \
  __attribute__((noinline, cold, const)) V huge_##name(V x, V y) {    \
    if (!any(fabs(x) > kHugeAngle<V>)) return y;                      \
    const auto mended = [](Lane<V> angle, Lane<V> usual) {            \
      return fabs(angle) > kHugeAngle<V> ? libm::name(angle) : usual; \
    };                                                                \
    return each_lane(mended, x, y);                                   \
  }                                                                   \
  template <class V>                                                  \
  FERRULE_FORCE_INLINE V name(V x) {                                  \
    const V y = quadrant(x).name();                                   \
    const bool huge = any(fabs(x) > kHugeAngle<V>);                   \
    return __builtin_expect(huge, false) ? huge_##name(x, y) : y;     \
  }
FERRULE_PERIODIC(FERRULE_DEFINE)
#undef FERRULE_DEFINE
#endif

}  // namespace ferrule::detail::math
