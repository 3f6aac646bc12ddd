// Tells the addresses that mean something only during one call from those that outlast it.

#pragma once

#include <cstdint>
#include <span>

#include "ferrule/abi.h"

namespace ferrule::runtime {

class Call;

/// It includes its end, to which a pointer may point.
struct AddressRange {
  const void* start = nullptr;
  std::int64_t bytes = 0;

  bool holds(std::uintptr_t address) const {
    const auto first = reinterpret_cast<std::uintptr_t>(start);
    return start && address - first <= static_cast<std::uintptr_t>(bytes);
  }
};

AddressRange this_threads_stack();

/// Whether any of `words` points into the arrays or the stack of `call`, whose code was given
/// `run`. A later call may find other contents at the same address.
///
/// Words have no types, so a pointer is found also inside a class, or as an integer.
bool has_transient_address(const Call& call, const FerruleCall& run,
                           std::span<const std::uint64_t> words);

}  // namespace ferrule::runtime
