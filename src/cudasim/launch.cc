// Launches: CUDA's limits, shared memory, and kernels known only by address.

#include <unwind.h>

#include <algorithm>
#include <cfenv>
#include <map>

#include "cudasim/accesses.h"
#include "cudasim/grid.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

struct Kernels {
  std::map<const void*, Unpacker> unpackers;
  /// The dynamic shared memory that `cudaFuncSetAttribute` allowed.
  std::map<const void*, std::size_t> shared_limits;
  Region* dynamic = nullptr;
  /// Shared variables outside any function, which every kernel may use.
  std::vector<Region*> global_shared;
  /// The static shared memory that the running block may have, and has shown so far.
  std::size_t static_limit = 0, static_bytes = 0;
};

Kernels& kernels = *new Kernels;

std::string text(dim3 extent) {
  if (extent.y == 1 && extent.z == 1) return std::to_string(extent.x);
  return std::to_string(extent.x) + " x " + std::to_string(extent.y) + " x " +
         std::to_string(extent.z);
}

bool fits(dim3 extent, dim3 most) {
  return extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z;
}

struct Refusal {
  cudaError_t error;
  std::string why;
};

Refusal check_limits(const Kernel& kernel, const void* address, const Configuration& launch) {
  const dim3 most_blocks(kDevice.maxGridSize[0], kDevice.maxGridSize[1], kDevice.maxGridSize[2]);
  const dim3 most_threads(kDevice.maxThreadsDim[0], kDevice.maxThreadsDim[1],
                          kDevice.maxThreadsDim[2]);
  const std::size_t threads = std::size_t{launch.block.x} * launch.block.y * launch.block.z;
  if (!fits(launch.grid, most_blocks)) {
    return {cudaErrorInvalidConfiguration,
            text(launch.grid) + " blocks, but a grid has from 1 to " + text(most_blocks)};
  }
  if (!fits(launch.block, most_threads) || threads > kDevice.maxThreadsPerBlock) {
    return {cudaErrorInvalidConfiguration,
            text(launch.block) +
                " threads a block, but a block has from 1 to 1024, and at most 64 along z"};
  }
  if (threads > kernel.max_threads) {
    return {cudaErrorInvalidValue, text(launch.block) +
                                       " threads a block, but its __launch_bounds__ allow " +
                                       std::to_string(kernel.max_threads)};
  }
  const auto raised =
      kernels.shared_limits.find(_Unwind_FindEnclosingFunction(const_cast<void*>(address)));
  const bool is_raised = raised != kernels.shared_limits.end();
  const std::size_t usual = kDevice.sharedMemPerBlock;
  const std::size_t most_bytes = is_raised ? raised->second : usual;
  if (launch.shared_bytes > most_bytes) {
    return {cudaErrorInvalidValue,
            std::to_string(launch.shared_bytes) + " bytes of dynamic shared memory, but may have " +
                std::to_string(most_bytes) + " unless cudaFuncSetAttribute allows more"};
  }
  // What is left bounds the static variables, which show only as the kernel runs.
  const std::size_t total = is_raised ? kDevice.sharedMemPerBlockOptin : usual;
  kernels.static_limit = std::min(usual, total - launch.shared_bytes);
  return {cudaSuccess};
}

void hand_to_block(Region& variable) {
  variable.owner = running.block_serial;
  variable.shadow.clear();
  poison(variable);
}

Region* map_shared(std::string name, std::size_t bytes) {
  Region* region = map_region(Space::kShared, std::move(name), bytes);
  if (!region) throw std::bad_alloc();
  return region;
}

}  // namespace

void hand_out_shared_memory() {
  kernels.static_bytes = 0;
  hand_to_block(*kernels.dynamic);
  for (Region* variable : kernels.global_shared) hand_to_block(*variable);
}

