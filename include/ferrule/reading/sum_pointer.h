// A Sum, as the compiler reads it.

#pragma once

#include "ferrule/reading/markers.h"
#include "ferrule/scalar.h"

namespace ferrule::detail::reading {

template <class Value>
struct SumPointer {
  Value* address;

  SumPointer operator+(int64_t offset) const { return {address + offset}; }

  /// The compiler is told which arrays keep their largest term.
  template <bool Raises>
  void take(Value term) const {
    if constexpr (kIsComplex<Value>) {
      auto* const parts = reinterpret_cast<typename Value::value_type*>(address);
      add(parts, term.real());
      add(parts + 1, term.imag());
    } else if constexpr (std::is_integral_v<Value>) {
      using Wrapping = std::make_unsigned_t<Value>;
      add(reinterpret_cast<Wrapping*>(address), static_cast<Wrapping>(term));
    } else {
      add(address, term);
    }
  }
};

}  // namespace ferrule::detail::reading
