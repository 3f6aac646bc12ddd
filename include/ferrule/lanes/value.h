// Numbers that differ across a gang of invocations, and their conversions.
//
// A `Lanes<T>` stands for a `T` in each invocation. Nothing converts implicitly, so a slip in the
// generated code does not compile.

#ifndef FERRULE_LANES_VALUE_H_
#define FERRULE_LANES_VALUE_H_

#include "ferrule/lanes/wide.h"
#include "ferrule/scalar.h"

namespace ferrule::detail::lanes {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes need a little-endian machine");

/// Short integers are widened, a 16-bit float is the `float` of its value, and a `bool` is a flag.
template <class T>
auto holder_for() {
  static_assert(Real<T> && !std::is_enum_v<T> && sizeof(T) <= 8,
                "a value that differs between invocations has a type that lanes do not hold");
  if constexpr (std::is_same_v<T, bool>) {
    return Truths{};
  } else if constexpr (!Integer<T>) {
    return Pack<Compute<T>>{};
  } else if constexpr (sizeof(T) == 8) {
    return Wide<std::is_signed_v<T>>{};
  } else {
    return Pack<std::conditional_t<sizeof(T) == 4 && std::is_unsigned_v<T>, uint32_t, int32_t>>{};
  }
}

template <class T>
struct Lanes {
  using Holder = decltype(holder_for<T>());
  Holder held;
};

/// Whether a `T` has parts. See records.h.
template <class T>
inline constexpr bool kIsRecord = kIsComplex<T>;

/// The invocations that are running. Generated code never goes on with an empty one.
using Mask = Lanes<bool>;

/// `first`, `first + 1` and so on: an index that needs no gather. `T` is signed.
template <class T>
struct Ramp {
  T first;
};

/// A ramp that starts below this lies wholly below `bound`. It is seldom more than a constant.
FERRULE_FORCE_INLINE int64_t start_limit(int64_t bound) {
  return bound < INT64_MIN + kGang ? INT64_MIN : bound - (kGang - 1);
}

/// A ramp held between `low` and `high`. Away from the borders it needs no gather either.
template <class T>
struct Clamped {
  T first, low, high;

  FERRULE_FORCE_INLINE bool is_ramp() const {
    const bool is_open = __builtin_constant_p(high) && high == INT64_MAX;
    return first >= low && (is_open || first < start_limit(high) + (high > INT64_MIN + kGang));
  }
};

/// The remainders of a ramp. Away from where they wrap, they need no gather either.
template <class T>
struct Wrapped {
  T dividend, period;
  T first;  // The first remainder; negative unless the rest count on from it and wrap at most once.

