// Opens and closes calls: lends XLA's buffers and stream to the device, and takes them back.

#include "ferrule/cudasim/call.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

/// When XLA's stream wrote the open call's operands.
Epoch produced;

Region* lend(const FerruleCudasimBuffer& buffer) {
  const bool is_result = buffer.result >= 0;
  const Space space = is_result ? Space::kResult : Space::kOperand;
  const std::string name = is_result ? "result " + std::to_string(buffer.result)
                                     : "operand " + std::to_string(buffer.operand);
  Region* region = observing ? map_region(space, name, buffer.bytes) : nullptr;
  if (region) {
    region->original = static_cast<char*>(buffer.data);
    std::copy_n(region->original, buffer.bytes, region->data);
  } else {
    report({"unchecked", "there is no memory for a copy of " + name});
    if (buffer.bytes == 0) return nullptr;
    region = adopt_region(space, name, buffer.data, buffer.bytes);
  }
  region->born = produced;
  return region;
}

void lend_all(Call& call, std::span<FerruleCudasimBuffer> buffers) {
  for (FerruleCudasimBuffer& buffer : buffers) {
    const auto same = std::ranges::find_if(call.regions, [&](const Region* region) {
      return buffer.bytes && buffer.data == (region->original ? region->original : region->data) &&
             buffer.bytes == region->bytes;
    });
    Region* region = same != call.regions.end() ? *same : lend(buffer);
    if (!region) continue;
    if (same == call.regions.end()) call.regions.push_back(region);
    if (buffer.result >= 0) {
      region->space = Space::kResult;
      region->result = buffer.result;
    } else if (region->operand < 0) {
      region->operand = buffer.operand;
      region->initialised = true;
    }
    buffer.data = region->data;
  }
}

}  // namespace

void name_call(const char* name) {
  if (self.call) self.call->target = name;
}

}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

void* ferrule_cudasim_open_call(const char* target, FerruleCudasimBuffer* buffers,
                                std::size_t count, std::uint32_t flags) noexcept {
  device().turn.lock();
  const Lock lock(device().mutex);
  Call* call =
      new (std::nothrow) Call{target, flags, begin_xla_stream(produced), {}, {}, self.call};
  if (!call) std::terminate();
  device().call = self.call = call;
  device().sticky = self.last_error = cudaSuccess;
  lend_all(*call, {buffers, count});
  return call->stream;
}

void* ferrule_cudasim_scratch(std::size_t bytes) noexcept {
  const Lock lock(device().mutex);
  Region* region = device().call ? map_region(Space::kScratch, "scratch memory", bytes) : nullptr;
  if (!region) return nullptr;
  region->born = produced;
  device().call->regions.push_back(region);
  return region->data;
}

const char* ferrule_cudasim_close_call() noexcept {
  thread_local std::string failure;
  const Lock closing(device().turn, std::adopt_lock);
  const Lock lock(device().mutex);
  Call* call = self.call;
  // State is built as a program compiles, long before it runs.
  if (call->flags & kFerruleCudasimSetUp) wait_for_device();
  const Clock end = end_xla_stream();
  if (observing) check_call(*call, end);
  for (Region* region : call->regions) {
    if (region->original && region->space == Space::kResult) {
      std::copy_n(region->data, region->bytes, region->original);
    }
    release(region);
  }
  const std::string& why = device().sticky ? device().fault : call->dropped;
  failure = why.empty() ? "" : call->target + ": " + why;
  device().sticky = self.last_error = cudaSuccess;
  device().call = self.call = call->outer;
  delete call;
  return failure.empty() ? nullptr : failure.c_str();
}
