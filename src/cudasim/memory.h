// The regions of memory that the device knows.

#pragma once

#include "cudasim/races.h"

namespace ferrule::cudasim {

enum class Space { kOperand, kResult, kScratch, kAllocated, kVariable, kShared, kManaged, kPinned };

/// Fills new memory. It is a NaN at every width, and survives arithmetic as a NaN's payload.
inline constexpr std::uint16_t kPoison = 0x7ffd;
/// Accesses this close to a mapped region harm nothing.
inline constexpr std::size_t kSlack = 256 << 10;

struct Region {
  Space space;
  std::string name;
  char* data;
  std::size_t bytes;
  /// The addresses, on each side, that are reserved so that a stray access is traced to it.
  std::size_t gap = 0;
  /// The bytes between the gaps.
  std::size_t capacity = 0;
  int operand = -1, result = -1;
  /// XLA's own buffer, where `data` is a copy of it.
  char* original = nullptr;
  /// Whether it starts with values that mean something.
  bool initialised = true;
  bool dead = false, readable = true;
  /// Work may touch it only after this.
  Epoch born;
  /// The last work of each lane that touched it.
  std::vector<std::uint32_t> users;
  Shadow shadow;
  /// For shared memory: the block that has it now.
  std::uint64_t owner = 0;

  bool is_xlas() const { return space <= Space::kScratch; }
  bool host_may_touch() const { return space >= Space::kManaged; }
  std::ptrdiff_t offset(const void* address) const {
    return reinterpret_cast<std::intptr_t>(address) - reinterpret_cast<std::intptr_t>(data);
  }
  bool holds(const void* address, std::size_t size) const {
    const auto start = static_cast<std::size_t>(offset(address));
    return start <= bytes && size <= bytes - start;
  }
};

/// New, uninitialised memory with gaps around it, or null.
Region* map_region(Space space, std::string name, std::size_t bytes);
/// Memory that is already there.
Region* adopt_region(Space space, std::string name, void* data, std::size_t bytes);
/// Ends a region's life. While observing, its addresses stay reserved for a time.
void release(Region* region);
/// Lets an access to a dead region go ahead.
void make_readable(Region& region);
/// The region that `address` is in or beside, or null.
Region* find_region(const void* address);

void poison(Region& region);

}  // namespace ferrule::cudasim
