// The operations of numbers.h on FERRULE_LANES numbers at once, and loops over gangs of that many.
//
// The compiler's code includes this within a namespace, once for each number of lanes, so it has no
// guard. It needs the Clang that Ferrule brings.

inline constexpr int kLanes = FERRULE_LANES;
#undef FERRULE_LANES

using emitted::convert, emitted::exact_div, emitted::exponent, emitted::mask, emitted::opposite;
using emitted::leading_zeros, emitted::popcount, emitted::trailing_zeros;
using emitted::pack, emitted::saturated, emitted::select, emitted::sign, emitted::unpack;
using math::Lane, math::Vector;

template <class T, int Count = kLanes>
using V __attribute__((vector_size(Count * sizeof(T)))) = T;
/// The same, as some builtins want it.
template <class T>
using Ext __attribute__((ext_vector_type(kLanes))) = T;
using Bits = Ext<bool>;

/// Of the widest vector register. Clang says zero where it has no rule, as for Arm.
inline constexpr int kRegisterBytes = __builtin_omp_required_simd_align(float) ?: 16;
/// The lanes that fit one register, up to 16.
template <class T, int Fit = kRegisterBytes / (sizeof(T) > 4 ? sizeof(T) : 4)>
inline constexpr int kPiece = Fit < kLanes ? Fit : kLanes;

/// Calls `f` with the numbers below `Count`, as template arguments.
template <int Count, class F>
FERRULE_FORCE_INLINE auto with_numbers(F f) {
  return [&]<int... I>(std::integer_sequence<int, I...>) FERRULE_INLINED {
    return f.template operator()<I...>();
  }
  (std::make_integer_sequence<int, Count>());
}

/// Element `i` is number `Source()(i)` of those of `a` and then `b`, or any if that is negative.
template <int Count = 0, class T, class Source>
FERRULE_FORCE_INLINE auto shuffled(T a, T b, Source) {
  constexpr int kCount = Count ? Count : sizeof a / sizeof a[0];
  return with_numbers<kCount>([&]<int... I>() FERRULE_INLINED {
    return __builtin_shufflevector(a, b, Source()(I)...);
  });
}

// Without mask registers, a mask that crosses a branch is best kept as whole lanes.
#if defined(__AVX512F__)
using Mask = Bits;
FERRULE_FORCE_INLINE Bits bits(Mask m) { return m; }
FERRULE_FORCE_INLINE bool any(Mask m) { return __builtin_reduce_or(m); }
#else
using Mask = V<i32>;
FERRULE_FORCE_INLINE Bits bits(Mask m) { return __builtin_convertvector(m < 0, Bits); }
FERRULE_FORCE_INLINE bool any(Mask m) { return math::any_sign(m); }
#endif

template <class To, Vector From>
FERRULE_FORCE_INLINE V<To> convert(From x) {
  return __builtin_convertvector(x, V<To>);
}

template <Vector T>
FERRULE_FORCE_INLINE auto sign(T x) {
  return V<decltype(sign(Lane<T>()))>(x);
}

template <Vector T>
FERRULE_FORCE_INLINE Mask mask(T comparison) {
  return math::opaque(__builtin_convertvector(comparison, Mask));
}

FERRULE_FORCE_INLINE Mask opposite(Mask m) { return ~m; }

FERRULE_FORCE_INLINE bool all(Mask m) { return __builtin_reduce_and(bits(m)); }
FERRULE_FORCE_INLINE bool is_known_full(Mask m) {
  const bool is_full = all(m);
  return __builtin_constant_p(is_full) && is_full;
}

template <class T>
FERRULE_FORCE_INLINE V<T> splat(T x) {
  return V<T>(Ext<T>(x));
}
FERRULE_FORCE_INLINE Mask splat(bool holds) { return holds ? ~Mask{} : Mask{}; }

template <Vector T>
FERRULE_FORCE_INLINE T select(Mask m, T yes, T no) {
  return __builtin_convertvector(bits(m), decltype(yes < no)) != 0 ? yes : no;
}
FERRULE_FORCE_INLINE Mask select(Mask m, Mask yes, Mask no) { return (m & yes) | (~m & no); }

template <class To, class Word, Vector From>
FERRULE_FORCE_INLINE V<Word> saturated(From x) {
  constexpr Lane<From> kEnd = kBeyond<To, Lane<From>>;
  const V<Word> whole = V<Word>(convert<To>(math::at_least(x, kLeast<To>)));
  return convert<To>(x < kEnd) ? whole : convert<Word>(x >= kEnd) & Word(~kLeast<To>);
}

template <class T>
FERRULE_FORCE_INLINE V<T> ramp(u64 start, u64 step) {
  return T(start) +
         T(step) * with_numbers<kLanes>([]<int... I>() FERRULE_INLINED { return V<T>{T(I)...}; });
}

FERRULE_FORCE_INLINE Mask lanes_below(u64 count) {
#if defined(__AVX512F__)
  const u64 word = count < kLanes ? (u64{1} << count) - 1 : ~u64(sign(count) >> 63);
  Mask m;
  __builtin_memcpy(&m, &word, sizeof m);
  return m;
#else
  if (!unlikely(sign(count) < kLanes)) return splat(true);
  return mask(ramp<i32>(0, 1) < static_cast<i32>(most<i64>(sign(count), 0)));
#endif
}

