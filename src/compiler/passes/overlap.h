// Whether two accesses can meet at one element. Each index is taken to lie within its axis.

#pragma once

#include "compiler/passes/axes.h"

namespace ferrule::compiler {

/// Of two in a function that touch memory which is written, the earlier has the lower node id.
struct Site {
  Node* node;
  bool in_kernel;  // And not in a function that it calls.
  std::vector<Node*> loops;
  Values tests;              // Of the branches around it.
  std::vector<Linear> axes;  // Empty if the index is not plain.
  Linear flat;

  bool writes() const { return node->writes(); }
  bool adds() const { return node->op == Op::accumulate; }
};

/// The loads and writes of each buffer, in the order of the code.
using Sites = std::map<Buffer*, std::vector<Site>, ById>;
Sites sites_of(const Module& module);
/// Only the loops and the tests within the block count.
Sites sites_of(const Block& block);

/// If an access moves on by one element in each step of `loop`, its index in the first.
std::optional<Linear> start_of(const Node* access, const Node* loop);

/// Whether one of `sites` can write an element after `first` has touched it.
bool is_overwritten(const Site& first, const std::vector<Site>& sites);
/// Whether `later` can touch an element after `first` has, in one invocation.
bool may_follow(const Site& first, const Site& later);

/// Whether they can meet in different steps of one run of a loop around both.
bool may_meet_across(const Site& a, const Site& b, const Node* loop);

}  // namespace ferrule::compiler
