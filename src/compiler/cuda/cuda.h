// From the IR of one invocation to device code, which ferrule/cuda/launch.h runs.
//
// A group of threads runs each invocation: one thread, a part of a warp, or a block. They share the
// steps of some loops. Each runs all the other code, and has its own copy of what that computes.

#pragma once

#include "compiler/passes/scatters.h"
#include "ferrule/cuda/team_size.h"

namespace ferrule::compiler {

/// Where the code finds an array.
enum class Home : std::uint8_t {
  call,       // In a buffer of the call.
  thread,     // Each thread has a whole copy.
  slices,     // Each thread has the elements of its own steps, in registers.
  block,      // In shared memory.
  workspace,  // On the tape.
};

using detail::cuda::kUsualBlock;
// In bytes. CUDA sets aside a thread's own arrays for all the threads that a device can hold, so
// longer ones go to the tape if there is one.
inline constexpr int64_t kLargestOwn = 4096, kLargestOwnIfLarge = 256, kLargestLocal = 256 << 10;

struct Mapping {
  bool is_large = false;   // The call is worth longer code.
  bool is_exact = false;   // It is large, and every extent is a constant.
  bool is_single = false;  // Its batch has one member.
  bool has_team = false;
  bool keeps_order = false;  // A Team's sums must round alike in every build.
  int tape = -1;             // The slot of the Scratch that holds it, if there is one.

  bool is_eager = false;  // A plain kernel gets a group even where that does not pay.

  int group = 1;  // Zero for a block whose size the launch chooses.
  int block = 0;  // Zero if the launch chooses.

  int resident = 0;  // If it keeps anything, the threads to launch for each processor.

  int64_t registers = 0;     // Of a thread, for slices.
  int64_t staged_bytes = 0;  // Of shared memory, for tiles of the Index.
  std::map<const Buffer*, Home> homes;
  std::set<const Buffer*> kept;  // Arrays that last from one invocation to the next.
  std::set<const Buffer*, ById> added_in_block;  // Sums of which each block has a copy.
  std::set<const Buffer*> written_in_full;       // Sums that need no zeros.

  /// Whether all invocations have the same part of an argument.
  bool is_common(const Buffer* buffer) const {
    return buffer->space == Space::argument && buffer->role != Role::scratch &&
           (buffer->stride == Stride::shared || is_single);
  }
  /// Whether no other member has this one's part.
  bool is_members(const Buffer* buffer) const {
    return buffer->stride == Stride::dense || is_single;
  }
};

void refuse_what_cuda_lacks(const Module& module);

/// Has the thread of each element of a gradient compute all its terms, where the points of the
/// Index would otherwise add them with atomics. This may change the Index.
void gather_gradients(Module& module, Mapping& mapping);

/// Marks the Sums that no other invocation meets, and the loops that are `independent`. Sets in
/// each addition's `number` the bit for the depth of each loop across whose steps it may contend.
void find_contention(Module& module, const Mapping& mapping);

/// These give a block a tile of the Index, and have it read into shared memory the neighbourhood of
/// a stencil, or what all points read in a long loop. They change the Index.
void stage_windows(Module& module, Mapping& mapping);
void stage_broadcasts(Module& module, Mapping& mapping);

/// Chooses the size of a group, the loops that it shares, and their widths.
void choose_group(Module& module, Mapping& mapping);

/// Keeps in registers the rows of which each thread visits only the elements of its own steps.
void hold_rows(Module& module, Mapping& mapping);

/// Finds a home for each array, and leaves in each addition's `number` whether it is atomic.
void place_arrays(Module& module, Mapping& mapping);

/// Puts a barrier wherever a thread of a group may touch what another has.
void add_barriers(Module& module, const Mapping& mapping);

/// A sum of products. A factor is `e0` for an extent, `t0` for the size of a static value, or `g`
/// for the threads of a group.
using Polynomial = std::map<std::vector<std::string>, double>;

/// The bytes of the tape that an invocation needs.
struct Room {
  Polynomial bytes;
  bool is_open = false;  // Beside them, it records a loop whose length is not known.
};

Room room_for(Module& module, const Mapping& mapping);

/// If it can, adds a function that makes the kernel's pushes again and does nothing else.
void add_replay(Module& module, Mapping& mapping);

/// `params` names what the launch passes: `p0` for an array, `t0` for a static value, `e0` for an
/// extent, `at` and `team`. `idle` gets the slots of the `Scratch` arrays that are not used.
std::string emit_cuda(const Module& module, const Mapping& mapping,
                      const std::vector<std::string>& params, std::vector<int>& idle,
                      std::string_view stage);

}  // namespace ferrule::compiler
