// Regions, and CUDA's functions that allocate and free them.

#include "cudasim/memory.h"

#include <sys/mman.h>

#include <map>

#include "cudasim/accesses.h"

namespace ferrule::cudasim {
namespace {

constexpr std::size_t kPage = 64 << 10;
constexpr std::size_t kWideGap = 64 << 20;
constexpr std::size_t kMaxDead = 4096;
constexpr std::size_t kMaxPoisoned = 256 << 20;

/// By the lowest address that each claims.
auto& regions = *new std::multimap<const char*, Region*>;
auto& dead = *new std::deque<Region*>;

char* reserve(void* at, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* memory = mmap(at, bytes, PROT_NONE, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

void forget(Region* region) {
  auto entry = regions.lower_bound(region->data - region->gap);
  while (entry->second != region) ++entry;
  regions.erase(entry);
  if (region->gap) munmap(region->data - region->gap, region->capacity + 2 * region->gap);
  delete region;
}

/// With no stream it waits for the device.
cudaError_t free_memory(const char* function, void* pointer, bool pinned, cudaStream_t* stream) {
  const auto body = [&] {
    if (!pointer) return;
    Region* region = find_region(pointer);
    require(region && region->data == pointer);
    if (region->dead || region->is_xlas()) {
      const char* why = region->dead ? "" : ", which XLA owns";
      report({"stale-pointer", function + (" frees " + region->name) + why, caller(), region});
      throw Refusal(cudaErrorInvalidValue);
    }
    require(region->gap && pinned == (region->space == Space::kPinned));
    if (stream) {
      const Work work = enqueue(*stream, function);
      check_finished(*region, work.clock, "cudaFreeAsync on another stream does not wait for it");
    } else {
      forbid_in_capture(function, "waits for the device");
      wait_for_device();
    }
    release(region);
  };
  return api(body, AfterFault::kRun);
}

}  // namespace

Region* adopt_region(Space space, std::string name, void* data, std::size_t bytes) {
  auto* region = new Region{space, std::move(name), static_cast<char*>(data), bytes, 0, bytes};
  regions.emplace(region->data, region);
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

void release(Region* region) {
  if (!observing || !region->gap) return forget(region);
  reserve(region->data - kSlack, region->capacity + 2 * kSlack);
  region->dead = true;
  region->readable = false;
  region->name += region->is_xlas() ? " of an earlier call" : " that was already freed";
  region->shadow = {};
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
  auto entry = regions.upper_bound(byte);
  if (entry == regions.begin()) return nullptr;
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
    const Epoch born = stream ? enqueue(*stream, function).epoch : Epoch{};
    require(pointer != nullptr);
    *pointer = nullptr;
    if (bytes == 0) return;
    const Space space = type == cudaMemoryTypeDevice ? Space::kAllocated
                        : type == cudaMemoryTypeHost ? Space::kPinned
                                                     : Space::kManaged;
    Region* region = map_region(space, std::string("memory from ") + function, bytes);
    require(region != nullptr, cudaErrorMemoryAllocation);
    region->born = born;
    region->initialised = region->host_may_touch();
    *pointer = region->data;
  });
}

cudaError_t cudaFree(void* pointer) { return free_memory(__func__, pointer, false, nullptr); }
cudaError_t cudaFreeHost(void* pointer) { return free_memory(__func__, pointer, true, nullptr); }
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return free_memory(__func__, pointer, false, &stream);
}

cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned /*flags*/) {
  return api([&] {
    require(pointer && bytes);
    require(!find_region(pointer), cudaErrorHostMemoryAlreadyRegistered);
    adopt_region(Space::kPinned, "memory from cudaHostRegister", pointer, bytes);
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  const auto body = [&] {
    Region* region = find_region(pointer);
    const bool is_registered = region && region->space == Space::kPinned && !region->gap;
    require(is_registered, cudaErrorHostMemoryNotRegistered);
    release(region);
  };
  return api(body, AfterFault::kRun);
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  return api([&] {
    const Region* region = find_region(host);
    require(region && region->space == Space::kPinned);
    *device = host;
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
  });
}
