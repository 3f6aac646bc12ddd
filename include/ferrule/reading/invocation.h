// One invocation of an op that glue describes, with markers for all that the call gives.

#pragma once

#include "ferrule/glue.h"
#include "ferrule/reading/markers.h"

namespace ferrule::detail::reading {

using glue::Role;

template <int Slot>
int64_t length(glue::Extent<Slot>) {
  const int64_t value = extent(Slot);
  __builtin_assume(value >= 0);
  return value;
}

template <int64_t Value>
int64_t length(glue::Fixed<Value>) {
  return Value;
}

/// `Alone` says that no other thread can touch the invocation's results.
template <class Param, bool Alone>
struct Argument;

template <bool Alone>
struct Argument<glue::TeamParam, Alone> {
  void* const* data;
  Team get() { return {}; }
};

template <class... Extents, bool Alone>
struct Argument<glue::Grid<Extents...>, Alone> {
  void* const* data;
  Point<sizeof...(Extents)> get() {
    int axis = 0;
    const auto next = [&](auto) {
      const int64_t value = coordinate(axis++);
      __builtin_assume(value >= 0);
      return value;
    };
    return {{next(Extents{})...}};
  }
};

template <class Extent, bool Alone>
struct Argument<glue::Length<Extent>, Alone> {
  void* const* data;
  int64_t get() { return length(Extent{}); }
};

template <class T, int Slot, bool Alone>
struct Argument<glue::Static<T, Slot>, Alone> {
  void* const* data;
  T get() {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return T(text(Slot), text_size(Slot));
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_integer(Slot));
    } else {
      return static_cast<T>(static_real(Slot));
    }
  }
};

template <Role R, class T, int Slot, glue::Stride S, class... Extents, bool Alone>
struct Argument<glue::Array<R, T, Slot, S, Extents...>, Alone> {
  using Type = typename glue::Array<R, T, Slot, S, Extents...>::Type;

  void* const* data;
  Type get() {
    if constexpr (R == Role::sum && sizeof...(Extents) == 0) {
      return Type({static_cast<Compute<T>*>(data[Slot])});
    } else if constexpr (R == Role::sum) {
      return Type({static_cast<Compute<T>*>(data[Slot])}, {{length(Extents{})...}}, "");
    } else if constexpr (sizeof...(Extents) == 0) {
      return *static_cast<T*>(data[Slot]);
    } else {
      return Type(static_cast<T*>(data[Slot]), {{length(Extents{})...}});
    }
  }
};

/// A result with no dims is a local until the end, so that it can live in a register. One of
/// 16 bits stays in memory, where a store rounds.
template <Role R, class T, int Slot, glue::Stride S>
requires(R != Role::in && R != Role::sum &&
         !kIsFloat16<T>) struct Argument<glue::Array<R, T, Slot, S>, true> {
  void* const* data;
  T value = R == Role::inout ? *static_cast<T*>(data[Slot]) : T();

  T& get() { return value; }
  ~Argument() { *static_cast<T*>(data[Slot]) = value; }
};

template <class Op, class... Params>
FERRULE_FORCE_INLINE void invoke(glue::List<Params...>, void* const* data) {
  constexpr bool kAlone = std::is_same_v<typename glue::FindGrid<Params...>::Type, glue::List<>> &&
                          !(std::is_same_v<Params, glue::TeamParam> || ...);
  Op::call(Argument<Params, kAlone>{data}.get()...);
}

}  // namespace ferrule::detail::reading
