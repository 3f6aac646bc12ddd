#include "runtime/clearing.h"

#include <algorithm>
#include <atomic>

#include "runtime/memory.h"
#include "runtime/threads.h"

namespace ferrule::runtime {
namespace {

using std::int64_t;

// Clearing less than this takes no longer than waking a thread.
constexpr int64_t kBytesForAThread = 1 << 20;
constexpr int64_t kSlicesForAThread = 4;

}  // namespace

Clearing::Clearing(const Program& program, const Plan& plan, const XLA_FFI_CallFrame& frame) {
  int64_t total = 0;
  for (std::size_t i = 0; i < plan.arrays.size(); ++i) {
    const ArraySpec& spec = program.layout.arrays[i];
    const int64_t bytes = plan.arrays[i].size * spec.dtype->bytes;
    if (spec.role != Role::out || bytes == 0 || program.code->clears_itself(i)) continue;
    results_.push_back({i, bytes});
    total += bytes;
  }
  if (total >= 2 * kBytesForAThread)
    threads_ = std::min(pool_size(frame), total / kBytesForAThread);
}

void Clearing::run_shared(const XLA_FFI_CallFrame& frame, void* const* buffers) const {
  const int64_t slices = kSlicesForAThread * threads_;
  std::atomic<int64_t> next = 0;
  share_work(frame, threads_ - 1, {}, [&] {
    for (int64_t slice = 0; (slice = next++) < slices;) {
      for (const auto [array, bytes] : results_) {
        const int64_t length = whole_lines(divide_up(bytes, slices)), begin = slice * length;
        if (begin >= bytes) continue;
        auto* const start = static_cast<std::byte*>(buffers[array]) + begin;
        std::memset(start, 0, std::min(length, bytes - begin));
      }
    }
  });
}

}  // namespace ferrule::runtime
