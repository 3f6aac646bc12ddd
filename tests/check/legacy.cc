// Legacy handlers for the CPU, and what stands for a package's build for CUDA.

#include <cstddef>
#include <optional>
#include <string>

extern "C" {

void split(void** out, const void** in) {
  for (int i = 0; i < *static_cast<const int*>(in[0]); ++i) {
    const float x = static_cast<const float*>(in[1])[i];
    static_cast<float*>(out[0])[i] = x > 0 ? x : 0;
    static_cast<float*>(out[1])[i] = x > 0 ? 0 : x;
  }
}

void total(void* out, const void** in, const char* opaque, std::size_t length,
           std::optional<std::string>* status) {
  if (length != 2) *status = "the descriptor has another size";
  if (length != 2) return;
  if (opaque[1]) *static_cast<float*>(out) = 0;
  for (int i = 0; i < opaque[0]; ++i) {
    *static_cast<float*>(out) += static_cast<const float*>(in[0])[i];
  }
}

void count_f32() {}
}