  FERRULE_FORCE_INLINE bool is_ramp() const { return first >= 0 && first <= period - kGang; }
};

template <class A>
struct ScalarOf {
  using Type = A;
};
template <class T>
struct ScalarOf<Lanes<T>> {
  using Type = T;
};
template <class T>
struct ScalarOf<Ramp<T>> {
  using Type = T;
};
template <class T>
struct ScalarOf<Clamped<T>> {
  using Type = T;
};
template <class T>
struct ScalarOf<Wrapped<T>> {
  using Type = T;
};
template <class A>
struct ScalarOf<const A> {
  using Type = const typename ScalarOf<A>::Type;
};
template <class A, std::size_t Size>
struct ScalarOf<A[Size]> {
  using Type = typename ScalarOf<A>::Type[Size];
};
template <class A, std::size_t Size>
struct ScalarOf<const A[Size]> {
  using Type = const typename ScalarOf<A>::Type[Size];
};
template <class A>
struct ScalarOf<A&> {
  using Type = typename ScalarOf<A>::Type&;
};

/// The type that one invocation sees.
template <class A>
using Scalar = typename ScalarOf<A>::Type;

/// For `decltype`: the expression that one invocation sees.
template <class A>
Scalar<A>&& scalar(A&& a);

template <class A>
concept Varying = !std::is_same_v<Scalar<A>, A>;

template <class A>
inline constexpr bool kIsRamp = false;
template <class T>
inline constexpr bool kIsRamp<Ramp<T>> = true;

template <class A>
inline constexpr bool kIsClamped = false;
template <class T>
inline constexpr bool kIsClamped<Clamped<T>> = true;

template <class A>
inline constexpr bool kIsWrapped = false;
template <class T>
inline constexpr bool kIsWrapped<Wrapped<T>> = true;

/// A ramp from `first`, if `is_ramp()`.
template <class A>
concept MostlyRamp = kIsClamped<A> || kIsWrapped<A>;

template <class T>
concept Long = std::is_integral_v<T> && sizeof(T) == 8;

/// What a `Ramp` may hold.
template <class T>
concept Counter = std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4;

/// Whether memory holds a `T` as a register does.
template <class T>
concept Direct = Builtin<T> && sizeof(T) >= 4;

FERRULE_FORCE_INLINE bool any(const Mask& mask) { return mask.held.any(); }
FERRULE_FORCE_INLINE bool all(const Mask& mask) { return !(~mask.held).any(); }

#if defined(FERRULE_MASK_REGISTERS)
/// The bits below each count, as a mask register loads them.
struct Windows {
  constexpr Windows() {
    for (int count = 0; count <= kGang; ++count) {
      for (int lane = 0; lane < count; ++lane) bits[count].r[lane / 16] |= 1 << lane % 16;
    }
  }
  Truths bits[kGang + 1] = {};
};
inline constexpr Windows kWindows;

FERRULE_FORCE_INLINE Mask first_lanes(int64_t count) { return {kWindows.bits[count]}; }
FERRULE_FORCE_INLINE Mask lanes_from(int64_t count) { return {~kWindows.bits[count]}; }
#else
/// A gang of zeros, one of ones and one of zeros: a window on it is cheaper than comparing.
struct Windows {
  constexpr Windows() {
    for (int lane = 0; lane < kGang; ++lane) flags[kGang + lane] = -1;
  }
  alignas(64) int32_t flags[3 * kGang] = {};
};
inline constexpr Windows kWindows;

/// The lanes below `count`, which is from 0 to `kGang`, and the others.
FERRULE_FORCE_INLINE Mask first_lanes(int64_t count) {
  return {Flags::load(kWindows.flags + int64_t{2} * kGang - count)};
}
FERRULE_FORCE_INLINE Mask lanes_from(int64_t count) {
  return {Flags::load(kWindows.flags + kGang - count)};
}
#endif

/// The lanes as an array, for work that goes one at a time.
template <class T>
struct Spilled {
  using Stored = std::conditional_t<!Integer<T>, Compute<T>, std::conditional_t<Direct<T>, T, int>>;

  FERRULE_FORCE_INLINE explicit Spilled(const Lanes<T>& a) { a.held.store(values); }
  FERRULE_FORCE_INLINE T operator[](int lane) const { return static_cast<T>(values[lane]); }

