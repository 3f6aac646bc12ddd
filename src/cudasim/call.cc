// Opens and closes calls: lends XLA's buffers and stream to the device, and takes them back.

#include "cudasim/call.h"

#include <algorithm>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"
#include "xla/frame.h"

namespace ferrule::cudasim {
namespace {

/// When XLA's stream wrote the open call's operands.
Epoch produced;

/// An operand and a result with the same data are one region, which is updated in place.
Region* lend(Call& call, Space space, int index, void* data, std::size_t bytes) {
  for (Region* region : call.regions) {
    const void* lent = region->original ? region->original : region->data;
    if (bytes && data == lent && bytes == region->bytes) return region;
  }
  const std::string name =
      (space == Space::kResult ? "result " : "operand ") + std::to_string(index);
  Region* region = observing ? map_region(space, name, bytes) : nullptr;
  if (region) {
    region->original = static_cast<char*>(data);
    std::copy_n(region->original, bytes, region->data);
  } else {
    report({"unchecked", "there is no memory for a copy of " + name});
    if (bytes == 0) return nullptr;
    region = adopt_region(space, name, data, bytes);
  }
  region->born = produced;
  return call.regions.emplace_back(region);
}

}  // namespace

void name_call(const char* name) {
  if (self.call) self.call->target = name;
}

void open_call(Call& call, std::span<XLA_FFI_Buffer> buffers, int operands) noexcept {
  device().turn.lock();
  const Lock lock(device().mutex);
  call.stream = begin_xla_stream(produced);
  call.outer = self.call;
  device().call = self.call = &call;
  device().sticky = self.last_error = cudaSuccess;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    const Space space = i < operands ? Space::kOperand : Space::kResult;
    const int index = i < operands ? i : i - operands;
    void*& data = buffers[i].data;
    Region* region = lend(call, space, index, data, data ? xla::bytes_of(buffers[i]) : 0);
    if (!region) continue;
    if (space == Space::kResult) {
      region->space = space;
      region->result = index;
    } else if (region->operand < 0) {
      region->operand = index;
      region->initialised = true;
    }
    data = region->data;
  }
}

void* scratch(std::size_t bytes) noexcept {
  const Lock lock(device().mutex);
  Region* region = device().call ? map_region(Space::kScratch, "scratch memory", bytes) : nullptr;
  if (!region) return nullptr;
  region->born = produced;
  return device().call->regions.emplace_back(region)->data;
}

std::string close_call() noexcept {
  const Lock closing(device().turn, std::adopt_lock);
  const Lock lock(device().mutex);
  const Call& call = *self.call;
  // State is built as a program compiles, long before it runs.
  if (call.phase == Phase::kSetUp) wait_for_device();
  const Clock end = end_xla_stream();
  if (observing) check_call(call, end);
  for (Region* region : call.regions) {
    if (region->original && region->space == Space::kResult) {
      std::copy_n(region->data, region->bytes, region->original);
    }
    release(region);
  }
  const std::string& why = device().sticky ? device().fault : call.dropped;
  device().sticky = self.last_error = cudaSuccess;
  device().call = self.call = call.outer;
  return why.empty() ? "" : call.target + ": " + why;
}

}  // namespace ferrule::cudasim
