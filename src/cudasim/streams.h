// The order of work on streams, as vector clocks.

#pragma once

#include <algorithm>
#include <deque>

#include "cudasim/findings.h"

namespace ferrule::cudasim {

/// For each lane, how much of it is sure to have finished.
class Clock {
 public:
  bool covers(Epoch epoch) const {
    return epoch.tick <= (epoch.lane < ticks_.size() ? ticks_[epoch.lane] : 0);
  }
  void join(Epoch epoch) {
    if (epoch.lane >= ticks_.size()) ticks_.resize(epoch.lane + 1);
    ticks_[epoch.lane] = std::max(ticks_[epoch.lane], epoch.tick);
  }
  void join(const Clock& other) {
    for (std::uint32_t lane = 0; lane < other.ticks_.size(); ++lane)
      join({lane, other.ticks_[lane]});
  }

 private:
  std::vector<std::uint64_t> ticks_;
};

/// A kernel, copy or the like, as later findings describe it.
struct Record {
  Epoch epoch;
  /// Such as "cudaMemset on the legacy default stream".
  std::string description;
  Place place;
  bool on_xla_stream;
};

/// Work that is running now.
struct Work {
  /// Its record's index, or 0 unless observing.
  std::uint32_t id;
  Epoch epoch;
  /// What CUDA orders before it.
  Clock clock;
};

inline auto& records = *new std::deque<Record>(1);

/// Queues `what` on a stream, or drops it if there is no such stream.
Work enqueue(cudaStream_t stream, const std::string& what, Site site = {});

/// What the host has waited for.
inline Clock& host_clock = *new Clock;
void wait_for_device();

/// Starts XLA's stream for a call. `produced` is when it has written the operands.
cudaStream_t begin_xla_stream(Epoch& produced);
/// What precedes XLA's next use of the call's buffers.
Clock end_xla_stream();

}  // namespace ferrule::cudasim
