// CUDA's copies and fills, each as rows with a pitch.

#include <cstring>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

using std::size_t;
using Side = Transfer::Side;

cudaError_t refuse(const Transfer& transfer, const char* kind, const std::string& problem,
                   const Region* region = nullptr) {
  return drop(cudaErrorInvalidValue, {kind, transfer.function + problem, caller(), region});
}

cudaError_t check_side(const Transfer& transfer, Side side, bool must_be_on_device) {
  if (transfer.height > 1 && side.pitch < transfer.width) {
    const std::string seen = transfer.function + std::string(" is given a pitch below its width");
    return drop(cudaErrorInvalidPitchValue, {"out-of-bounds", seen, caller()});
  }
  if (!side.data) return refuse(transfer, "crash", " is given a null pointer");
  const Region* region = find_region(side.data);
  if (!region) {
    if (!must_be_on_device) return cudaSuccess;
    return refuse(transfer, "host-access", " is given host memory where it needs device memory");
  }
  if (region->dead) return refuse(transfer, "stale-pointer", " is given " + region->name);
  const size_t extent = (transfer.height - 1) * side.pitch + transfer.width;
  if (region->holds(side.data, extent)) return cudaSuccess;
  return refuse(transfer, "out-of-bounds", " touches " + describe(*region, side.data, extent),
                region);
}

/// Whether the function returns only when the copy is over. A copy from pageable memory that takes
/// a stream is staged and returns at once; fills and copies within the device never wait.
bool blocks(const Transfer& transfer, const Region* to, const Region* from) {
  if (transfer.value) return !transfer.stream && to->space == Space::kPinned;
  if (transfer.stream) return !to;
  return !to || !from || to->host_may_touch() || from->host_may_touch();
}

/// The device variable at `symbol`. If there is none, that is reported.
const Region* find_symbol(const void* symbol) {
  const Region* region = find_region(symbol);
  if (region && region->data == symbol && !region->gap && !region->is_xlas()) return region;
  const char* seen = "a symbol is given that is no __device__ or __constant__ variable";
  drop(cudaErrorInvalidSymbol, {"host-access", seen, caller()});
  return nullptr;
}

cudaError_t run(Transfer& transfer) {
  for (Side* side : {&transfer.to, &transfer.from}) {
    if (!side->offset) continue;
    const Region* variable = find_symbol(side->data);
    if (!variable) return cudaErrorInvalidSymbol;
    side->data = variable->data + *side->offset;
    if (variable->holds(side->data, transfer.width)) continue;
    return refuse(transfer, "out-of-bounds",
                  " touches " + describe(*variable, side->data, transfer.width));
  }
  const cudaMemcpyKind kind = transfer.kind;
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (transfer.width == 0 || transfer.height == 0) return cudaSuccess;
  const bool within = kind == cudaMemcpyDeviceToDevice;
  cudaError_t status = check_side(transfer, transfer.to, within || kind == cudaMemcpyHostToDevice);
  if (!status && !transfer.value) {
    status = check_side(transfer, transfer.from, within || kind == cudaMemcpyDeviceToHost);
  }
  if (status) return status;
  const std::optional<Work> work =
      enqueue(transfer.stream ? *transfer.stream : nullptr, transfer.function);
  if (!work) return cudaErrorInvalidResourceHandle;

  Region* to = find_region(transfer.to.data);
  Region* from = transfer.value ? nullptr : find_region(transfer.from.data);
  const Watch watch(*work);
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
  if (blocks(transfer, to, from)) {
    forbid_in_capture(transfer.function, transfer.stream
                                             ? "into pageable memory makes the host wait"
                                             : "makes the host wait");
    host_clock().join(work->clock);
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t ferrule_transfer(Transfer transfer) {
  return api([&] { return run(transfer); });
}

cudaError_t cudaGetSymbolAddress(void** pointer, Symbol symbol) {
  return api([&] {
    const Region* variable = find_symbol(symbol.address);
    if (variable) *pointer = variable->data;
    return variable ? cudaSuccess : cudaErrorInvalidSymbol;
  });
}

cudaError_t cudaGetSymbolSize(size_t* bytes, Symbol symbol) {
  return api([&] {
    const Region* variable = find_symbol(symbol.address);
    if (variable) *bytes = variable->bytes;
    return variable ? cudaSuccess : cudaErrorInvalidSymbol;
  });
}
