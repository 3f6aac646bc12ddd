// A package as many are published: legacy handlers, and names for Python that are not their own.

#include <cuda_runtime.h>

#include <cstring>
#include <map>
#include <optional>
#include <string>

struct XlaCustomCallStatus {
  std::optional<std::string> message;
};

namespace package {
namespace {

struct Sizes {
  int table, ids;
};

__global__ void AddOnes(const int* ids, float* table) { atomicAdd(&table[ids[threadIdx.x]], 1.0f); }

template <class T>
void count(cudaStream_t stream, void** buffers, const char* opaque, std::size_t) {
  Sizes sizes;
  std::memcpy(&sizes, opaque, sizeof(sizes));
  cudaMemcpyAsync(buffers[2], buffers[0], sizes.table * sizeof(T), cudaMemcpyDefault, stream);
  AddOnes<<<1, sizes.ids, 0, stream>>>(static_cast<int*>(buffers[1]), static_cast<T*>(buffers[2]));
}

void count_f32(cudaStream_t stream, void** buffers, char const* opaque, size_t length,
               XlaCustomCallStatus* status) {
  if (length == sizeof(Sizes)) return count<float>(stream, buffers, opaque, length);
  status->message = "the descriptor has another size";
}

}  // namespace

extern "C" void careless_count(cudaStream_t stream, void** buffers, const char* opaque, size_t) {
  const Sizes& sizes = *reinterpret_cast<const Sizes*>(opaque);
  AddOnes<<<1, sizes.ids>>>(static_cast<int*>(buffers[1]), static_cast<float*>(buffers[0]));
  cudaDeviceSynchronize();
  cudaMemcpyAsync(buffers[2], buffers[0], sizes.table * sizeof(float), cudaMemcpyDefault, stream);
}

std::map<std::string, void*> registrations() {
  std::map<std::string, void*> dict;
  dict["package_count"] = reinterpret_cast<void*>(count_f32);
  dict["package_careless"] = reinterpret_cast<void*>(careless_count);
  return dict;
}

}  // namespace package
