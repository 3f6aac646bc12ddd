// One invocation of an op that glue describes, with markers for all that the call gives.

#pragma once

#include "ferrule/glue.h"
#include "ferrule/reading/markers.h"

namespace ferrule::detail::reading {

using glue::Role;

inline int64_t not_negative(int64_t value) {
  __builtin_assume(value >= 0);
  return value;
}

template <int Slot>
int64_t length(glue::Extent<Slot>) {
  return not_negative(extent(Slot));
}

template <int64_t Value>
int64_t length(glue::Fixed<Value>) {
  return Value;
}

using Arrays = void* const*;

inline Team argument(glue::TeamParam, Arrays) { return {}; }

template <class... Extents>
Point<sizeof...(Extents)> argument(glue::Grid<Extents...>, Arrays) {
  int axis = 0;
  return {{not_negative((void(Extents{}), coordinate(axis++)))...}};
}

template <class Extent>
int64_t argument(glue::Length<Extent>, Arrays) {
  return length(Extent{});
}

template <class T, int Slot>
T argument(glue::Static<T, Slot>, Arrays) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return T(text(Slot), text_size(Slot));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_integer(Slot));
  } else {
    return static_cast<T>(static_real(Slot));
  }
}

template <Role R, class T, int Slot, glue::Stride S, class... Extents,
          class Type = typename glue::Array<R, T, Slot, S, Extents...>::Type>
Type argument(glue::Array<R, T, Slot, S, Extents...> array, Arrays data) {
  using Memory = std::conditional_t<R == Role::sum, Compute<T>, T>;
  using Pointer = std::conditional_t<R == Role::sum, SumPointer<Memory>, Memory*>;
  return array.view(Pointer{static_cast<Memory*>(data[Slot])}, {{length(Extents{})...}}, "");
}

/// `Alone` says that no other thread can touch the invocation's results.
template <class Param, bool Alone>
struct Argument {
  Arrays data;
  typename Param::Type get() { return argument(Param{}, data); }
};

/// A result with no dims is a local until the end, so that it can live in a register. One of
/// 16 bits stays in memory, where a store rounds.
template <Role R, class T, int Slot, glue::Stride S>
requires(R != Role::in && R != Role::sum &&
         !kIsFloat16<T>) struct Argument<glue::Array<R, T, Slot, S>, true> {
  Arrays data;
  T value = R == Role::inout ? *static_cast<T*>(data[Slot]) : T();

  T& get() { return value; }
  ~Argument() { *static_cast<T*>(data[Slot]) = value; }
};

template <class Op, class... Params>
FERRULE_FORCE_INLINE void invoke(glue::List<Params...>, void* const* data) {
  Op::call(Argument<Params, Op::kOwnsMember>{data}.get()...);
}

}  // namespace ferrule::detail::reading
