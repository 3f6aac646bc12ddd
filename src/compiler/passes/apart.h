// Proves that two workers never touch one element. The workers are the points of the Index, or the
// steps of a Team's loop. Each index is taken to lie within its axis, and not to have wrapped.

#pragma once

#include "compiler/passes/overlap.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {

class Workers {
 public:
  /// `ids` together tell the workers apart. `loop` is the Team's, or null.
  Workers(Values ids, const Node* loop) : ids_(std::move(ids)), loop_(loop) {}

  const Values& ids() const { return ids_; }

  /// Whether only one worker can make both accesses to an element.
  bool are_apart(const Site& a, const Site& b);

  /// Whether all workers have the same value, at all times.
  bool is_common(Value value);

 private:
  class Meeting;

  Values ids_;
  const Node* loop_;
  Ranges ranges_{kLongestUsual};
  std::unordered_map<Value, bool> common_;
};

}  // namespace ferrule::compiler
