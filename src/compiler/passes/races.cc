// Where workers may update one element, they take turns. Two that only store, at indices which may
// well differ, do not: a scatter stays parallel, and one of its stores to an element stays.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/apart.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/safety.h"

namespace ferrule::compiler {
namespace {

/// A store among `sites` that may race with one of them, or null.
const Node* racing_store(Workers& workers, const std::vector<const Site*>& sites) {
  for (const Site* a : sites) {
    if (a->node->op != Op::store) continue;
    const auto races = [&](const Site* b) {
      if (b->node->op == Op::store) {
        const bool is_a_flag = a == b && workers.is_common(a->node->args[1]);
        if (is_a_flag || !workers.ignores_an_id(a->node->args[0])) return false;
      }
      return !workers.are_apart(*a, *b);
    };
    if (std::ranges::any_of(sites, races)) return a->node;
  }
  return nullptr;
}

bool steps_race(const Node* loop, const Sites& sites) {
  if (loop->loop->count && loop->loop->count->is(1)) return false;
  Workers steps({loop->loop->counter}, loop);
  return std::ranges::any_of(sites, [&](const auto& entry) {
    if (entry.first->space != Space::argument && !entry.first->is_tile) return false;
    std::vector<const Site*> inside;
    for (const Site& each : entry.second) {
      if (is_inside(each.node, loop)) inside.push_back(&each);
    }
    return racing_store(steps, inside) != nullptr;
  });
}

std::string why(const Node* store) {
  return "what one writes to " + store->buffer->name + at(store) + " may be touched by another";
}

/// The first point of each member runs them all.
class Serialiser : public Rewriter {
 public:
  Serialiser(Module& module, bool watches) : Rewriter(module), watches_(watches) {}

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
      if (watches_) b.write(Op::store, turn(), b.index(0), b.plus(b.load(turn(), b.index(0)), 1));
      return block(module.kernel());
    }
    Node* loop = b.open_loop(b.extent(module.grid[coordinates_.size()]));
    coordinates_.push_back(loop->loop->counter);
    if (watches_ && coordinates_.size() == 1) {
      b.when(b.compare(Op::eq, loop->loop->counter, b.index(0)),
             [&] { b.write(Op::store, turn(), b.index(1), b.load(turn(), b.index(0))); });
    }
    points();
    b.close_loop();
  }

  /// It counts the invocations. Its second element is the count before this member's.
  Buffer* turn() { return integers(nullptr); }

  Buffer* integers(const Buffer* beside) {
    Buffer*& known = integers_[beside];
    if (!known)
      known = module.add(Buffer{.name = "turns", .space = Space::sparse, .type = Type::i64});
    return known;
  }

  void watch(const Node* store) {
    Buffer* writers = integers(store->buffer);
    Value index = get(store->args[0]), own = b.load(turn(), b.index(0));
    Value last = b.load(writers, index);
    Value is_another = b.binary(Op::bit_and, b.compare(Op::slt, b.load(turn(), b.index(1)), last),
                                b.compare(Op::slt, last, own));
    b.when(is_another, [&] {
      b.fail("an element of " + store->buffer->name + " is written by two invocations" + at(store) +
             "; add to a Sum, or give each element one writer");
    });
    b.write(Op::store, writers, index, own);
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::coordinate) return coordinates_.at(node->number);
    if (watches_ && node->op == Op::store && node->buffer->is_result()) watch(node);
    return copy(node);
  }

  bool watches_;
  Values coordinates_;
  std::map<const Buffer*, Buffer*> integers_;
};

}  // namespace

std::string race_among_points(Module& module) {
  Values ids;
  for (int axis = 0; axis < std::ssize(module.grid); ++axis) {
    const Module::Extent& extent = module.extents[module.grid[axis]];
    if (extent.op != 'c' || extent.left > 1) ids.push_back(coordinate_of(module, axis));
  }
  Workers points(ids, nullptr);
  for (const auto& [buffer, sites] : sites_of(module)) {
    if (!buffer->is_result() || ids.empty()) continue;
    std::vector<const Site*> all;
    for (const Site& each : sites) all.push_back(&each);
    if (const Node* store = racing_store(points, all)) return why(store);
  }
  return "";
}

void run_points_in_turn(Module& module, bool watches) { Serialiser(module, watches).run(); }

void order_racing_steps(Module& module) {
  const Sites sites = sites_of(module);
  walk(module, [&](Node* node) {
    if (node->loop && node->loop->schedule == Schedule::team && steps_race(node, sites))
      node->loop->schedule = Schedule::serial;
  });
}

const Node* racing_team_loop(Module& module) {
  const Sites sites = sites_of(module);
  const Node* found = nullptr;
  walk(module, [&](Node* step) {
    if (step->op != Op::team_step || !step->scope || found) return;
    const bool is_reduction = step->number != 0;
    const Loop& loop = *step->scope->loop;
    const bool carries = is_reduction ? loop.schedule == Schedule::serial : !loop.carried.empty();
    if (carries || changes_captured(step->scope) || steps_race(step->scope, sites))
      found = step->scope;
  });
  return found;
}

}  // namespace ferrule::compiler
