// CUDA's copies and fills, each as rows with a pitch.

#include <cstring>

#include "cudasim/accesses.h"
#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

using std::size_t;

struct Side {
  const void* data;
  size_t pitch;
};

struct Transfer {
  const char* function;
  Side to, from;
  size_t width, height;
  cudaMemcpyKind kind;
  /// Absent for the functions that take no stream.
  std::optional<cudaStream_t> stream;
  /// Present for a fill, which has no `from`.
  std::optional<int> value;
};

cudaError_t refuse(const Transfer& transfer, const char* kind, const std::string& problem,
                   const Region* region = nullptr) {
  const std::string seen = transfer.function + problem;
  report({kind, seen, caller(), region, {}, true});
  return drop(cudaErrorInvalidValue, seen);
}

cudaError_t check_side(const Transfer& transfer, Side side, bool must_be_on_device) {
  if (transfer.height > 1 && side.pitch < transfer.width) {
    return drop(cudaErrorInvalidPitchValue,
                transfer.function + std::string(" is given a pitch below its width"));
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

cudaError_t run_locked(const Transfer& transfer) {
  const cudaMemcpyKind kind = transfer.kind;
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (transfer.width == 0 || transfer.height == 0) return cudaSuccess;
  const bool within = kind == cudaMemcpyDeviceToDevice;
  cudaError_t status = check_side(transfer, transfer.to, within || kind == cudaMemcpyHostToDevice);
  if (!status && !transfer.value) {
    status = check_side(transfer, transfer.from, within || kind == cudaMemcpyDeviceToHost);
  }
  if (status) return status;
  const std::optional<Work> work = enqueue(transfer.stream.value_or(nullptr), transfer.function);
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

cudaError_t run(const Transfer& transfer) {
  return api([&] { return run_locked(transfer); });
}

cudaError_t fill(const char* function, Side to, int value, size_t width, size_t height,
                 std::optional<cudaStream_t> stream) {
  return run({function, to, {}, width, height, cudaMemcpyDeviceToDevice, stream, value});
}

template <class Body>
cudaError_t with_symbol(const void* symbol, Body&& body) {
  return api([&] {
    Region* region = find_region(symbol);
    if (region && region->data == symbol && !region->gap && !region->is_xlas())
      return body(*region);
    const char* seen = "a symbol is given that is no __device__ or __constant__ variable";
    report({"host-access", seen, caller(), nullptr, {}, true});
    return drop(cudaErrorInvalidSymbol, seen);
  });
}

/// `side` is the one that names a symbol.
cudaError_t copy_symbol(Transfer transfer, Side Transfer::*side, size_t offset) {
  return with_symbol((transfer.*side).data, [&](const Region& region) {
    (transfer.*side).data = region.data + offset;
    if (region.holds(region.data + offset, transfer.width)) return run_locked(transfer);
    return refuse(transfer, "out-of-bounds",
                  " touches " + describe(region, region.data + offset, transfer.width));
  });
}

}  // namespace
}  // namespace ferrule::cudasim

using namespace ferrule::cudasim;

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return run({"cudaMemcpy", {to}, {from}, bytes, 1, kind});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return run({"cudaMemcpyAsync", {to}, {from}, bytes, 1, kind, stream});
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return run({"cudaMemcpy2D", {to, to_pitch}, {from, from_pitch}, width, height, kind});
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return run(
      {"cudaMemcpy2DAsync", {to, to_pitch}, {from, from_pitch}, width, height, kind, stream});
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return fill("cudaMemset", {to}, value, bytes, 1, std::nullopt);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return fill("cudaMemsetAsync", {to}, value, bytes, 1, stream);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return fill("cudaMemset2D", {to, pitch}, value, width, height, std::nullopt);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return fill("cudaMemset2DAsync", {to, pitch}, value, width, height, stream);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return with_symbol(symbol, [&](const Region& region) {
    *pointer = region.data;
    return cudaSuccess;
  });
}

cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return with_symbol(symbol, [&](const Region& region) {
    *bytes = region.bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return copy_symbol({"cudaMemcpyToSymbol", {symbol}, {from}, bytes, 1, kind}, &Transfer::to,
                     offset);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_symbol({"cudaMemcpyToSymbolAsync", {symbol}, {from}, bytes, 1, kind, stream},
                     &Transfer::to, offset);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return copy_symbol({"cudaMemcpyFromSymbol", {to}, {symbol}, bytes, 1, kind}, &Transfer::from,
                     offset);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_symbol({"cudaMemcpyFromSymbolAsync", {to}, {symbol}, bytes, 1, kind, stream},
                     &Transfer::from, offset);
}