FERRULE_FORCE_INLINE Mask lanes_from(u64 first) {
#if !defined(__AVX512F__)
  if (!unlikely(sign(first) > 0)) return splat(true);
#endif
  return opposite(lanes_below(first));
}

/// A function of one number, on each lane.
template <class T, class F>
FERRULE_FORCE_INLINE auto each_lane(T x, F f) {
  V<decltype(f(x[0]))> y;
#pragma clang loop unroll(full)
  for (int i = 0; i < kLanes; ++i) y[i] = f(x[i]);
  return y;
}

template <i64 Divisor>
FERRULE_FORCE_INLINE V<u64> exact_div(V<u64> x) {
  if constexpr ((Divisor & (Divisor - 1)) == 0) return V<u64>(sign(x) >> __builtin_ctzll(Divisor));
  return V<u64>(sign(x) / Divisor);
}

/// Machines divide no vector of integers, but doubles hold these and their quotient well enough.
template <class Word>
FERRULE_FORCE_INLINE V<u32> quotient(V<u32> a, V<u32> b) {
  return V<u32>(convert<Word>(convert<double>(V<Word>(a)) / convert<double>(V<Word>(b))));
}

/// Most operands of 64 bits, being indices and hashes, need only 32.
template <class Word>
FERRULE_FORCE_INLINE V<u64> quotient(V<u64> a, V<u64> b) {
  if (unlikely(any(mask((a | b) >> 32 != 0)))) return V<u64>(V<Word>(a) / V<Word>(b));
  return convert<u64>(quotient<u32>(convert<u32>(a), convert<u32>(b)));
}

#define FERRULE_BY_LANE(name)                                   \
  template <Vector T>                                           \
  FERRULE_FORCE_INLINE auto name(T x) {                         \
    return each_lane(x, [](Lane<T> one) { return name(one); }); \
  }
FERRULE_BY_LANE(popcount)
FERRULE_BY_LANE(leading_zeros)
FERRULE_BY_LANE(trailing_zeros)
FERRULE_BY_LANE(exponent)
#undef FERRULE_BY_LANE

template <class Format, Vector T>
FERRULE_FORCE_INLINE V<u16> pack(T x) {
  if constexpr (sizeof(Lane<T>) == 8) {
    return pack<Format>(each_lane(x, round_to_odd));
  } else if constexpr (std::is_same_v<Format, BrainFormat>) {
    const V<u32> word = V<u32>(x);
    return convert<u16>((x != x ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
  } else {
#if defined(__F16C__) || defined(__aarch64__)
    return V<u16>(convert<_Float16>(x));
#else
    return each_lane(x, Format::round);
#endif
  }
}

template <class Format>
FERRULE_FORCE_INLINE V<float> unpack(V<u16> x) {
  if constexpr (std::is_same_v<Format, BrainFormat>) return V<float>(convert<u32>(x) << 16);
#if defined(__F16C__) || defined(__aarch64__)
  return convert<float>(V<_Float16>(x));
#else
  return each_lane(x, Format::widen);
#endif
}

/// As a tree, so the order is the same on every run.
template <class Kind, int Width = kLanes / 2, class T>
FERRULE_FORCE_INLINE Lane<T> reduce(T x) {
  if constexpr (Width == 0) {
    return x[0];
  } else {
    return reduce<Kind, Width / 2>(
        Kind::combine(x, shuffled(x, x, [](int i) { return i < Width ? i + Width : -1; })));
  }
}

FERRULE_FORCE_INLINE u64 longest(V<u64> counts, Mask m) {
  return __builtin_reduce_max(select(m, counts, V<u64>{}));
}

/// A bit for each lane.
FERRULE_FORCE_INLINE u64 running(Mask m) {
  u64 word = 0;
  const Bits each = bits(m);
  __builtin_memcpy(&word, &each, sizeof each);
  return kLanes < 8 ? word % (1 << kLanes % 8) : word;
}

template <class T>
FERRULE_FORCE_INLINE Lane<T> first_of(T x, Mask m) {
  return x[__builtin_ctzll(running(m))];
}

/// Calls `gang(first, mask, count)` until it returns false. `Unrolled` gives whole gangs their own
/// copy of it.
template <bool Unrolled, bool Reversed, class Gang>
FERRULE_FORCE_INLINE bool for_gangs(u64 count, const Gang& gang) {
  const u64 whole = Unrolled ? count / kLanes * kLanes : (count + kLanes - 1) / kLanes * kLanes;
  const auto some = [&](u64 first) FERRULE_INLINED {
    return gang(first, lanes_below(count - first), least<i64>(sign(count - first), kLanes));
  };
  if (Unrolled && Reversed && whole != count && !some(whole)) return false;
  for (u64 done = 0; done != whole; done += kLanes) {
    const u64 first = Reversed ? whole - kLanes - done : done;
    if (!(Unrolled ? gang(first, splat(true), kLanes) : some(first))) return false;
  }
  return !Unrolled || Reversed || whole == count || some(whole);
}

// clang-format off
#include "ferrule/emitted/transfer.h"
#include "ferrule/emitted/staging.h"
#include "ferrule/emitted/clusters.h"
// clang-format on