  alignas(kBytes) Stored values[kGang];
};

/// `f(lane)` in each lane.
template <class T, class F>
FERRULE_FORCE_INLINE Lanes<T> generate(F f) {
  using Stored = typename Spilled<T>::Stored;
  alignas(kBytes) Stored values[kGang];
#pragma GCC unroll 1
  for (int lane = 0; lane < kGang; ++lane) {
    const auto value = static_cast<Stored>(static_cast<T>(f(lane)));
    values[lane] = std::is_same_v<T, bool> ? -value : value;
  }
  return {Lanes<T>::Holder::load(values)};
}

template <class T, class F>
requires kIsComplex<T> FERRULE_FORCE_INLINE Lanes<T> generate(F f) {
  alignas(kBytes) Part<T> re[kGang], im[kGang];
#pragma GCC unroll 1
  for (int lane = 0; lane < kGang; ++lane) {
    const T z = f(lane);
    re[lane] = z.real();
    im[lane] = z.imag();
  }
  return {{Pack<Part<T>>::load(re)}, {Pack<Part<T>>::load(im)}};
}

template <class To, class From>
FERRULE_FORCE_INLINE Lanes<To> convert_each(const Lanes<From>& a) {
  Spilled<From> values(a);
  return generate<To>([&](int lane) { return values[lane]; });
}

template <class To, class From>
[[gnu::noinline, gnu::const]] Lanes<To> convert_large(Lanes<From> a) {
  return convert_each<To>(a);
}

template <class To, class From>
FERRULE_FORCE_INLINE Lanes<To> convert(const Lanes<From>& a);

/// Between a float and a 64-bit integer, for which few machines have an instruction.
template <class To, class From>
FERRULE_FORCE_INLINE Lanes<To> convert_long(const Lanes<From>& a) {
  using Out = typename Lanes<To>::Holder;
  using In = typename Lanes<From>::Holder;
  if constexpr (Long<To>) {
    In size = a.held.map([](auto x) FERRULE_INLINED { return math::fabs(x); });
    if (__builtin_expect(In::of(0x1p31f).at_most(size).any(), false)) return convert_large<To>(a);
    return {Out::from(Flags::from(a.held))};
  } else {
    if (__builtin_expect(a.held.is_short(), true)) return {Out::from(Flags::from(a.held.low))};
    if constexpr (sizeof(To) == 4) {
      return convert_large<To>(a);
    } else {  // Both terms are exact, so this rounds once.
      return {Out::from(In::High::from(a.held.high)) * Out::of(0x1p32) + Out::from(a.held.low)};
    }
  }
}

template <class To, class From>
FERRULE_FORCE_INLINE Lanes<To> convert(const Lanes<From>& a) {
  using Out = typename Lanes<To>::Holder;
  if constexpr (std::is_same_v<To, From>) {
    return a;
  } else if constexpr (std::is_same_v<To, bool>) {
    return {~a.held.equal({})};
  } else if constexpr (std::is_same_v<From, bool>) {
    return convert<To>(Lanes<int32_t>{pick(a.held, Flags::of(1), Flags{})});
  } else if constexpr (Narrow<From>) {
    return convert<To>(Lanes<Compute<From>>{a.held});
  } else if constexpr (kIsFloat16<To>) {
    return convert_each<To>(a);
  } else if constexpr (Narrow<To>) {
    return {convert<Compute<To>>(a).held};
  } else if constexpr (sizeof(To) < 4) {
    constexpr int kSpare = 32 - 8 * sizeof(To);
    Flags whole = convert<int32_t>(a).held;
    return {std::is_signed_v<To> ? whole << kSpare >> kSpare : whole & Flags::of(~0u >> kSpare)};
  } else if constexpr (Long<To> && Long<From>) {
    return {{a.held.low, a.held.high}};
  } else if constexpr ((Long<To> && !Integer<From>) || (Long<From> && !Integer<To>)) {
    return convert_long<To>(a);
  } else if constexpr (Long<From>) {
    return {Out::from(a.held.low)};
  } else {
    return {Out::from(a.held)};
  }
}

/// `static_cast<T>(a)` in each lane, whatever form `a` has.
template <class T, class A>
FERRULE_FORCE_INLINE Lanes<std::remove_cv_t<T>> spread(const A& a) {
  using To = std::remove_cv_t<T>;
  using Out = typename Lanes<To>::Holder;
  if constexpr (!Varying<A>) {
    const auto value = static_cast<typename Spilled<To>::Stored>(static_cast<To>(a));
    return {Out::of(std::is_same_v<To, bool> ? -value : value)};
  } else if constexpr (kIsClamped<A>) {
    using U = Scalar<A>;
    const Ramp<U> ramp{a.first};
    auto raised = pick((ramp < a.low).held, spread<U>(a.low).held, spread<U>(ramp).held);
    return convert<To>(Lanes<U>{pick((ramp > a.high).held, spread<U>(a.high).held, raised)});
  } else if constexpr (kIsWrapped<A>) {
    using U = Scalar<A>;
    if (__builtin_expect(a.is_ramp(), true)) return spread<To>(Ramp<U>{a.first});
    return convert<To>(spread<U>(Ramp<U>{a.dividend}) % a.period);
  } else if constexpr (!kIsRamp<A>) {
    return convert<To>(a);
  } else {
    using Own = typename Lanes<Scalar<A>>::Holder;
    if constexpr (Long<Scalar<A>> && std::is_floating_point_v<To>) {
      if (__builtin_expect(a.first >= INT32_MIN && a.first <= INT32_MAX - kGang, true)) {
        return spread<To>(Ramp<int32_t>{static_cast<int32_t>(a.first)});
      }
      return convert_large<To>(spread<Scalar<A>>(a));
    }
    return convert<To>(Lanes<Scalar<A>>{Own::of(a.first) + Own::from(Words::lane_numbers())});
  }
}

template <class T, class A>
requires kIsRecord<std::remove_cv_t<T>> FERRULE_FORCE_INLINE Lanes<std::remove_cv_t<T>> spread(
    const A& a) {
  using To = std::remove_cv_t<T>;
  if constexpr (!kIsComplex<To>) {
    static_assert(std::is_same_v<Scalar<A>, To>, "a struct is made from another type");
    const auto part = []<class P>(const P& p) FERRULE_INLINED { return spread<Scalar<P>>(p); };
    return Lanes<To>::ferrule_zip(part, a);
  } else if constexpr (kIsComplex<Scalar<A>>) {
    return {spread<Part<To>>(a.real()), spread<Part<To>>(a.imag())};
  } else {
    return {spread<Part<To>>(a), {}};
  }
}

template <class A>
FERRULE_FORCE_INLINE Lanes<Scalar<A>> lanes_of(const A& a) {
  return spread<Scalar<A>>(a);
}

/// A function from a lane to its value.
template <class A>
FERRULE_FORCE_INLINE auto by_lane(const A& a) {
  if constexpr (Varying<A>) {
    return [values = Spilled<Scalar<A>>(lanes_of(a))](int lane) { return values[lane]; };
  } else {
    return [a](int) { return a; };
  }
}

/// A harmless scalar function in every lane, in a loop that the compiler may vectorise.
template <class R, class F, class... A>
FERRULE_FORCE_INLINE Lanes<R> each(F f, const A&... a) {
  return [f](const auto&... at) FERRULE_INLINED {
    return generate<R>([&](int lane) { return f(at(lane)...); });
  }(by_lane(a)...);
}

/// `static_cast<T>(a)`, in the cheapest form. A ramp never widens, as it may have wrapped.
template <class T, class A>
FERRULE_FORCE_INLINE constexpr auto to(const A& a) {
  using To = std::remove_cv_t<T>;
  if constexpr (!Varying<A>) {
    return static_cast<To>(a);
  } else if constexpr (MostlyRamp<A> && std::is_same_v<Scalar<A>, To>) {
    return a;
  } else if constexpr (kIsRamp<A> && Counter<To> && sizeof(To) <= sizeof(A)) {
    return Ramp<To>{static_cast<To>(a.first)};
  } else {
    return spread<To>(a);
  }
}

template <class T>
FERRULE_FORCE_INLINE Lanes<T> select(const Mask& mask, const Lanes<T>& yes, const Lanes<T>& no) {
  if constexpr (kIsRecord<T>) {
    const auto part = [&](const auto& a, const auto& b)
                          FERRULE_INLINED { return select(mask, a, b); };
    return Lanes<T>::ferrule_zip(part, yes, no);
  } else {
    return {pick(mask.held, yes.held, no.held)};
  }
}

}  // namespace ferrule::detail::lanes

#endif  // FERRULE_LANES_VALUE_H_
