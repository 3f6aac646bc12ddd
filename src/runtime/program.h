// A Program is one build of one op: what its buffers must look like, and the code to run.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/abi.h"
#include "runtime/text.h"
#include "xla/dtypes.h"

namespace ferrule::runtime {

// Above the limit of a declaration, as a derivative has more parameters than its op.
inline constexpr int kMaxArrays = 512;

enum class Role { in, out, inout, sum, scratch };

/// What the code assumes of the distance between consecutive batch members.
enum class Stride { any, dense, shared };

struct ArraySpec {
  std::string name;
  Role role;
  const xla::Dtype* dtype;
  std::vector<int> extents;  // For each of its dims, an index into `Layout::extents`.
  Stride stride;
  bool maximum = false;  // A Sum of unsigned integers that keeps its largest term.
};

/// One node of the dims expressions. Operands come before the nodes that use them.
struct ExtentSpec {
  std::string text;
  char operation;     // 'n' for a name, 'c' for the constant `left`, or as in dims.py.
  std::int64_t left;  // For a name: the value that this build is for, or -1.
  std::int64_t right;
};

struct Layout {
  std::string name;
  bool parallel = true;  // Otherwise members run in order, on the calling thread.
  std::vector<ArraySpec> arrays;
  std::vector<ExtentSpec> extents;  // Names first.
  std::vector<int> grid;
  std::vector<bool> static_is_text;
  std::int64_t grain = 1;    // The number of invocations that cost no more than one.
  bool runs_empty = false;   // An effect that takes the whole batch is told of an empty one too.
  bool native_cuda = false;  // The code is from `ferrule/cuda/`: it sets up, and takes a workspace.
  bool simulated = false;
  std::vector<int> objects;  // The static values that are the numbers of objects.
  Lines lines = {};
};

class StateCache;

/// What a call needs to take states.
struct StateAccess {
  std::shared_ptr<void> library;  // Each state keeps the code of its destructor loaded.
  std::shared_ptr<StateCache> cache;
};

/// Owns an entry point, and the library that holds it.
class Code {
 public:
  /// Codes with the same `family` share their states.
  Code(const std::string& library_path, const std::string& symbol, const std::string& family);
  explicit Code(const FerruleEntry& entry);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  const FerruleEntry& entry() const { return entry_; }
  const StateAccess& states() const { return states_; }

  /// Whether the code sees to the starting value of an array parameter.
  bool clears_itself(std::size_t array) const;

 private:
  StateAccess states_;
  FerruleEntry entry_{};
};

struct Program {
  Layout layout;
  std::shared_ptr<const Code> code;
};

/// Lets compiled programs find `program` by `key` and platform, for as long as it has an owner.
void publish(const std::string& key, const std::string& platform,
             const std::shared_ptr<const Program>& program);

/// Builds a program that a stored XLA program names, and this process has not needed yet.
inline std::shared_ptr<const Program> (*resolver)(const std::string& key,
                                                  const std::string& platform) = nullptr;

/// Throws if the op is not loaded.
std::shared_ptr<const Program> find_program(std::string_view key, std::string_view platform);

}  // namespace ferrule::runtime
