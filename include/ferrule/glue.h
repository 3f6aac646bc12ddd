// The words in which generated glue describes an op to a launch loop:
//
//   struct Op : Launched {
//     using Params = List<Array<Role::in, float, 0, Stride::dense, Extent<0>>, Static<float, 0>>;
//     static constexpr const char* kNames[] = {"x"};
//     static constexpr std::string_view kSelfCleared = "", kMaxima = "";
//     using Points = List<>;  // The extents of its Index.
//     static constexpr bool kInTurn = false;
//     static constexpr bool kOwnsMember = true;  // It has neither an Index nor a Team.
//     static void call(auto&& a0, auto&& a1) { ::scale<float>(a0, a1); }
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
struct List {
  static constexpr int kSize = sizeof...(T);
};

enum class Role { in, out, inout, sum, scratch };

/// What the runtime promises about the distance from one batch member's array to the next one's.
enum class Stride { any, dense, shared };

/// A length that the call gives, in `FerruleCall::extents`.
template <int Slot>
struct Extent {
  FERRULE_FORCE_INLINE static std::int64_t of(const std::int64_t* all) { return known(all[Slot]); }

  /// The length, with what this build knows of it.
  FERRULE_FORCE_INLINE static std::int64_t known(std::int64_t length) {
    if (length < 0) __builtin_unreachable();
    return length;
  }
};

/// A length that this build is for.
template <std::int64_t Value>
struct Fixed {
  FERRULE_FORCE_INLINE static std::int64_t of(const std::int64_t*) { return Value; }
  FERRULE_FORCE_INLINE static std::int64_t known(std::int64_t) { return Value; }
};

/// The array parameter number `Slot`.
template <Role R, class T, int Slot, Stride S, class... Extents>
struct Array {
  static constexpr int kRank = sizeof...(Extents);
  using Type =
      std::conditional_t<R == Role::sum, SumView<T, kRank>,
                         std::conditional_t<R == Role::in, typename Shaped<kRank>::template Read<T>,
                                            typename Shaped<kRank>::template Write<T>>>;

  /// What the op's code gets of the part that starts at `first`: a view, or else its one element.
  FERRULE_FORCE_INLINE static decltype(auto) view(auto first,
                                                  const Point<kRank == 0 ? 1 : kRank>& extents,
                                                  const char* name) {
    if constexpr (kRank > 0) {
      return Type(first, extents, name);
    } else if constexpr (R == Role::sum) {
      return Type(first);
    } else {
      return *first;
    }
  }
};

/// The static parameter number `Slot`.
template <class T, int Slot>
struct Static {
  using Type = T;

  static T of(const FerruleCall& call) {
    const FerruleStatic& value = call.statics[Slot];
    if constexpr (std::is_same_v<T, std::string_view>) {
      return {reinterpret_cast<const char*>(call.statics) + value.text.offset, value.text.size};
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

/// Hands a length to the compiler's code.
template <class Extent>
struct Length {
  using Type = std::int64_t;

  static Type of(const FerruleCall& call) { return Extent::of(call.extents); }
};

template <class Param>
concept Constant = requires(const FerruleCall& call) {
  Param::of(call);
};

struct TeamParam {
  using Type = Team;
};

struct ContextParam {};

/// What a CUDA launch must know of an op's code. The compiler's code has its own values.
struct Launched {
  /// If so, each thread has an object with `start`, `call` and `finish`, which take a `Worker`.
  static constexpr bool kIsCompiled = false;
  static constexpr bool kIsSingle = false;  // It is for a batch of one member.
  static constexpr bool kIsBrief = false;   // Several copies of it are still short.
  static constexpr int kGroup = 0;          // The threads of an invocation, or zero for the usual.
  static constexpr int kBlock = 0;          // Of a block, or zero for any number.
  static constexpr int kTape = -1;          // The slot of a derivative's tape.
  static constexpr int kResident = 0;    // If not zero, the threads to launch for each processor.
  static constexpr unsigned kStack = 0;  // The bytes that its recursion may take.
  /// '1' for a Scratch that it does not use, and for a Sum that it writes in full.
  static constexpr std::string_view kUntouched = "";
  using Stages = List<>;  // The codes that follow it, as in src/compiler/passes/scatters.h.
  static constexpr bool kOnlyIfMet = false;  // It runs only if two points stored to one element.
};

/// Whether the launch must give zeros to an array that is an `Out` or a `Scratch`.
template <class Op>
constexpr bool needs_clearing(std::size_t slot) {
  return kIsSafe && Op::kSelfCleared.find('1', slot) != slot;
}

/// Whether a `Sum` keeps its largest term.
template <class Op, int Slot>
inline constexpr bool kIsMaximum = Op::kMaxima.find('1', Slot) == Slot;

}  // namespace ferrule::detail::glue

#if defined(FERRULE_HOST_OPS)
#define FERRULE_GLUE_INLINE inline __attribute__((always_inline))
#else
#define FERRULE_GLUE_INLINE FERRULE_FORCE_INLINE
#endif

/// Exports `run`, a `FerruleRun`, as an entry of this library.
#define FERRULE_GLUE_ENTRY(name, Op, ...)                                        \
  extern "C" __attribute__((visibility("default")))                              \
  const FerruleEntry name = {FERRULE_ABI_VERSION, __VA_ARGS__, nullptr, nullptr, \
                             ::ferrule::detail::kIsSafe ? Op::kSelfCleared.data() : "*"};
