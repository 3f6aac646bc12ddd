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

class Flow {
 public:
  /// Refuses a loop with two entries. The paths of exceptions are left out.
  explicit Flow(const Function& function)
      : function_(function),
        predecessors_(function.blocks.size()),
        rank_(function.blocks.size(), -1) {
    connect();
    visit(0);
    std::ranges::reverse(order_);
    for (int i = 0; i < std::ssize(order_); ++i) rank_[order_[i]] = i;
    body = region(order_, false);
  }

  std::map<std::string, int> numbers;
  std::vector<std::vector<int>> successors;
  /// The blocks that lead straight to a failure. They are nobody's successors, and in no region.
  std::vector<bool> is_doomed;
  Region body;

 private:
  void connect() {
    for (const BasicBlock& block : function_.blocks) numbers[block.name] = std::ssize(numbers);
    for (const BasicBlock& block : function_.blocks) {
      if (block.instructions.empty()) throw Refusal("LLVM's text has an empty block");
      const Instruction& last = block.instructions.back();
      std::vector<int>& next = successors.emplace_back();
      for (const std::string& label : last.labels) {
        if (!numbers.contains(label)) throw Refusal("LLVM's text lacks a block", last.place);
        if (!contains(next, numbers[label])) next.push_back(numbers[label]);
        if (last.opcode == "invoke") break;
      }
      // However its message is put together, an exception ends the call.
      const bool throws = any_of(block.instructions, [](const Instruction& each) {
        return !each.operands.empty() && each.operands.back().name == "__cxa_allocate_exception";
      });
      if (throws) next.clear();
      is_doomed.push_back(throws || last.opcode == "unreachable");
    }
    if (numbers.size() != successors.size()) throw Refusal("LLVM's text has a block twice");
  }

  /// `blocks` are in reverse postorder.
  Region region(const std::vector<int>& blocks, bool is_loop) const {
    Region made;
    for (const int block : blocks) {
      if (made.part_of.contains(block)) continue;
      const std::vector<int> loop =
          is_loop && block == blocks[0] ? std::vector<int>() : loop_at(block);
      for (const int inner : loop) made.part_of[inner] = static_cast<int>(made.parts.size());
      made.part_of[block] = static_cast<int>(made.parts.size());
      made.parts.push_back(
          {block, loop.empty() ? nullptr : std::make_unique<Region>(region(loop, true))});
    }
    for (const int from : blocks) {
      for (const int to : successors[from]) {
        const auto part = made.part_of.find(to);
        if (part == made.part_of.end()) {
          made.exits.push_back({from, to});
        } else if (is_loop && to == blocks[0]) {
          made.repeats.push_back({from, to});
        } else if (part->second != made.part_of.at(from)) {
          made.parts[part->second].entries.push_back({from, to});
        }
      }
    }
    find_dominators(made);
    return made;
  }

  void visit(int block) {
    rank_[block] = 0;
    std::vector<int>& next = successors[block];
    // Backwards, so that the order follows the source.
    for (const int each : std::vector(next.rbegin(), next.rend())) {
      if (rank_[each] < 0) visit(each);
    }
    if (next.size() == 1 && is_doomed[next[0]]) is_doomed[block] = true;
    std::erase_if(next, [&](int each) { return is_doomed[each]; });
    for (const int each : next) predecessors_[each].push_back(block);
    if (!is_doomed[block] || block == 0) order_.push_back(block);
  }

  /// The blocks of the loop that starts at `header`, if one does.
  std::vector<int> loop_at(int header) const {
    std::vector<int> open = predecessors_[header];
    std::erase_if(open, [&](int from) { return rank_[from] < rank_[header]; });
    std::set<int> ranks;
    if (!open.empty()) ranks.insert(rank_[header]);
    while (!open.empty()) {
      const int block = open.back();
      open.pop_back();
      if (rank_[block] < rank_[header] || header == 0) {
        throw Refusal("a `goto` enters a loop", function_.blocks[header].instructions.back().place);
      }
      if (ranks.insert(rank_[block]).second) {
        open.insert(open.end(), predecessors_[block].begin(), predecessors_[block].end());
      }
    }
    return mapped(ranks, [&](int rank) { return order_[rank]; });
  }

  static void find_dominators(Region& region) {
    const int end = static_cast<int>(region.parts.size());
    std::vector<int> farthest(end, end);  // The last part that each leads to, or else the end.
    for (int i = 1; i < end; ++i) {
      int common = -1;
      for (const Edge& edge : region.parts[i].entries) {
        int other = region.part_of.at(edge.from);
        if (other >= i) throw Refusal("a `goto` enters a loop");
        farthest[other] = i;
        while (common >= 0 && common != other) {
          int& later = common > other ? common : other;
          later = region.parts[later].dominator;
        }
        common = other;
      }
      region.parts[i].dominator = common;
      region.parts.at(common).dominated.push_back(i);
    }
    for (const auto* edges : {&region.repeats, &region.exits}) {
      for (const Edge& edge : *edges) farthest[region.part_of.at(edge.from)] = end;
    }
    // In reverse postorder, a dominator leads to all the parts between it and what it dominates.
    for (int i = 1; i < end; ++i) {
      const auto first = farthest.begin() + region.parts[i].dominator;
      region.parts[i].always =
          std::all_of(first, farthest.begin() + i, [&](int to) { return to <= i; });
    }
  }

  const Function& function_;
  std::vector<std::vector<int>> predecessors_;
  std::vector<int> rank_, order_;
};

}  // namespace ferrule::compiler::llvm
