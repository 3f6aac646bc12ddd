#include "runtime/addresses.h"

#include <pthread.h>

#include <algorithm>

#include "runtime/call.h"
#include "runtime/sums.h"

namespace ferrule::runtime {
namespace {

using std::int64_t;
using std::uint64_t;

/// Rules out nearly every length, hash and float, at little cost.
bool may_be_address(uint64_t word) { return word >> 16 != 0 && word >> 57 == 0; }

AddressRange stack_of(pthread_t thread) {
#if defined(__APPLE__)
  const auto bytes = static_cast<int64_t>(pthread_get_stacksize_np(thread));
  return {static_cast<char*>(pthread_get_stackaddr_np(thread)) - bytes, bytes};
#else
  pthread_attr_t attributes;
  if (pthread_getattr_np(thread, &attributes) != 0) return {};
  void* start = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_destroy(&attributes);
  return {start, static_cast<int64_t>(bytes)};
#endif
}

bool is_in_an_array(const Call& call, const FerruleCall& run, std::size_t i, uint64_t word) {
  const ArrayPlan& array = call.plan.arrays[i];
  const xla::Dtype& dtype = *call.layout.arrays[i].dtype;
  const AddressRange buffer{call.buffer(i), array.bytes};
  if (buffer.holds(reinterpret_cast<std::uintptr_t>(run.data[i]))) return buffer.holds(word);
  // The runtime's own memory: a Scratch, a widened Sum, or a copy of an argument.
  const bool is_sum = call.layout.arrays[i].role == Role::sum;
  const int64_t last = std::max<int64_t>(run.batch[0] - 1, 0) * run.strides[i * run.batch_rank];
  const int64_t width = is_sum ? accumulator_bytes(dtype) : dtype.bytes;
  return AddressRange{run.data[i], (last + array.member_size) * width}.holds(word);
}

bool is_transient(const Call& call, const FerruleCall& run, uint64_t word) {
  for (std::size_t i = 0; i < call.plan.arrays.size(); ++i) {
    if (is_in_an_array(call, run, i, word)) return true;
  }
  // A parameter with no dims lies on the caller's stack, to which a helper thread may refer.
  if (call.stack.holds(word) || this_threads_stack().holds(word)) return true;
  return AddressRange{run.workspace, run.workspace_bytes}.holds(word) ||
         AddressRange{run.statics, run.statics_bytes}.holds(word);
}

}  // namespace

AddressRange this_threads_stack() {
  thread_local const AddressRange stack = stack_of(pthread_self());
  return stack;
}

bool has_transient_address(const Call& call, const FerruleCall& run,
                           std::span<const uint64_t> words) {
  return std::ranges::any_of(
      words, [&](uint64_t word) { return may_be_address(word) && is_transient(call, run, word); });
}

}  // namespace ferrule::runtime