Configuration::Configuration(Site site, dim3 grid, dim3 block, std::size_t shared_bytes,
                             cudaStream_t stream)
    : site(site),
      grid(grid),
      block(block),
      shared_bytes(shared_bytes),
      stream(stream),
      outer(self.configuration) {
  self.configuration = this;
}

Configuration::~Configuration() {
  if (self.configuration == this) self.configuration = outer;
}

void launch(const Kernel& kernel) {
  const void* address = __builtin_return_address(0);
  Configuration* configuration = self.configuration;
  const cudaError_t status = api([&] {
    const Site site = configuration ? configuration->site : Site{};
    const Refusal refusal = configuration ? check_limits(kernel, address, *configuration)
                                          : Refusal{cudaErrorMissingConfiguration, "no <<<...>>>"};
    if (!configuration || refusal.error) {
      const std::string seen = kernel.name + (" is launched with " + refusal.why);
      return drop(refusal.error, {"launch-config", seen, site.file ? Place{{}, site} : caller()});
    }
    const std::optional<Work> work =
        enqueue(configuration->stream, std::string("the kernel ") + kernel.name, site);
    if (!work) return cudaErrorInvalidResourceHandle;
    Region& dynamic = *dynamic_shared();
    dynamic.bytes = configuration->shared_bytes;
    dynamic.shadow = {};
    const Watch watch(*work, &kernel);
    // XLA's CPU threads flush subnormal numbers to zero, and a GPU does not.
    std::fenv_t hosts;
    std::fegetenv(&hosts);
    std::fesetenv(FE_DFL_ENV);
    run_grid_catching_signals(kernel, *configuration);
    std::fesetenv(&hosts);
    return cudaSuccess;
  });
  if (!configuration) return;
  configuration->status = status;
  self.configuration = configuration->outer;
}

void declare_kernel(const void* kernel, Unpacker unpacker) {
  const Lock lock(device().mutex);
  kernels.unpackers[kernel] = unpacker;
}

Region* declare_shared(std::size_t bytes, const char* name) {
  const Lock lock(device().mutex);
  return map_shared(std::string("the shared variable ") + name, bytes);
}

Region* dynamic_shared() {
  const Lock lock(device().mutex);
  Region*& dynamic = kernels.dynamic;
  if (!dynamic) dynamic = map_shared("dynamic shared memory", kDevice.sharedMemPerBlockOptin);
  return dynamic;
}

void* shared_data(Region* variable) { return variable->data; }

bool use_shared(Region* variable) {
  if (!self.in_kernel) {
    const Lock lock(device().mutex);
    if (variable != kernels.dynamic && !self.call) kernels.global_shared.push_back(variable);
  } else if (variable->owner != running.block_serial) {
    hand_to_block(*variable);
    kernels.static_bytes += variable->bytes;
    if (kernels.static_bytes > kernels.static_limit) {
      fault(cudaErrorInvalidValue,
            {"launch-config",
             running.kernel->name + (" has at least " + std::to_string(kernels.static_bytes)) +
                 " bytes of static and " + std::to_string(kernels.dynamic->bytes) +
                 " of dynamic shared memory, more than a block may have",
             {{}, running.site}});
    }
  }
  return true;
}

}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return api([&] {
    const auto found = kernels.unpackers.find(kernel);
    if (found == kernels.unpackers.end()) {
      const char* seen =
          "cudaLaunchKernel is given a kernel whose type the CUDA simulator did not see; pass the "
          "kernel itself, or cast its name straight to void*";
      report({"unchecked", seen, caller()});
      device().fault = seen;
      return device().sticky = cudaErrorInvalidDeviceFunction;
    }
    const Configuration configuration({}, grid, block, shared_bytes, stream);
    found->second(kernel, arguments);
    return configuration.status;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return api([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    const auto bytes = static_cast<std::size_t>(value);
    if (bytes > kDevice.sharedMemPerBlockOptin) return cudaErrorInvalidValue;
    kernels.shared_limits[kernel] = bytes;
    return cudaSuccess;
  });
}
