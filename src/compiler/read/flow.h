// A function's graph of basic blocks, as a tree of loops whose bodies have no cycles.

#pragma once

#include <memory>

#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {

struct Edge {
  int from, to;                                   // Basic blocks.
  auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The body of a function or of a loop.
struct Region {
  /// A basic block, or a whole loop.
  struct Part {
    int block;  // Its first.
    std::unique_ptr<Region> loop;
    std::vector<Edge> entries;
    int dominator = -1;
    std::vector<int> dominated;  // In an order in which they can run.
    bool always = false;         // It runs whenever its dominator does.
  };

  std::vector<Part> parts;  // The first is where the region starts.
  std::map<int, int> part_of;
  std::vector<Edge> repeats, exits;
};

struct Flow {
  /// Refuses a loop with two entries. The paths of exceptions are left out.
  explicit Flow(const Function& function);

  std::map<std::string, int> numbers;
  std::vector<std::vector<int>> successors;
  /// The blocks that lead straight to a failure. They are nobody's successors, and in no region.
  std::vector<bool> is_doomed;
  Region body;
};

}  // namespace ferrule::compiler::llvm
