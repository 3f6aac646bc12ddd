// `half` and `bfloat16`: stored in 16 bits, computed in `float`.
//
// In a kernel only a store to an array rounds. The compiler sees to that itself, and lets a local
// hold any `float`. A kernel that is built as written has FERRULE_WIDE_LOCALS instead: the two
// names then mean classes that hold a `float`, and arrays hold `InMemory` of them.
//
// `c ? a : b` compiles only if just one of its two types converts to the other. That decides which
// conversions here are implicit: an integer becomes a `half` but not the reverse, and arithmetic
// gives an `Unrounded<float>`, which becomes a `half` but not the reverse.

#pragma once

#include <limits>

#include "ferrule/scalar/formats.h"
#include "ferrule/scalar/traits.h"

#if defined(FERRULE_READING)
#include "ferrule/reading/float16.h"
#endif

namespace ferrule {
namespace detail {

template <class T>
inline constexpr bool kIsFloat16 = false;
template <class Format>
inline constexpr bool kIsFloat16<Float16<Format>> = true;

/// The format of a local that holds a `float`.
template <class Format>
struct Wide : Format {};

template <class T>
struct InMemoryOf : std::type_identity<T> {};
template <class Format>
struct InMemoryOf<Float16<Wide<Format>>> : std::type_identity<Float16<Format>> {};

/// What an array of `T` holds.
template <class T>
using InMemory = typename InMemoryOf<T>::type;

/// Whether a value is no more than its 16 bits.
template <class T>
#if defined(FERRULE_READING)
inline constexpr bool kIsPacked = false;
#else
inline constexpr bool kIsPacked = kIsFloat16<T>&& std::is_same_v<InMemory<T>, T>;
#endif

/// The result of arithmetic on 16-bit floats: an `F` that is rounded when it is stored in one.
template <class F>
class Unrounded {
 public:
  Unrounded() = default;

  template <Real A>
  FERRULE_FORCE_INLINE constexpr explicit(kIsFloat16<A> || (Narrow<A> && sizeof(A) > sizeof(F)))
      Unrounded(A value)
      : value_(static_cast<F>(value)) {}

  template <Narrow A>
  FERRULE_FORCE_INLINE constexpr Unrounded& operator=(A value) {
    value_ = static_cast<F>(value);
    return *this;
  }

  template <class A>
  requires std::is_arithmetic_v<A> FERRULE_FORCE_INLINE constexpr explicit(Integer<A>) operator A()
      const {
    return static_cast<A>(value_);
  }

 private:
  F value_;
};

template <class Format>
class Float16 {
  static constexpr bool kIsWide = !std::is_same_v<InMemory<Float16>, Float16>;

  template <class A>
  static constexpr bool kIsOtherFormat =
      kIsFloat16<A> && !std::is_same_v<InMemory<A>, InMemory<Float16>>;

 public:
  Float16() = default;

  template <Real A>
  FERRULE_FORCE_INLINE constexpr explicit(kIsOtherFormat<A>) Float16(A value)
      : held_(hold(value)) {}

#if defined(FERRULE_READING) && !defined(FERRULE_DECLARING)  // A struct of these is plain.
  // LLVM moves a struct whose copies are trivial as an integer, which would round. So templates
  // do the copying, and the trivial forms are only there for `bit_cast`.
  Float16(const volatile Float16&) = delete;
  Float16& operator=(const Float16&) && = default;

  template <class = void>
  constexpr Float16(const Float16& other) : held_(other.held_) {}

  template <class = void>
  constexpr Float16& operator=(const Float16& other) & {
    reading::store(held_, other.widen());
    return *this;
  }

  template <Real A>
  requires(!kIsFloat16<A>) constexpr Float16& operator=(A value) & {
    reading::store(held_, static_cast<CommonFloat<A>>(value));
    return *this;
  }
#endif

  template <class A>
  requires std::is_same_v<A, typename Format::Cuda> FERRULE_FORCE_INLINE Float16(A value) {
    uint16_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    held_ = from_bits(bits).held_;
  }

  template <class A>
  requires std::is_arithmetic_v<A> FERRULE_FORCE_INLINE constexpr explicit(Integer<A>) operator A()
      const {
    return static_cast<A>(widen());
  }

  template <class A>
  requires std::is_same_v<A, typename Format::Cuda> FERRULE_FORCE_INLINE operator A() const {
    return A(widen());
  }

  FERRULE_FORCE_INLINE static constexpr Float16 from_bits(uint16_t bits) {
    Float16 result{};
    if constexpr (kIsWide) {
      result.held_ = Format::widen(bits);
    } else {
      result.held_ = bit_cast<Held>(bits);
    }
    return result;
  }

  FERRULE_FORCE_INLINE constexpr uint16_t bits() const {
#if defined(FERRULE_READING)
    return bit_cast<uint16_t>(static_cast<Held>(widen()));
#else
    if constexpr (kIsWide) {
      return Format::round(held_);
    } else {
      return bit_cast<uint16_t>(held_);
    }
#endif
  }

 private:
#if defined(FERRULE_READING)  // The compiler must see a float, to give it a derivative.
  using Held = std::conditional_t<std::is_same_v<Format, HalfFormat>, _Float16, __bf16>;

  constexpr float widen() const {
    return __builtin_is_constant_evaluated() ? held_ : reading::unrounded(held_);
  }

