// The words in which generated glue describes an op to a launch loop:
//
//   struct Op : Launched {
//     using Params = List<Array<Role::in, float, 0, Stride::dense, Extent<0>>, Static<float, 0>>;
//     static constexpr const char* kNames[] = {"x"};
//     static constexpr std::string_view kSelfCleared = "", kMaxima = "";
//     static constexpr bool kInTurn = false;
//     FERRULE_GLUE_CALL(::scale<float>)
//   };

#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/abi.h"
#include "ferrule/adapters.h"
#include "ferrule/ferrule.h"

namespace ferrule::detail::glue {

template <class... T>
struct List {};

enum class Role { in, out, inout, sum, scratch };

/// What the runtime promises about the distance from one batch member's array to the next one's.
enum class Stride { any, dense, shared };

/// A length that the call gives, in `FerruleCall::extents`.
template <int Slot>
struct Extent {
  FERRULE_FORCE_INLINE static std::int64_t of(const std::int64_t* extents) {
    const std::int64_t extent = extents[Slot];
    if (extent < 0) __builtin_unreachable();
    return extent;
  }
};

/// A length that this build is for.
template <std::int64_t Value>
struct Fixed {
  FERRULE_FORCE_INLINE static std::int64_t of(const std::int64_t*) { return Value; }
};

/// The array parameter number `Slot`.
template <Role R, class T, int Slot, Stride S, class... Extents>
struct Array {
  static constexpr int kRank = sizeof...(Extents);
  using Type =
      std::conditional_t<R == Role::sum, SumView<T, kRank>,
                         std::conditional_t<R == Role::in, typename Shaped<kRank>::template Read<T>,
                                            typename Shaped<kRank>::template Write<T>>>;
};

/// The static parameter number `Slot`.
template <class T, int Slot>
struct Static {
  using Type = T;

  static T of(const FerruleStatic* statics) {
    const FerruleStatic& value = statics[Slot];
    if constexpr (std::is_same_v<T, std::string_view>) {
      return {reinterpret_cast<const char*>(statics) + value.text.offset, value.text.size};
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(value.integer);
    } else {
      return static_cast<T>(value.real);
    }
  }
};

template <class... Extents>
struct Grid {
  using Type = Point<sizeof...(Extents)>;
};

/// The extents of the `Grid` among `Params`, or none.
template <class... Params>
struct FindGrid {
  using Type = List<>;
};
template <class First, class... Rest>
struct FindGrid<First, Rest...> : FindGrid<Rest...> {};
template <class... Extents, class... Rest>
struct FindGrid<Grid<Extents...>, Rest...> {
  using Type = List<Extents...>;
};

/// Hands a length to the compiler's code.
template <class Extent>
struct Length {
  using Type = std::int64_t;
};

struct TeamParam {
  using Type = Team;
};

struct ContextParam {
  using Type = Context;
};

/// What a CUDA launch must know of an op's code. The compiler's code has its own values.
struct Launched {
  /// If so, each thread has an object with `start`, `call` and `finish`, which take a `Worker`.
  static constexpr bool kIsCompiled = false;
  static constexpr bool kIsSingle = false;  // It is for a batch of one member.
  static constexpr bool kIsBrief = false;   // Several copies of it are still short.
  static constexpr int kGroup = 0;          // The threads of an invocation, or zero for the usual.
  static constexpr int kBlock = 0;          // Of a block, or zero for any number.
  static constexpr int kTape = -1;          // The slot of a derivative's tape.
  static constexpr int kResident = 0;  // If not zero, the threads to launch for each processor.
  /// '1' for a Scratch that it does not use, and for a Sum that it writes in full.
  static constexpr std::string_view kUntouched = "";
};

/// Whether the launch must give zeros to an array that is an `Out` or a `Scratch`.
template <class Op>
constexpr bool needs_clearing(std::size_t slot) {
  return kIsSafe && Op::kSelfCleared.find('1', slot) != slot;
}

/// Whether a `Sum` keeps its largest term.
template <class Op, int Slot>
inline constexpr bool kIsMaximum = Op::kMaxima.find('1', Slot) == Slot;

/// Whether two types have the same values, as `long` and `long long` may.
template <class T, class U>
concept Twin = std::is_same_v<T, U> ||
    (std::is_integral_v<T>&& std::is_integral_v<U> && sizeof(T) == 8 && sizeof(U) == 8 &&
     std::is_signed_v<T> == std::is_signed_v<U>);

/// Converts to `T` alone, where a number would convert to any other.
template <class T>
struct Exactly {
  template <class U>
  requires Twin<std::remove_cv_t<U>, T> FERRULE_HOST_DEVICE operator U&() const;
};

template <class T>
using Witness = std::conditional_t<std::is_arithmetic_v<std::remove_cvref_t<T>>,
                                   Exactly<std::remove_cvref_t<T>>, T&>;

template <class Op, class Params = typename Op::Params>
inline constexpr bool kMatchesDeclaration = false;

template <class Op, class... Params>
inline constexpr bool kMatchesDeclaration<Op, List<Params...>> =
    requires(Witness<typename Params::Type>... arguments) {
  Op::accepts(arguments...);
};

}  // namespace ferrule::detail::glue

#if defined(FERRULE_HOST_OPS)
#define FERRULE_GLUE_INLINE inline __attribute__((always_inline))
#else
#define FERRULE_GLUE_INLINE FERRULE_FORCE_INLINE
#endif

/// Gives an `Op` its `call`, and the means to confirm the parameter types that Python read.
#define FERRULE_GLUE_CALL(...)                                     \
  template <class... Arguments>                                    \
  FERRULE_GLUE_INLINE static void call(Arguments&&... arguments) { \
    __VA_ARGS__(arguments...);                                     \
  }                                                                \
  template <class... Arguments>                                    \
  static auto accepts(Arguments&... arguments)->decltype(__VA_ARGS__(arguments...));

/// Exports `run`, a `FerruleRun`, as the entry of this library.
#define FERRULE_GLUE_ENTRY(Op, ...) FERRULE_GLUE_NAMED_ENTRY(ferrule_entry, Op, __VA_ARGS__)

/// The same, for a library with several entries.
#define FERRULE_GLUE_NAMED_ENTRY(name, Op, ...)                                                    \
  static_assert(Op::kIsCompiled || ::ferrule::detail::glue::kMatchesDeclaration<Op>,               \
                "Ferrule read other parameter types than the compiler: simplify the declaration"); \
  extern "C" __attribute__((visibility("default")))                                                \
  const FerruleEntry name = {FERRULE_ABI_VERSION, __VA_ARGS__, nullptr, nullptr,                   \
                             ::ferrule::detail::kIsSafe ? Op::kSelfCleared.data() : "*"};
