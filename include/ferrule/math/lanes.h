// The primitives in which the maths is written.
//
// Everything in `detail::math` is a template on `V`: `float`, `double`, or a GCC vector of either
// that is no wider than the machine's registers. A comparison of `V`s gives a mask: a `bool` or a
// vector of integers. Masks combine with `&`, `|` and `!`.

#ifndef FERRULE_MATH_LANES_H_
#define FERRULE_MATH_LANES_H_

#include "ferrule/math/libm.h"
#include "ferrule/scalar/traits.h"

namespace ferrule::detail::math {

template <class V>
concept Vector = requires(V v) {
  v[0];
};

template <class V>
struct Layout {
  using Lane = V;
  using Bits = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
};
#if !defined(__NVCC__)
template <Vector V>
struct Layout<V> {
  using Lane = std::remove_cvref_t<decltype(V{}[0])>;
  typedef typename Layout<Lane>::Bits Bits __attribute__((vector_size(sizeof(V))));
};
#endif

template <class V>
using Lane = typename Layout<V>::Lane;
/// The unsigned integers of the same shape as `V`.
template <class V>
using Bits = typename Layout<V>::Bits;
template <class V>
inline constexpr int kLanes = sizeof(V) / sizeof(Lane<V>);
template <class V>
inline constexpr bool kIsSingle = sizeof(Lane<V>) == 4;

/// Of two constants, the one for the precision of `V`.
template <class V>
FERRULE_FORCE_INLINE constexpr Lane<V> pick(double for_float, double for_double) {
  return static_cast<Lane<V>>(kIsSingle<V> ? for_float : for_double);
}

template <class V>
inline constexpr int kFractionBits = kIsSingle<V> ? 23 : 52;
template <class V>
inline constexpr Bits<Lane<V>> kBias = kIsSingle<V> ? 127 : 1023;
template <class V>
inline constexpr Bits<Lane<V>> kSignBit = Bits<Lane<V>>{1} << (8 * sizeof(Lane<V>) - 1);
template <class V>
inline constexpr Lane<V> kInfinity = __builtin_huge_valf();
template <class V>
inline constexpr Lane<V> kNan = __builtin_nanf("");
template <class V>
inline constexpr Lane<V> kSmallestNormal = pick<V>(0x1p-126, 0x1p-1022);
/// Adding this rounds a small value to an integer, and leaves that in the lowest bits of the sum.
template <class V>
inline constexpr Lane<V> kRounder = pick<V>(0x1.8p23, 0x1.8p52);

/// `x` in every lane, unless it is a `V` already.
template <class V, class X>
FERRULE_FORCE_INLINE V splat(X x) {
  if constexpr (Vector<X>) {
    return x;
  } else if constexpr (Vector<V>) {
    return static_cast<Lane<V>>(x) - V{};
  } else {
    return static_cast<V>(x);
  }
}

template <class V>
FERRULE_FORCE_INLINE Bits<V> to_bits(V x) {
  return __builtin_bit_cast(Bits<V>, x);
}

template <class V>
FERRULE_FORCE_INLINE V from_bits(Bits<V> bits) {
  return __builtin_bit_cast(V, bits);
}

/// Both values are computed first, so that the compiler is free to leave out the branch.
template <class Mask, class V>
FERRULE_FORCE_INLINE V select(Mask mask, V yes, V no) {
#if defined(FERRULE_GANG)
  // Among lanes a scalar is shared, and GCC hoists it out of the launch loop only if it has no
  // branch.
  if constexpr (!Vector<V>) {
    if (!__builtin_constant_p(mask)) {
      return from_bits<V>(to_bits(no) ^ ((to_bits(yes) ^ to_bits(no)) & -Bits<V>(bool(mask))));
    }
  }
#endif
  return mask ? yes : no;
}

template <class Mask>
FERRULE_FORCE_INLINE bool any(Mask mask) {
  if constexpr (!Vector<Mask>) {
    return mask;
#if defined(__SSE2__) && !defined(__NVCC__)
  } else if constexpr (sizeof(Mask) == 16) {
    using Floats = float __attribute__((vector_size(16)));
    return __builtin_ia32_movmskps((Floats)mask) != 0;
#endif
#if defined(__AVX__) && !defined(__NVCC__)
  } else if constexpr (sizeof(Mask) == 32) {
    using Floats = float __attribute__((vector_size(32)));
    return __builtin_ia32_movmskps256((Floats)mask) != 0;
#endif
#if defined(__AVX512DQ__) && !defined(__NVCC__)
  } else if constexpr (sizeof(Mask) == 64) {
    using Integers = int __attribute__((vector_size(64)));
    return __builtin_ia32_cvtd2mask512((Integers)mask) != 0;
#endif
  } else {
    auto all = mask[0];
    for (int lane = 1; lane < kLanes<Mask>; ++lane) all |= mask[lane];
    return all != 0;
  }
}

/// Whether to run code that mends the lanes of `mask` and leaves the others alone. A vector skips
/// it when it can. A scalar always runs it, since a branch would stop its loop from vectorising.
template <class Mask>
FERRULE_FORCE_INLINE bool mend(Mask mask) {
  if constexpr (Vector<Mask>) {
    return __builtin_expect(any(mask), false);
  } else {
    return true;
  }
}

/// Defines `name` by the C library, lane by lane, unless one of `instructions` returns first.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_BY_LANE(name, instructions)                                                \
  template <class V, class... Rest>                                                        \
  FERRULE_FORCE_INLINE V name(V x, Rest... rest) {                                         \
    if constexpr (!Vector<V>) {                                                            \
      return libm::name(x, static_cast<V>(rest)...);                                       \
    } else                                                                                 \
      instructions {                                                                       \
        for (int i = 0; i < kLanes<V>; ++i) x[i] = libm::name(x[i], splat<V>(rest)[i]...); \
        return x;                                                                          \
      }                                                                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)

// The builtins are those behind <immintrin.h>, which alone would take half a second to parse.
#if defined(__FMA__) && !defined(__NVCC__)
#define FERRULE_X86(bytes, for_floats, for_doubles, ...) \
  if constexpr (sizeof(V) == (bytes) && kIsSingle<V>) {  \
    return __builtin_ia32_##for_floats(__VA_ARGS__);     \
  } else if constexpr (sizeof(V) == (bytes)) {           \
    return __builtin_ia32_##for_doubles(__VA_ARGS__);    \
  } else
#else
#define FERRULE_X86(...)
#endif
#if defined(__AVX512F__)
#define FERRULE_AVX512(...) FERRULE_X86(64, __VA_ARGS__)
#else
#define FERRULE_AVX512(...)
#endif
#if defined(__clang__)
#define FERRULE_SQRT512 FERRULE_AVX512(sqrtps512, sqrtpd512, x, 4)
#else
#define FERRULE_SQRT512 FERRULE_AVX512(sqrtps512_mask, sqrtpd512_mask, x, x, -1, 4)
#endif
#define FERRULE_ROUNDING(name, mode)                                                         \
  FERRULE_BY_LANE(name, FERRULE_X86(16, roundps, roundpd, x, mode)                           \
                            FERRULE_X86(32, roundps256, roundpd256, x, mode) FERRULE_AVX512( \
                                rndscaleps_mask, rndscalepd_mask, x, mode, x, -1, 4))

// clang-format off
FERRULE_BY_LANE(fma,
    FERRULE_X86(16, vfmaddps, vfmaddpd, x, splat<V>(rest)...)
    FERRULE_X86(32, vfmaddps256, vfmaddpd256, x, splat<V>(rest)...)
    FERRULE_AVX512(vfmaddps512_mask, vfmaddpd512_mask, x, splat<V>(rest)..., -1, 4))
FERRULE_BY_LANE(sqrt,
    FERRULE_X86(16, sqrtps, sqrtpd, x)
    FERRULE_X86(32, sqrtps256, sqrtpd256, x)
    FERRULE_SQRT512)
FERRULE_ROUNDING(rint, 8)
FERRULE_ROUNDING(nearbyint, 8)
FERRULE_ROUNDING(floor, 9)
FERRULE_ROUNDING(ceil, 10)
FERRULE_ROUNDING(trunc, 11)
// clang-format on
#undef FERRULE_ROUNDING
#undef FERRULE_SQRT512

// From a comparison of vectors, GCC makes two instructions.
#if defined(__clang__)
#define FERRULE_EXTREME(...)
#else
#define FERRULE_EXTREME(name, a, b)               \
  FERRULE_X86(16, name##ps, name##pd, a, b)       \
  FERRULE_X86(32, name##ps256, name##pd256, a, b) \
  FERRULE_AVX512(name##ps512_mask, name##pd512_mask, a, b, b, -1, 4)
#endif

#define FERRULE_FROM_LIBM(name) FERRULE_BY_LANE(name, )
FERRULE_LIBM_UNARY(FERRULE_FROM_LIBM)
FERRULE_LIBM_BINARY(FERRULE_FROM_LIBM)
#if !defined(FERRULE_OWN_MATH)
FERRULE_OWN_UNARY(FERRULE_FROM_LIBM)
FERRULE_OWN_BINARY(FERRULE_FROM_LIBM)
FERRULE_PERIODIC(FERRULE_FROM_LIBM)
namespace by_lane {
FERRULE_FROM_LIBM(pow)
}
template <class V>
FERRULE_FORCE_INLINE V any_pow(V x, V y) {
  return by_lane::pow(x, y);
}
#endif
#undef FERRULE_FROM_LIBM
#undef FERRULE_BY_LANE

template <class V>
FERRULE_FORCE_INLINE V fabs(V x) {
  if constexpr (Vector<V>) {
    return from_bits<V>(to_bits(x) & ~kSignBit<V>);
  } else {
    return libm::fabs(x);
  }
}

template <class V>
FERRULE_FORCE_INLINE V copysign(V x, V sign) {
  if constexpr (Vector<V>) {
    return from_bits<V>(to_bits(fabs(x)) | (to_bits(sign) & kSignBit<V>));
  } else {
    return libm::copysign(x, sign);
  }
}

/// `x`, negated where `bits` has its top bit set.
template <class V>
FERRULE_FORCE_INLINE V flip_sign(V x, Bits<V> bits) {
  return from_bits<V>(to_bits(x) ^ (bits & kSignBit<V>));
}

/// One instruction each. A NaN in `x` stays.
template <class V, class X>
FERRULE_FORCE_INLINE V at_most(V x, X limit) {
  const V bound = splat<V>(limit);
  FERRULE_EXTREME(min, bound, x) return bound < x ? bound : x;
}
template <class V, class X>
FERRULE_FORCE_INLINE V at_least(V x, X limit) {
  const V bound = splat<V>(limit);
  FERRULE_EXTREME(max, bound, x) return bound > x ? bound : x;
}
#undef FERRULE_EXTREME
#undef FERRULE_AVX512
#undef FERRULE_X86

#if defined(__x86_64__) && !defined(__clang__) && !defined(__NVCC__) && !defined(FERRULE_GANG)
/// Never written. It has a type of its own, so that no store can be thought to change it.
template <class F, int Value>
struct Hidden {
  enum class Held : Bits<F> {};
  static inline Held held{__builtin_bit_cast(Bits<F>, F{Value})};
};

/// A limit for `x`, out of the optimiser's sight: with a constant one, GCC vectorises `at_most` and
/// `at_least` as a comparison and a blend.
template <int ForFloat, int ForDouble, class V>
FERRULE_FORCE_INLINE Lane<V> limit(V x) {
  constexpr int kValue = kIsSingle<V> ? ForFloat : ForDouble;
  if (Vector<V> || __builtin_constant_p(x)) return kValue;
  return from_bits<Lane<V>>(static_cast<Bits<Lane<V>>>(Hidden<Lane<V>, kValue>::held));
}
#else
template <int ForFloat, int ForDouble, class V>
FERRULE_FORCE_INLINE Lane<V> limit(V) {
  return pick<V>(ForFloat, ForDouble);
}
#endif

/// `c0 + c1 x + ...`, by Horner's rule on pairs of terms, which halves the chain of dependencies.
template <class V, class F, class... Rest>
FERRULE_FORCE_INLINE V polynomial(V x, F c0, F c1, Rest... rest) {
  const V pair = fma(x, c1, c0);
  if constexpr (sizeof...(Rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(Rest) == 1) {
    return fma(x * x, rest..., pair);
  } else {
    return fma(x * x, polynomial(x, rest...), pair);
  }
}

}  // namespace ferrule::detail::math

#endif  // FERRULE_MATH_LANES_H_