  template <class A>
  static constexpr Held hold(A value) {
    return reading::hold<Held>(static_cast<CommonFloat<A>>(value));
  }
#else
  using Held = std::conditional_t<kIsWide, float, uint16_t>;

  FERRULE_FORCE_INLINE constexpr float widen() const {
    if constexpr (kIsWide) {
      return held_;
    } else {
      return Format::widen(held_);
    }
  }

  template <class A>
  FERRULE_FORCE_INLINE static constexpr Held hold(A value) {
    if constexpr (kIsWide) {
      return static_cast<float>(value);
    } else if constexpr (std::is_same_v<Compute<A>, float> ||
                         (Integer<A> && Format::kMaxExponent < 24)) {
      return Format::round(static_cast<float>(value));
    } else {
      return Format::round(round_to_odd(static_cast<double>(value)));
    }
  }
#endif

  Held held_;
};

template <class A, class B>
concept NarrowOperands = (Narrow<A> || Narrow<B>)&&Real<A>&& Real<B>;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_OPERATOR(op, ...)                                                                  \
  template <class A, class B>                                                                      \
  requires NarrowOperands<A, B> FERRULE_FORCE_INLINE constexpr __VA_ARGS__ operator op(A a, B b) { \
    using F = CommonFloat<A, B>;                                                                   \
    return static_cast<F>(a) op static_cast<F>(b);                                                 \
  }
#define FERRULE_ARITHMETIC(op)                                                                \
  FERRULE_OPERATOR(op, FloatResult<A, B>)                                                     \
  template <class A, class B>                                                                 \
  requires NarrowOperands<A, B> FERRULE_FORCE_INLINE constexpr A& operator op##=(A& a, B b) { \
    return a = static_cast<A>(a op b);                                                        \
  }
FERRULE_ARITHMETIC(+)
FERRULE_ARITHMETIC(-)
FERRULE_ARITHMETIC(*)
FERRULE_ARITHMETIC(/)
FERRULE_OPERATOR(==, bool)
FERRULE_OPERATOR(!=, bool)
FERRULE_OPERATOR(<, bool)
FERRULE_OPERATOR(<=, bool)
FERRULE_OPERATOR(>, bool)
FERRULE_OPERATOR(>=, bool)
#undef FERRULE_ARITHMETIC
#undef FERRULE_OPERATOR

template <Narrow A>
FERRULE_FORCE_INLINE constexpr A operator+(A a) {
  return a;
}

template <Narrow A>
FERRULE_FORCE_INLINE constexpr A operator-(A a) {
  if constexpr (kIsPacked<A>) return A::from_bits(a.bits() ^ 0x8000);
  return -static_cast<Compute<A>>(a);
}

#define FERRULE_STEP(op, step)                              \
  template <Narrow A>                                       \
  FERRULE_FORCE_INLINE constexpr A& operator op(A& a) {     \
    return a += (step);                                     \
  }                                                         \
  template <Narrow A>                                       \
  FERRULE_FORCE_INLINE constexpr A operator op(A& a, int) { \
    const A before = a;                                     \
    a += (step);                                            \
    return before;                                          \
  }
FERRULE_STEP(++, 1)
FERRULE_STEP(--, -1)
#undef FERRULE_STEP
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace detail

#if defined(FERRULE_WIDE_LOCALS)
using half = detail::Float16<detail::Wide<detail::HalfFormat>>;
using bfloat16 = detail::Float16<detail::Wide<detail::BrainFormat>>;
#else
using half = detail::Float16<detail::HalfFormat>;
using bfloat16 = detail::Float16<detail::BrainFormat>;
#endif

}  // namespace ferrule

template <class F>
struct std::numeric_limits<ferrule::detail::Unrounded<F>> : std::numeric_limits<F> {};

template <class Format>
struct std::numeric_limits<ferrule::detail::Float16<Format>> : std::numeric_limits<float> {
 private:
  using T = ferrule::detail::Float16<Format>;
  static constexpr int kUnit = 1 << (Format::kDigits - 1);  // The exponent's lowest bit.
  static constexpr int kInfinity = 0x8000 - kUnit;

 public:
  static constexpr bool is_iec559 = Format::kDigits == 11;
  static constexpr int digits = Format::kDigits;
  static constexpr int digits10 = (digits - 1) * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int max_exponent = Format::kMaxExponent;
  static constexpr int min_exponent = 3 - max_exponent;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;

  FERRULE_INLINE static constexpr T min() { return T::from_bits(kUnit); }
  FERRULE_INLINE static constexpr T max() { return T::from_bits(kInfinity - 1); }
  FERRULE_INLINE static constexpr T lowest() { return -max(); }
  FERRULE_INLINE static constexpr T epsilon() { return 1.0f / kUnit; }
  FERRULE_INLINE static constexpr T round_error() { return 0.5f; }
  FERRULE_INLINE static constexpr T infinity() { return T::from_bits(kInfinity); }
  FERRULE_INLINE static constexpr T quiet_NaN() { return T::from_bits(kInfinity + kUnit / 2); }
  FERRULE_INLINE static constexpr T signaling_NaN() { return T::from_bits(kInfinity + kUnit / 4); }
  FERRULE_INLINE static constexpr T denorm_min() { return T::from_bits(1); }
};
