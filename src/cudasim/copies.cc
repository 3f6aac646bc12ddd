// CUDA's copies and fills, each as rows with a pitch.

#include <cstring>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

[[noreturn]] void refuse(const Transfer& transfer, const char* kind, const std::string& problem,
                         const Region* region = nullptr,
                         cudaError_t error = cudaErrorInvalidValue) {
  drop(error, {kind, transfer.function + problem, caller(), region});
}

/// The device variable at `symbol`.
Region& variable_at(const void* symbol) {
  Region* region = find_region(symbol);
  if (region && region->data == symbol && !region->gap && !region->is_xlas()) return *region;
  const char* seen = "a symbol is given that is no __device__ or __constant__ variable";
  drop(cudaErrorInvalidSymbol, {"host-access", seen, caller()});
}

/// The region that holds one side, or null for plain host memory. Applies the side's offset.
Region* locate(const Transfer& transfer, Transfer::Side& side, bool must_be_on_device) {
  Region* region = side.offset ? &variable_at(side.data) : find_region(side.data);
  if (side.offset) side.data = region->data + *side.offset;
  if (transfer.height > 1 && side.pitch < transfer.width) {
    refuse(transfer, "out-of-bounds", " is given a pitch below its width", nullptr,
           cudaErrorInvalidPitchValue);
  }
  if (!side.data) refuse(transfer, "crash", " is given a null pointer");
  if (!region && must_be_on_device) {
    refuse(transfer, "host-access", " is given host memory where it needs device memory");
  }
  if (region && region->dead) refuse(transfer, "stale-pointer", " is given " + region->name);
  const size_t extent = (transfer.height - 1) * side.pitch + transfer.width;
  if (!region || region->holds(side.data, extent)) return region;
  refuse(transfer, "out-of-bounds", " touches " + region->describe(side.data, extent), region);
}

/// Whether the function returns only when the copy is over. A copy from pageable memory that takes
/// a stream is staged and returns at once; fills and copies within the device never wait.
bool blocks(const Transfer& transfer, const Region* to, const Region* from) {
  if (transfer.value) return !transfer.stream && to->space == Space::kPinned;
  if (transfer.stream) return !to;
  return !to || !from || to->host_may_touch() || from->host_may_touch();
}

void run(Transfer& transfer) {
  const cudaMemcpyKind kind = transfer.kind;
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (transfer.width == 0 || transfer.height == 0) return;
  const bool within = kind == cudaMemcpyDeviceToDevice;
  Region* to = locate(transfer, transfer.to, within || kind == cudaMemcpyHostToDevice);
  const bool reads_device = within || kind == cudaMemcpyDeviceToHost;
  Region* from = transfer.value ? nullptr : locate(transfer, transfer.from, reads_device);
  const Watch watch(enqueue(transfer.stream ? *transfer.stream : nullptr, transfer.function));
  for (size_t row = 0; row < transfer.height; ++row) {
    char* target =
        static_cast<char*>(const_cast<void*>(transfer.to.data)) + row * transfer.to.pitch;
    const char* source = static_cast<const char*>(transfer.from.data) + row * transfer.from.pitch;
    if (from) check_transfer(*from, source, transfer.width, false);
    if (to) check_transfer(*to, target, transfer.width, true);
    if (transfer.value) {
      std::memset(target, *transfer.value, transfer.width);
    } else {
      std::memmove(target, source, transfer.width);
    }
  }
  if (!blocks(transfer, to, from)) return;
  const char* effect =
      transfer.stream ? "into pageable memory makes the host wait" : "makes the host wait";
  forbid_in_capture(transfer.function, effect);
  host_clock.join(watch.work.clock);
}

}  // namespace
}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t ferrule_transfer(Transfer transfer) {
  return api([&] { run(transfer); });
}

cudaError_t cudaGetSymbolAddress(void** pointer, Symbol symbol) {
  return api([&] { *pointer = variable_at(symbol.address).data; });
}

cudaError_t cudaGetSymbolSize(size_t* bytes, Symbol symbol) {
  return api([&] { *bytes = variable_at(symbol.address).bytes; });
}
