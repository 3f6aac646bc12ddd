// Runs the points of an Index in turn, in loops that a derivative then reverses as it would any.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/safety.h"

namespace ferrule::compiler {
namespace {

/// The first point of each member runs them all.
class Serialiser : public Rewriter {
 public:
  Serialiser(Module& module, bool watches)
      : Rewriter(module), turn_(watches ? module.sparse_integers("turns") : nullptr) {}

  void run() {
    for (std::size_t i = 1; i < module.functions.size(); ++i) {
      block(module.functions[i].body);
      module.functions[i].body = b.finish();
    }
    Value is_first = b.truth(true);
    for (int axis = 0; axis < std::ssize(module.grid); ++axis)
      is_first = b.binary(Op::bit_and, is_first, b.compare(Op::eq, b.coordinate(axis), b.index(0)));
    b.when(is_first, [&] { points(); });
    module.kernel() = b.finish();
  }

 private:
  void points() {
    if (coordinates_.size() == module.grid.size()) {
      if (turn_) b.write(Op::store, turn_, b.index(0), b.plus(b.load(turn_, b.index(0)), 1));
      return block(module.kernel());
    }
    Node* loop = b.open_loop(b.extent(module.grid[coordinates_.size()]));
    coordinates_.push_back(loop->loop->counter);
    if (turn_ && coordinates_.size() == 1) {
      b.when(b.compare(Op::eq, loop->loop->counter, b.index(0)),
             [&] { b.write(Op::store, turn_, b.index(1), b.load(turn_, b.index(0))); });
    }
    points();
    b.close_loop();
  }

  void watch(const Node* store) {
    Buffer*& writers = writers_[store->buffer];
    if (!writers) writers = module.sparse_integers("turns");
    Value index = get(store->args[0]), own = b.load(turn_, b.index(0));
    Value last = b.load(writers, index);
    Value is_another = b.binary(Op::bit_and, b.compare(Op::slt, b.load(turn_, b.index(1)), last),
                                b.compare(Op::slt, last, own));
    b.fail_if(is_another, "an element of " + store->buffer->name +
                              " is written by two invocations" + at(store) +
                              "; add to a Sum, or give each element one writer");
    b.write(Op::store, writers, index, own);
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::coordinate) return coordinates_.at(node->number);
    if (turn_ && node->op == Op::store && node->buffer->is_result()) watch(node);
    return copy(node);
  }

  Buffer* turn_;  // If it watches: the count of invocations, and the count before this member's.
  Values coordinates_;
  std::map<const Buffer*, Buffer*> writers_;
};

}  // namespace

void run_points_in_turn(Module& module, bool watches) { Serialiser(module, watches).run(); }

}  // namespace ferrule::compiler
