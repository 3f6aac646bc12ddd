// Regions, and CUDA's functions that allocate and free them.

#include "cudasim/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <map>

#include "cudasim/accesses.h"

namespace ferrule::cudasim {
namespace {

constexpr std::size_t kPage = 64 << 10;
constexpr std::size_t kWideGap = 64 << 20;
constexpr std::size_t kMaxDead = 4096;
constexpr std::size_t kMaxPoisoned = 256 << 20;

struct Regions {
  /// By the lowest address that each claims.
  std::multimap<const char*, Region*> all;
  std::deque<Region*> dead;
};

Regions& regions = *new Regions;

char* reserve(void* at, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* memory = mmap(at, bytes, PROT_NONE, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

void forget(Region* region) {
  auto entry = regions.all.lower_bound(region->data - region->gap);
  while (entry->second != region) ++entry;
  regions.all.erase(entry);
  if (region->gap) munmap(region->data - region->gap, region->capacity + 2 * region->gap);
  delete region;
}

/// With no stream it waits for the device.
cudaError_t free_memory(const char* function, void* pointer, bool pinned, cudaStream_t* stream) {
  const auto body = [&] {
    if (!pointer) return cudaSuccess;
    Region* region = find_region(pointer);
    if (!region || region->data != pointer) return cudaErrorInvalidValue;
    if (region->dead || region->is_xlas()) {
      const char* why = region->dead ? "" : ", which XLA owns";
      report({"stale-pointer", function + (" frees " + region->name) + why, caller(), region});
      return cudaErrorInvalidValue;
    }
    if (!region->gap || pinned != (region->space == Space::kPinned)) return cudaErrorInvalidValue;
    if (stream) {
      const std::optional<Work> work = enqueue(*stream, function);
      if (!work) return cudaErrorInvalidResourceHandle;
      check_finished(*region, work->clock, "cudaFreeAsync on another stream does not wait for it");
    } else {
      forbid_in_capture(function, "waits for the device");
      wait_for_device();
    }
    release(region);
    return cudaSuccess;
  };
  return api(body, AfterFault::kRun);
}

}  // namespace

Region* adopt_region(Space space, std::string name, void* data, std::size_t bytes) {
  auto* region = new Region{space, std::move(name), static_cast<char*>(data), bytes, 0, bytes};
  regions.all.emplace(region->data, region);
  return region;
}

Region* map_region(Space space, std::string name, std::size_t bytes) {
  if (bytes > kDevice.totalGlobalMem) return nullptr;
  const std::size_t capacity = (bytes + kPage - 1) / kPage * kPage;
  // A limit on address space may refuse the wide gaps.
  for (const std::size_t gap : {observing ? kWideGap : kSlack, kSlack}) {
    char* start = reserve(nullptr, capacity + 2 * gap);
    if (!start) continue;
    auto* region = new Region{space, std::move(name), start + gap, bytes, gap, capacity};
    regions.all.emplace(start, region);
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

void release(Region* region) {
  if (!observing || !region->gap) return forget(region);
  reserve(region->data - kSlack, region->capacity + 2 * kSlack);
  region->dead = true;
  region->readable = false;
  region->name += region->is_xlas() ? " of an earlier call" : " that was already freed";
  region->shadow = {};
  std::deque<Region*>& dead = regions.dead;
  dead.push_back(region);
  if (dead.size() > kMaxDead) {
    forget(dead.front());
    dead.pop_front();
  }
}

void make_readable(Region& region) {
  if (region.readable) return;
  mprotect(region.data - kSlack, region.capacity + 2 * kSlack, PROT_READ | PROT_WRITE);
  region.readable = true;
  poison(region);
}

Region* find_region(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  auto entry = regions.all.upper_bound(byte);
  if (entry == regions.all.begin()) return nullptr;
  Region* region = (--entry)->second;
  return byte < region->data + region->capacity + region->gap ? region : nullptr;
}

void poison(Region& region) {
  const std::size_t count = (std::min(region.bytes, kMaxPoisoned) + 1) / 2;
  std::fill_n(reinterpret_cast<std::uint16_t*>(region.data), count, kPoison);
}

bool declare_variable(const void* address, std::size_t bytes, const char* name, bool managed) {
  const Lock lock(device().mutex);
  adopt_region(managed ? Space::kManaged : Space::kVariable,
               std::string("the device variable ") + name, const_cast<void*>(address), bytes);
  return true;
}

}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t ferrule_allocate(const char* function, void** pointer, std::size_t bytes,
                             cudaMemoryType type, const cudaStream_t* stream) {
  return api([&] {
    if (!stream) forbid_in_capture(function, "allocates memory");
    const std::optional<Work> work = stream ? enqueue(*stream, function) : Work{};
    if (!work) return cudaErrorInvalidResourceHandle;
    if (!pointer) return cudaErrorInvalidValue;
    *pointer = nullptr;
    if (bytes == 0) return cudaSuccess;
    const Space space = type == cudaMemoryTypeDevice ? Space::kAllocated
                        : type == cudaMemoryTypeHost ? Space::kPinned
                                                     : Space::kManaged;
    Region* region = map_region(space, std::string("memory from ") + function, bytes);
    if (!region) return cudaErrorMemoryAllocation;
    region->born = work->epoch;
    region->initialised = region->host_may_touch();
    *pointer = region->data;
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* pointer) { return free_memory(__func__, pointer, false, nullptr); }
cudaError_t cudaFreeHost(void* pointer) { return free_memory(__func__, pointer, true, nullptr); }
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return free_memory(__func__, pointer, false, &stream);
}

cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned /*flags*/) {
  return api([&] {
    if (!pointer || bytes == 0) return cudaErrorInvalidValue;
    if (find_region(pointer)) return cudaErrorHostMemoryAlreadyRegistered;
    adopt_region(Space::kPinned, "memory from cudaHostRegister", pointer, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  const auto body = [&] {
    Region* region = find_region(pointer);
    if (!region || region->space != Space::kPinned || region->gap) {
      return cudaErrorHostMemoryNotRegistered;
    }
    release(region);
    return cudaSuccess;
  };
  return api(body, AfterFault::kRun);
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  return api([&] {
    const Region* region = find_region(host);
    if (!region || region->space != Space::kPinned) return cudaErrorInvalidValue;
    *device = host;
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api([&] {
    const Region* region = find_region(pointer);
    void* address = const_cast<void*>(pointer);
    if (!region || region->dead) {
      *attributes = {cudaMemoryTypeUnregistered, -2, nullptr, address};
    } else if (region->host_may_touch()) {
      const bool pinned = region->space == Space::kPinned;
      *attributes = {pinned ? cudaMemoryTypeHost : cudaMemoryTypeManaged, 0, address, address};
    } else {
      *attributes = {cudaMemoryTypeDevice, 0, address, nullptr};
    }
    return cudaSuccess;
  });
}
