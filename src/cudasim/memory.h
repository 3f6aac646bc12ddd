// The regions of memory that the device knows.

#pragma once

#include <sys/mman.h>

#include <deque>
#include <map>

#include "cudasim/device.h"
#include "cudasim/shadow.h"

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
  /// Such as "bytes 8 to 11 of result 0 (4000 bytes)".
  std::string describe(const void* address, std::size_t size) const {
    const std::ptrdiff_t first = offset(address);
    const std::string range =
        size == 1 ? "byte " + std::to_string(first)
                  : "bytes " + std::to_string(first) + " to " +
                        std::to_string(first + static_cast<std::ptrdiff_t>(size) - 1);
    return range + " of " + name + " (" + std::to_string(bytes) + " bytes)";
  }
};

inline constexpr std::size_t kPage = 64 << 10;
inline constexpr std::size_t kWideGap = 64 << 20;
inline constexpr std::size_t kMaxDead = 4096;
inline constexpr std::size_t kMaxPoisoned = 256 << 20;

/// By the lowest address that each claims.
inline auto& regions = *new std::multimap<const char*, Region*>;
inline auto& dead_regions = *new std::deque<Region*>;

inline char* reserve(void* at, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* memory = mmap(at, bytes, PROT_NONE, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

inline void forget(Region* region) {
  auto entry = regions.lower_bound(region->data - region->gap);
  while (entry->second != region) ++entry;
  regions.erase(entry);
  if (region->gap) munmap(region->data - region->gap, region->capacity + 2 * region->gap);
  delete region;
}

inline void poison(Region& region) {
  const std::size_t count = (std::min(region.bytes, kMaxPoisoned) + 1) / 2;
  std::fill_n(reinterpret_cast<std::uint16_t*>(region.data), count, kPoison);
}

/// Memory that is already there.
inline Region* adopt_region(Space space, std::string name, void* data, std::size_t bytes) {
  auto* region = new Region{space, std::move(name), static_cast<char*>(data), bytes, 0, bytes};
  regions.emplace(region->data, region);
  return region;
}

/// New, uninitialised memory with gaps around it, or null.
inline Region* map_region(Space space, std::string name, std::size_t bytes) {
  if (bytes > kDevice.totalGlobalMem) return nullptr;
  const std::size_t capacity = (bytes + kPage - 1) / kPage * kPage;
  // A limit on address space may refuse the wide gaps.
  for (const std::size_t gap : {observing ? kWideGap : kSlack, kSlack}) {
    char* start = reserve(nullptr, capacity + 2 * gap);
    if (!start) continue;
    auto* region = new Region{space, std::move(name), start + gap, bytes, gap, capacity};
    regions.emplace(start, region);
    if (mprotect(region->data - kSlack, capacity + 2 * kSlack, PROT_READ | PROT_WRITE) != 0) {
      forget(region);
      return nullptr;
    }
    region->initialised = false;
    if (space >= Space::kScratch) poison(*region);
    return region;
  }
  return nullptr;
}

/// Ends a region's life. While observing, its addresses stay reserved for a time.
inline void release(Region* region) {
  if (!observing || !region->gap) return forget(region);
  reserve(region->data - kSlack, region->capacity + 2 * kSlack);
  region->dead = true;
  region->readable = false;
  region->name += region->is_xlas() ? " of an earlier call" : " that was already freed";
  region->shadow = {};
  dead_regions.push_back(region);
  if (dead_regions.size() > kMaxDead) {
    forget(dead_regions.front());
    dead_regions.pop_front();
  }
}

/// Lets an access to a dead region go ahead.
inline void make_readable(Region& region) {
  if (region.readable) return;
  mprotect(region.data - kSlack, region.capacity + 2 * kSlack, PROT_READ | PROT_WRITE);
  region.readable = true;
  poison(region);
}

/// The region that `address` is in or beside, or null.
inline Region* find_region(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  auto entry = regions.upper_bound(byte);
  if (entry == regions.begin()) return nullptr;
  Region* region = (--entry)->second;
  return byte < region->data + region->capacity + region->gap ? region : nullptr;
}

}  // namespace ferrule::cudasim
