// The last launch of each call: hands a failure to the host, and fills the call's floats with NaN.
//
// The host has moved on by then, and waiting for a result cannot raise. As the device decides, this
// also holds in a replayed graph.

#pragma once

#include <cstdint>

#include "ferrule/abi.h"
#include "ferrule/cuda/block.h"
#include "ferrule/cuda/failure.h"

namespace ferrule::detail::cuda {

struct Result {
  void* data;
  std::int64_t bytes;  // Zero for an array that is no result.
  bool is_float;       // Or complex. With all bits set, each such type is a NaN.
};

template <int Count>
struct Results {
  Result each[Count + 1];
};

__device__ __noinline__ inline void spoil(Result result) {
  const std::uint64_t word = result.is_float ? ~std::uint64_t{0} : 0;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(result.data) % 8 == 0;
  const std::int64_t words = is_aligned ? result.bytes / 8 : 0;
  for (std::int64_t i = threadIdx.x; i < words; i += kWarp)
    static_cast<std::uint64_t*>(result.data)[i] = word;
  for (std::int64_t i = 8 * words + threadIdx.x; i < result.bytes; i += kWarp)
    static_cast<unsigned char*>(result.data)[i] = static_cast<unsigned char>(word);
}

/// Moves the library's failure to the mailbox, unless that holds an earlier one.
__device__ __noinline__ inline void post(FerruleMailbox* mailbox, const char* op) {
  if (atomicCAS(&mailbox->state, FERRULE_MAILBOX_EMPTY, FERRULE_MAILBOX_CLAIMED) ==
      FERRULE_MAILBOX_EMPTY) {
    unsigned i = 0;
    for (; record.text[i]; ++i) mailbox->text[i] = record.text[i];
    mailbox->text[i] = '\0';
    mailbox->op = op;
    __threadfence_system();
    state_of(*mailbox) = FERRULE_MAILBOX_FULL;
  }
  __threadfence_system();
  state_of(record) = FERRULE_MAILBOX_EMPTY;
}

/// For one warp. `op` is a host address. A call behind a failure that the host has yet to collect
/// may have read that one's integers, so its floats are spoilt too.
template <int Count>
__global__ void give_verdict(FerruleMailbox* mailbox, const char* op, Results<Count> results) {
  const bool has_failed = __any_sync(kAllLanes, state_of(record) != FERRULE_MAILBOX_EMPTY);
  const bool is_behind = __any_sync(kAllLanes, state_of(*mailbox) != FERRULE_MAILBOX_EMPTY);
  if (!has_failed && !is_behind) return;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (has_failed || results.each[i].is_float) spoil(results.each[i]);
  }
  __syncwarp();
  // A call on another stream may still be writing the text, and then posts it itself.
  if (threadIdx.x == 0 && state_of(record) == FERRULE_MAILBOX_FULL) post(mailbox, op);
}

}  // namespace ferrule::detail::cuda
