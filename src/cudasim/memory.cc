// CUDA's functions that allocate and free memory.

#include "cudasim/memory.h"

#include "cudasim/accesses.h"

namespace ferrule::cudasim {
namespace {

/// With no stream it waits for the device.
cudaError_t free_memory(const char* function, void* pointer, bool pinned, cudaStream_t* stream) {
  const auto body = [&] {
    if (!pointer) return;
    Region* region = find_region(pointer);
    require(region && region->data == pointer);
    if (region->dead || region->is_xlas()) {
      const char* why = region->dead ? "" : ", which XLA owns";
      report({"stale-pointer", function + (" frees " + region->name) + why, caller(), region});
      throw cudaErrorInvalidValue;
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
