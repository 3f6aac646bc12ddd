// Launches: CUDA's limits, shared memory, and kernels known only by address.

#include <unwind.h>

#include <cfenv>
#include <map>

#include "cudasim/accesses.h"
#include "cudasim/grid.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

auto& unpackers = *new std::map<const void*, Unpacker>;
/// The dynamic shared memory that `cudaFuncSetAttribute` allowed.
auto& shared_limits = *new std::map<const void*, std::size_t>;
/// Shared variables outside any function, which every kernel may use.
auto& global_shared = *new std::vector<Region*>;
Region* dynamic = nullptr;
/// The static shared memory that the running block may have, and has shown so far.
std::size_t static_limit = 0, static_bytes = 0;

std::string text(dim3 extent) {
  if (extent.y == 1 && extent.z == 1) return std::to_string(extent.x);
  return std::to_string(extent.x) + " x " + std::to_string(extent.y) + " x " +
         std::to_string(extent.z);
}

bool fits(dim3 extent, dim3 most) {
  return extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z;
}

[[noreturn]] void refuse(const Kernel& kernel, cudaError_t error, const std::string& why) {
  const Site site = self.configuration ? self.configuration->site : Site{};
  const std::string seen = kernel.name + (" is launched with " + why);
  drop(error, {"launch-config", seen, site.file ? Place{{}, site} : caller()});
}

void check_limits(const Kernel& kernel, const void* address, const Configuration& launch) {
  const dim3 most_blocks(kDevice.maxGridSize[0], kDevice.maxGridSize[1], kDevice.maxGridSize[2]);
  const dim3 most_threads(kDevice.maxThreadsDim[0], kDevice.maxThreadsDim[1],
                          kDevice.maxThreadsDim[2]);
  const std::size_t threads = std::size_t{launch.block.x} * launch.block.y * launch.block.z;
  if (!fits(launch.grid, most_blocks)) {
    refuse(kernel, cudaErrorInvalidConfiguration,
           text(launch.grid) + " blocks, but a grid has from 1 to " + text(most_blocks));
  }
  if (!fits(launch.block, most_threads) || threads > kDevice.maxThreadsPerBlock) {
    refuse(kernel, cudaErrorInvalidConfiguration,
           text(launch.block) +
               " threads a block, but a block has from 1 to 1024, and at most 64 along z");
  }
  if (threads > kernel.max_threads) {
    refuse(kernel, cudaErrorInvalidValue,
           text(launch.block) + " threads a block, but its __launch_bounds__ allow " +
               std::to_string(kernel.max_threads));
  }
  const auto raised = shared_limits.find(_Unwind_FindEnclosingFunction(const_cast<void*>(address)));
  const bool is_raised = raised != shared_limits.end();
  const std::size_t usual = kDevice.sharedMemPerBlock;
  const std::size_t most_bytes = is_raised ? raised->second : usual;
  if (launch.shared_bytes > most_bytes) {
    refuse(kernel, cudaErrorInvalidValue,
           std::to_string(launch.shared_bytes) + " bytes of dynamic shared memory, but may have " +
               std::to_string(most_bytes) + " unless cudaFuncSetAttribute allows more");
  }
  // What is left bounds the static variables, which show only as the kernel runs.
  const std::size_t total = is_raised ? kDevice.sharedMemPerBlockOptin : usual;
  static_limit = std::min(usual, total - launch.shared_bytes);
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
  static_bytes = 0;
  hand_to_block(*dynamic);
  for (Region* variable : global_shared) hand_to_block(*variable);
}

Configuration::Configuration(Site site, dim3 grid, dim3 block, std::size_t shared_bytes,
                             cudaStream_t stream)
    : site(site),
      grid(grid),
      block(block),
      shared_bytes(shared_bytes),
      stream(stream),
      outer(std::exchange(self.configuration, this)) {}

Configuration::~Configuration() {
  if (self.configuration == this) self.configuration = outer;
}

void launch(const Kernel& kernel) {
  const void* address = __builtin_return_address(0);
  Configuration* configuration = self.configuration;
  const cudaError_t status = api([&] {
    if (!configuration) refuse(kernel, cudaErrorMissingConfiguration, "no <<<...>>>");
    check_limits(kernel, address, *configuration);
    const std::string what = std::string("the kernel ") + kernel.name;
    const Watch watch(enqueue(configuration->stream, what, configuration->site), &kernel);
    dynamic_shared()->bytes = configuration->shared_bytes;
    dynamic->shadow = {};
    // XLA's CPU threads flush subnormal numbers to zero, and a GPU does not.
    std::fenv_t hosts;
    std::fegetenv(&hosts);
    std::fesetenv(FE_DFL_ENV);
    run_grid(kernel, *configuration);
    std::fesetenv(&hosts);
  });
  if (!configuration) return;
  configuration->status = status;
  self.configuration = configuration->outer;
}

void declare_kernel(const void* kernel, Unpacker unpacker) {
  const Lock lock(device().mutex);
  unpackers[kernel] = unpacker;
}

Region* declare_shared(std::size_t bytes, const char* name) {
  const Lock lock(device().mutex);
  return map_shared(std::string("the shared variable ") + name, bytes);
}

Region* dynamic_shared() {
  const Lock lock(device().mutex);
  if (!dynamic) dynamic = map_shared("dynamic shared memory", kDevice.sharedMemPerBlockOptin);
  return dynamic;
}

void* shared_data(Region* variable) { return variable->data; }

bool use_shared(Region* variable) {
  if (!self.in_kernel) {
    const Lock lock(device().mutex);
    if (variable != dynamic && !self.call) global_shared.push_back(variable);
  } else if (variable->owner != running.block_serial) {
    hand_to_block(*variable);
    static_bytes += variable->bytes;
    if (static_bytes > static_limit) {
      fault(cudaErrorInvalidValue,
            {"launch-config",
             running.kernel->name + (" has at least " + std::to_string(static_bytes)) +
                 " bytes of static and " + std::to_string(dynamic->bytes) +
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
    const auto found = unpackers.find(kernel);
    if (found == unpackers.end()) {
      const char* seen =
          "cudaLaunchKernel is given a kernel whose type the CUDA simulator did not see; pass the "
          "kernel itself, or cast its name straight to void*";
      report({"unchecked", seen, caller()});
      device().fault = seen;
      throw device().sticky = cudaErrorInvalidDeviceFunction;
    }
    const Configuration configuration({}, grid, block, shared_bytes, stream);
    found->second(kernel, arguments);
    require(!configuration.status, configuration.status);
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return api([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    const auto bytes = static_cast<std::size_t>(value);
    require(bytes <= kDevice.sharedMemPerBlockOptin);
    shared_limits[kernel] = bytes;
  });
}
