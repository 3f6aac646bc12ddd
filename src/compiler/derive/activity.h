// Which values and buffers carry a derivative: those that depend on an active argument, and on
// which an active result depends.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

class Activity {
 public:
  /// Refuses a kernel whose derivative passes through what has none. In `reverse`, what counts is
  /// whether a buffer has a gradient or a cotangent.
  Activity(const Module& module, bool reverse);

  bool operator()(const Node* value) const { return is_active(value->id); }
  bool operator()(const Buffer* buffer) const { return is_active(nodes_ + buffer->id); }

 private:
  bool is_active(int vertex) const { return varies_[vertex] && matters_[vertex]; }

  int nodes_;
  std::vector<bool> varies_, matters_;
};

}  // namespace ferrule::compiler
