// Cuts a batch of any rank into the one-axis runs that CPU code takes.

#pragma once

#include <cstdint>
#include <vector>

#include "runtime/call.h"
#include "runtime/memory.h"

namespace ferrule::runtime {

// A run is the inner batch axes along which each array moves as the code assumes. A scalar `In`
// that is assumed dense but broadcasts is staged: copied, a tile at a time, into a buffer that
// stays in the first-level cache. One vectorised loop then serves every pattern of broadcasting.
struct Route {
  Route(const Layout& layout, const Plan& plan);

  int outer_rank;                     // The batch axes from here on form a run.
  std::int64_t length = 1;            // The members in a run.
  std::vector<std::int64_t> strides;  // For each array, within a run.
  std::vector<std::int64_t> widths;   // For each array, the bytes of an element as the code has it.
  std::vector<int> staged;            // The arrays that are.
  std::vector<std::int64_t> offsets;  // For each staged array and Scratch, in a thread's memory.
  std::int64_t memory_bytes = 0;
  std::vector<std::int64_t> extents;  // The plan's, and then `length`.
  bool runs_empty = false;            // The batch is empty, and the code runs all the same.

  /// Whether the code can take the buffers as they are, in one run.
  bool is_direct() const { return outer_rank == 0 && memory_bytes == 0; }

  /// Runs invocations [begin, end) of the run whose arrays start at `data`.
  void run(Call& call, void* const* data, std::int64_t begin, std::int64_t end) const {
    FerruleCall run = call.describe(data);
    run.batch_rank = 1;
    run.batch = &length;
    run.strides = strides.data();
    run.extents = extents.data();
    (call.is_hasty ? call.entry.hasty : call.entry.run)(&run, begin, end);
  }
};

/// One thread's means to run ranges of a call.
class Walker {
 public:
  Walker(Call& call, const Route& route);

  /// Runs invocations [begin, end) of the whole batch, on the arrays at `buffers`. An empty
  /// range runs the code once, on a batch of no members.
  void run(void* const* buffers, std::int64_t begin, std::int64_t end);

 private:
  void stage(int array, const void* buffer, std::int64_t first, std::int64_t count);

  Call& call_;
  const Route& route_;
  Memory memory_;
  bool constants_staged_ = false;
};

}  // namespace ferrule::runtime
