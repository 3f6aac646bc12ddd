// How the compiler reads a 16-bit float. It has two bytes, so that pointers, `sizeof` and casts of
// bits mean what they say, but the compiler keeps a whole `float` for each that is local.

#pragma once

#include <cstddef>

#include "ferrule/reading/markers.h"

namespace ferrule::detail::reading {

template <class Held, class F>
constexpr Held hold(F value) {
  if (__builtin_is_constant_evaluated()) return static_cast<Held>(value);
  return unrounded(static_cast<float>(value), Held());
}

/// LLVM hands what was stored on to later loads, so an array's rounding must be in its text. It
/// knows the size of a local and not of an array, once everything is inlined. Where it cannot
/// tell, `like` marks the rounding for the compiler, which can.
template <class Held, class F>
constexpr void store(Held& place, F value) {
  const bool is_local = __builtin_dynamic_object_size(&place, 0) != ~std::size_t{0};
  const bool is_held = is_local || __builtin_is_constant_evaluated();
  place = is_held ? hold<Held>(value) : static_cast<Held>(like(value, value));
}

}  // namespace ferrule::detail::reading
