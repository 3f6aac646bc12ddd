// Copies the IR through a builder. A pass overrides what it changes, or gives a rule for it.

#pragma once

#include <memory>

#include "compiler/ir/builder.h"

namespace ferrule::compiler {

class Rewriter {
  std::shared_ptr<Builder> builder_;

 public:
  explicit Rewriter(Module& module)
      : builder_(std::make_shared<Builder>(module)), module(module), b(*builder_) {}
  /// It appends to the same code, and from here on has values of its own.
  Rewriter(const Rewriter&) = default;
  virtual ~Rewriter() = default;

  /// Builds what stands for a node, and returns its value if it has one.
  using Rule = std::function<Value(Node*)>;

  /// Replaces each function by its copy.
  void run(const Rule& rule = {});

  /// The value that stands for `old`. It is zero if that lay in a branch that is never taken.
  Value get(Value old);
  Values get(const Values& olds) {
    return mapped(olds, [&](Value old) { return get(old); });
  }
  Linear renewed(const Linear& old) {
    return old.substituted([&](Value term) { return Linear::of(get(term)); });
  }
  void set(Value old, Value value) { values_[old] = value; }
  /// Ahead of another copy of the same nodes.
  void forget() { values_.clear(); }

  /// A `rule` holds from here on.
  void block(const Block& nodes, Rule rule = {});
  Value copy(Node* node);
  /// A copy of a node that holds no block, with other operands or another buffer.
  Value copy(const Node* node, Values args, Buffer* buffer);

  /// `copy_loop` is these two with its body between them, where a pass may add to it.
  Node* open_copy(Node* loop);
  void close_copy(Node* loop, Node* copy);
  /// The parts of those that concern what the loop carries. Several copies may share a loop.
  void start_carrying(const Node* loop, Node* copy);
  void finish_carrying(const Node* loop);

  /// Copies a loop of a constant count as one over chunks, around one over a chunk's steps, which
  /// it returns. `ahead` may add to each chunk, given its first step.
  Node* copy_in_chunks(Node* loop, int64_t chunk, const std::function<void(Value)>& ahead);

  Module& module;
  Builder& b;
  Values coordinates;  // If there are any, they stand for those of the Index.

 protected:
  virtual Value rewrite(Node* node) { return rule_ ? rule_(node) : copy(node); }
  virtual void copy_loop(Node* loop);

 private:
  Rule rule_;
  std::unordered_map<Value, Value> values_;
};

}  // namespace ferrule::compiler
