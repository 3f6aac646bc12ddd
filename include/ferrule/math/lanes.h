// The primitives in which the maths is written.
//
// Everything in `detail::math` is a template on `V`: `float`, `double`, or in the compiler's code a
// vector of either. A comparison of `V`s gives a mask: a `bool` or a vector of integers. Masks
// combine with `&`, `|` and `!`.

#pragma once

#include "ferrule/math/libm.h"
#include "ferrule/scalar/traits.h"

// Vectors need the builtins of the Clang that Ferrule brings.
#if defined(FERRULE_EMITTED)
#define FERRULE_ON_VECTORS(vector, ...) __VA_ARGS__
#else
#define FERRULE_ON_VECTORS(vector, ...) only_emitted_code_has_vectors(vector)
#endif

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
  // A few narrow integers may be smaller than one word.
  using Word = std::conditional_t<sizeof(Lane) < 4, Lane, typename Layout<Lane>::Bits>;
  typedef Word Bits __attribute__((vector_size(sizeof(V))));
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
  if constexpr (Vector<V> && !Vector<X>) {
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
  return mask ? yes : no;
}

/// Hides from LLVM what a vector holds. With AVX2 it would pack truths into bytes and widen them
/// for each use, and test a bit in two instructions where a blend takes the sign.
template <class V>
FERRULE_FORCE_INLINE V opaque(V x) {
#if defined(__clang__) && defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (sizeof x >= 32) {
    using Register __attribute__((vector_size(32))) = int;
    Register parts[sizeof x / 32];
    __builtin_memcpy(parts, &x, sizeof x);
    for (Register& part : parts) asm("" : "+x"(part));
    __builtin_memcpy(&x, parts, sizeof x);
  }
#endif
  return x;
}

template <Vector Mask>
FERRULE_FORCE_INLINE bool any_sign(Mask mask) {
#if defined(FERRULE_EMITTED) && defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (sizeof mask >= 32) {
    int __attribute__((vector_size(32))) parts[sizeof mask / 32], joined{};
    __builtin_memcpy(parts, &mask, sizeof mask);
    for (const auto part : parts) joined |= part;
    return __builtin_ia32_movmskps256((float __attribute__((vector_size(32))))joined) != 0;
  }
#endif
  return FERRULE_ON_VECTORS(mask, __builtin_reduce_or(mask) < 0);
}

FERRULE_FORCE_INLINE bool any(bool mask) { return mask; }
template <Vector Mask>
FERRULE_FORCE_INLINE bool any(Mask mask) {
  return any_sign(opaque(mask));
}

/// Whether to run code that mends the lanes of `mask` and leaves the others alone. A vector skips
/// it when it can. A scalar always runs it, since a branch would stop its loop from vectorising.
template <class Mask>
FERRULE_FORCE_INLINE bool mend(Mask mask) {
  return !Vector<Mask> || __builtin_expect(any(mask), false);
}

/// Calls a function of numbers on each lane, if there are any.
template <class F, class V, class Y>
FERRULE_FORCE_INLINE V each_lane(F f, V x, Y y) {
  if constexpr (Vector<V>) {
    for (int i = 0; i < kLanes<V>; ++i) x[i] = f(x[i], splat<Y>(y)[i]);
    return x;
  } else {
    return f(x, y);
  }
}

/// Defines `name` by the C library, and for a vector by the statements that follow.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_DEFINE(name, ...)                    \
  template <class V, class... Rest>                  \
  FERRULE_FORCE_INLINE V name(V x, Rest... rest) {   \
    if constexpr (!Vector<V>) {                      \
      return libm::name(x, static_cast<V>(rest)...); \
    } else {                                         \
      __VA_ARGS__;                                   \
    }                                                \
  }
#define FERRULE_NATIVE(name) \
  FERRULE_DEFINE(name,       \
                 return FERRULE_ON_VECTORS(x, __builtin_elementwise_##name(x, splat<V>(rest)...)))
#define FERRULE_FROM_LIBM(name)                                                                \
  FERRULE_DEFINE(                                                                              \
      name, for (int i = 0; i < kLanes<V>; ++i) x[i] = libm::name(x[i], splat<V>(rest)[i]...); \
      return x)
// NOLINTEND(bugprone-macro-parentheses)

FERRULE_DEFINE(fabs, return from_bits<V>(to_bits(x) & ~kSignBit<V>))
FERRULE_DEFINE(copysign, return from_bits<V>(to_bits(fabs(x)) | (to_bits(rest...) & kSignBit<V>)))
FERRULE_NATIVE(fma)
FERRULE_NATIVE(sqrt)
FERRULE_NATIVE(rint)
FERRULE_NATIVE(nearbyint)
FERRULE_NATIVE(floor)
FERRULE_NATIVE(ceil)
FERRULE_NATIVE(trunc)
FERRULE_LIBM_UNARY(FERRULE_FROM_LIBM)
FERRULE_LIBM_BINARY(FERRULE_FROM_LIBM)
#if !defined(FERRULE_OWN_MATH)
FERRULE_OWN_UNARY(FERRULE_FROM_LIBM)
FERRULE_OWN_BINARY(FERRULE_FROM_LIBM)
FERRULE_PERIODIC(FERRULE_FROM_LIBM)
namespace general {
FERRULE_FROM_LIBM(pow)
}
#endif
#undef FERRULE_FROM_LIBM
#undef FERRULE_NATIVE
#undef FERRULE_DEFINE

/// `x`, negated where `bits` has its top bit set.
template <class V>
FERRULE_FORCE_INLINE V flip_sign(V x, Bits<V> bits) {
  return from_bits<V>(to_bits(x) ^ (bits & kSignBit<V>));
}

/// One instruction each. A NaN in `x` stays.
template <class V, class X>
FERRULE_FORCE_INLINE V at_most(V x, X limit) {
  const V bound = splat<V>(limit);
  return bound < x ? bound : x;
}
template <class V, class X>
FERRULE_FORCE_INLINE V at_least(V x, X limit) {
  const V bound = splat<V>(limit);
  return bound > x ? bound : x;
}

/// The coefficients of a polynomial, the lowest first.
template <int Floats, int Doubles>
struct Fit {
  float for_float[Floats];
  double for_double[Doubles];
};

/// By Horner's rule on pairs of terms, which halves the chain of dependencies.
template <const auto& P, int First = 0, class V>
FERRULE_FORCE_INLINE V polynomial(V x) {
  constexpr int kLeft = (kIsSingle<V> ? sizeof P.for_float / 4 : sizeof P.for_double / 8) - First;
  constexpr Lane<V> kLow = kIsSingle<V> ? P.for_float[First] : P.for_double[First];
  if constexpr (kLeft == 1) {
    return splat<V>(kLow);
  } else {
    constexpr Lane<V> kHigh = kIsSingle<V> ? P.for_float[First + 1] : P.for_double[First + 1];
    if constexpr (kLeft > 2) return fma(x * x, polynomial<P, First + 2>(x), fma(x, kHigh, kLow));
    return fma(x, kHigh, kLow);
  }
}

}  // namespace ferrule::detail::math
