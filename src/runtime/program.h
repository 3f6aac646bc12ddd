// A Program is one build of one op: what its buffers must look like, and the code to run.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/abi.h"
#include "runtime/states.h"
#include "runtime/text.h"
#include "xla/dtypes.h"

namespace ferrule::runtime {

using std::int64_t;

// Above the limit of a declaration, as a derivative has more parameters than its op.
inline constexpr int kMaxArrays = 512;

enum class Role { in, out, inout, sum, scratch };  // In the order of Python's `Role`.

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
  char operation;  // 'n' for a name, 'c' for the constant `left`, or as in dims.py.
  int64_t left;    // For a name: the value that this build is for, or -1.
  int64_t right;
};

struct Layout {
  std::string name;
  bool parallel = true;  // Otherwise members run in order, on the calling thread.
  std::vector<ArraySpec> arrays;
  std::vector<ExtentSpec> extents;  // Names first.
  std::vector<int> grid;
  std::vector<bool> static_is_text;
  int64_t grain = 1;         // The number of invocations that cost no more than one.
  bool runs_empty = false;   // An effect that takes the whole batch is told of an empty one too.
  bool native_cuda = false;  // The code is from `ferrule/cuda/`: it sets up, and takes a workspace.
  bool simulated = false;
  std::vector<int> objects;  // The static values that are the numbers of objects.
  Lines lines = {};

  [[noreturn]] void refuse(const std::string& cause) const {
    throw std::invalid_argument(name + ": " + cause);
  }
};

inline FerruleEntry with_known_abi(const FerruleEntry& entry) {
  if (entry.abi_version == 1) return {1, entry.run, entry.user, entry.release, nullptr};
  if (entry.abi_version != FERRULE_ABI_VERSION) {
    throw std::runtime_error("the library has ABI version " + std::to_string(entry.abi_version) +
                             ", but this Ferrule has " + std::to_string(FERRULE_ABI_VERSION));
  }
  return entry;
}

/// Reads an entry's `self_cleared` or `exclusive` for an array parameter.
inline bool is_marked(const char* text, std::size_t array) {
  const std::string_view marks = text ? text : "";
  return marks == "*" || (array < marks.size() && marks[array] == '1');
}

/// An entry point. Its copies share what it needs, and the last of them gives that up.
struct Code {
  /// Codes with the same `family` share their states.
  explicit Code(const FerruleEntry& given, const std::string& family = {})
      : entry(with_known_abi(given)), states(state_cache(family)) {
    if (entry.release) user.reset(entry.user, entry.release);
  }

  FerruleEntry entry;
  std::shared_ptr<void> library;
  std::shared_ptr<StateCache> states;
  std::shared_ptr<void> user;  // After the library, whose code releases it.
  FerruleRunsInTurn runs_in_turn = nullptr;
  const FerruleEntry *check = nullptr, *turns = nullptr;  // Of a kernel that scatters.
};

struct Program {
  Layout layout;
  Code code;
};

struct Registry {
  std::mutex mutex;
  std::multimap<std::pair<std::string, std::string>, std::weak_ptr<const Program>> programs;
};

// Never destroyed: XLA's threads may outlive static destructors.
inline Registry& registry = *new Registry;

/// Lets compiled programs find `program` by `key` and platform, for as long as it has an owner.
inline void publish(const std::string& key, const std::string& platform,
                    const std::shared_ptr<const Program>& program) {
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.programs, [](const auto& item) { return item.second.expired(); });
  registry.programs.emplace(std::pair(key, platform), program);
}

/// Builds a program that a stored XLA program names, and this process has not needed yet.
inline std::shared_ptr<const Program> (*resolver)(const std::string& key,
                                                  const std::string& platform) = nullptr;

/// Throws if the op is not loaded.
inline std::shared_ptr<const Program> find_program(std::string_view key,
                                                   std::string_view platform) {
  const std::pair<std::string, std::string> name(key, platform);
  std::unique_lock lock(registry.mutex);
  // The newest first: it links the newest versions of the user's libraries.
  for (auto [first, item] = registry.programs.equal_range(name); item != first;) {
    if (auto program = (--item)->second.lock()) return program;
  }
  lock.unlock();
  if (!resolver) throw std::invalid_argument("ferrule: no op is loaded");
  return resolver(name.first, name.second);
}

}  // namespace ferrule::runtime
