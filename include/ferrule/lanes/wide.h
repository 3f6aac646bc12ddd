// A gang of 64-bit integers, with the operations of a `Pack`.
//
// The low and the high words lie in separate registers. Most such integers are indices, of which
// only the low word is used in the end, and the compiler then drops all work on the high one.
// Comparing and selecting also need no change in the width of a mask.

#ifndef FERRULE_LANES_WIDE_H_
#define FERRULE_LANES_WIDE_H_

#include "ferrule/lanes/pack.h"

namespace ferrule::detail::lanes {

template <class P>
FERRULE_FORCE_INLINE P pick(bool which, const P& yes, const P& no) {
  if (which) return yes;  // `?:` would choose between addresses, and so keep both in memory.
  return no;
}

/// The high word of each product.
FERRULE_FORCE_INLINE Words multiply_high(const Words& a, const Words& b) {
  using V = Words::V;
  using Pairs = Register<uint64_t>;
  const auto low_words = [](Pairs x, Pairs y) FERRULE_INLINED {
#if defined(__AVX2__) && FERRULE_LANE_BYTES == 32
    return (Pairs)__builtin_ia32_pmuludq256((Flags::V)x, (Flags::V)y);
#else
    return (x & 0xffffffff) * (y & 0xffffffff);
#endif
  };
  return a.map(
      [=](V x, V y) FERRULE_INLINED {
        const Pairs even = low_words((Pairs)x, (Pairs)y);
        const Pairs odd = low_words((Pairs)x >> 32, (Pairs)y >> 32);
        return (V)(even >> 32 | (odd & 0xffffffff00000000));
      },
      b);
}

template <bool Signed>
struct Wide {
  using Value = std::conditional_t<Signed, int64_t, uint64_t>;
  using High = Pack<std::conditional_t<Signed, int32_t, uint32_t>>;

  Words low, high;

  FERRULE_FORCE_INLINE static Wide of(Value value) {
    return {Words::of(static_cast<uint32_t>(value)), Words::of(static_cast<uint32_t>(value >> 32))};
  }

  FERRULE_FORCE_INLINE static Wide from(const Flags& a) {
    return {Words::from(a), Words::from(a >> 31)};
  }
  FERRULE_FORCE_INLINE static Wide from(const Words& a) { return {a, Words{}}; }

  /// From and to lanes of 64 bits, as memory has them.
  template <class P>
  FERRULE_FORCE_INLINE static Wide from_bits(const P& bits) {
    return {Words::from(bits.template words<0>()), Words::from(bits.template words<1>())};
  }
  FERRULE_FORCE_INLINE Pack<double> bits() const {
    return Pack<double>::from_words(Flags::from(low), Flags::from(high));
  }
  FERRULE_FORCE_INLINE static Wide load(const void* from) {
    return from_bits(Pack<double>::load(from));
  }
  FERRULE_FORCE_INLINE void store(void* to) const { bits().store(to); }

  /// Whether an `int32_t` holds every lane.
  FERRULE_FORCE_INLINE bool is_short() const {
    Words sign = Words::from(Flags::from(low) >> 31);
    return !(~(Signed ? high ^ sign : high | sign).equal(Words{})).any();
  }

  FERRULE_FORCE_INLINE friend Wide pick(const Truths& flags, const Wide& yes, const Wide& no) {
    return {pick(flags, yes.low, no.low), pick(flags, yes.high, no.high)};
  }

  // A flag is -1, so subtracting it carries.
  FERRULE_FORCE_INLINE Wide operator+(const Wide& b) const {
    Words sum = low + b.low;
    return {sum, high + b.high - Words::from(Flags(sum.below(low)))};
  }
  FERRULE_FORCE_INLINE Wide operator-(const Wide& b) const {
    return {low - b.low, high - b.high + Words::from(Flags(low.below(b.low)))};
  }
  FERRULE_FORCE_INLINE Wide operator*(const Wide& b) const {
    return {low * b.low, multiply_high(low, b.low) + low * b.high + high * b.low};
  }
  FERRULE_FORCE_INLINE Wide operator-() const { return Wide{} - *this; }
  FERRULE_FORCE_INLINE Wide operator~() const { return {~low, ~high}; }
  FERRULE_FORCE_INLINE Wide operator&(const Wide& b) const { return {low & b.low, high & b.high}; }
  FERRULE_FORCE_INLINE Wide operator|(const Wide& b) const { return {low | b.low, high | b.high}; }
  FERRULE_FORCE_INLINE Wide operator^(const Wide& b) const { return {low ^ b.low, high ^ b.high}; }

  FERRULE_FORCE_INLINE Wide operator<<(int n) const { return left(n >= 32, n & 31, ~n & 31); }
  FERRULE_FORCE_INLINE Wide operator>>(int n) const {
    return right(n >= 32, n & 31, ~n & 31, n & 31);
  }
  FERRULE_FORCE_INLINE Wide operator<<(const Wide& n) const {
    return left(n.is_past_word(), n.low & Words::of(31), ~n.low & Words::of(31));
  }
  FERRULE_FORCE_INLINE Wide operator>>(const Wide& n) const {
    Words count = n.low & Words::of(31);
    return right(n.is_past_word(), count, count ^ Words::of(31), High::from(count));
  }

  FERRULE_FORCE_INLINE Truths equal(const Wide& b) const {
    return low.equal(b.low) & high.equal(b.high);
  }
  FERRULE_FORCE_INLINE Truths below(const Wide& b) const {
    return High::from(high).below(High::from(b.high)) | (high.equal(b.high) & low.below(b.low));
  }
  FERRULE_FORCE_INLINE Truths at_most(const Wide& b) const { return ~b.below(*this); }

 private:
  FERRULE_FORCE_INLINE Truths is_past_word() const { return Flags::of(31).below(Flags::from(low)); }

  // `rest` is 31 - `count`: the bits that change words move in two steps, as 32 is too far for one.
  template <class Far, class Count>
  FERRULE_FORCE_INLINE Wide left(const Far& far, const Count& count, const Count& rest) const {
    Words moved = low << count;
    return {pick(far, Words{}, moved), pick(far, moved, high << count | low >> 1 >> rest)};
  }

  template <class Far, class Count, class HighCount>
  FERRULE_FORCE_INLINE Wide right(const Far& far, const Count& count, const Count& rest,
                                  const HighCount& high_count) const {
    Words moved = Words::from(High::from(high) >> high_count);
    Words fill = Signed ? Words::from(Flags::from(high) >> 31) : Words{};
    return {pick(far, moved, low >> count | high << 1 << rest), pick(far, fill, moved)};
  }
};

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_WIDE_H_
