// An inner loop often computes floats that follow from its step alone, such as a filter's weights.
// The first gang to need them leaves them in a table, where the others find them.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kSlots = 4096;
constexpr double kLeastSaving = 10;  // In cycles of a step.

/// Later passes must still see how the other integers follow the counters.
bool is_tabled(const Node* node) {
  return node->op == Op::to_signed || (is_float(node->type) && node->op != Op::load);
}

class Tabler : public Rewriter {
 public:
  Tabler(Module& module, const Plan& plan) : Rewriter(module) {
    for (const Node* each = plan.invocations->scope; each; each = each->scope) members_ = each;
    walk(plan.invocations->body, [&](Node* loop) {
      if (loop->loop) survey(loop, !plan.turned.contains(loop));
    });
    for (const auto& [loop, table] : tables_)
      b.repeat(b.index(kSlots), [&, tags = table.tags](Value i) { b.store(tags, i, b.index(-1)); });
  }

 private:
  using Loops = std::set<const Node*, ById>;  // The outermost first.

  struct Table {
    Block nodes;
    Loops loops;  // Whose steps tell its entries apart.
    Buffer* tags = nullptr;
  };

  /// For all points of a batch member, or else for all members.
  bool is_fixed(Value value) const { return value->depth <= (members_ ? 1 : 0); }

  Buffer* column(Type type) {
    return module.add(Buffer{.name = "table", .type = type, .count = kSlots, .is_common = true});
  }

  void survey(Node* loop, bool may_have_table) {
    follows_[loop->loop->counter] = {loop};
    Table table;
    double saving = 0;
    bool can_load = true;  // Ahead of the step, which an earlier check or a branch may forbid.
    walk(loop->body, [&](Node* node) {
      can_load = can_load && node->op != Op::check && node->op != Op::fail;
      const bool loads =
          can_load && node->op == Op::load && node->is_function() && contains(loop->body, node);
      const auto is_known = [&](Value arg) { return is_fixed(arg) || follows_.contains(arg); };
      if (node->scope != loop || (info(node->op).purity != Purity::pure && !loads) ||
          !all_of(node->args, is_known))
        return;
      Loops& loops = follows_[node];
      for (Value arg : node->args) {
        if (!is_fixed(arg)) loops.merge(Loops(follows_.at(arg)));
      }
      table.nodes.push_back(node);
      if (!is_tabled(node)) return;
      table.loops.merge(Loops(loops));
      saving += weight(node);
    });
    // Elsewhere, what a branch computes means nothing if that was not taken.
    for (Node* node : table.nodes) {
      if (!contains(loop->body, node)) follows_.erase(node);
    }
    const auto is_axis = [&](const Node* each) {
      return each == *table.loops.begin() || (each->loop->count && is_fixed(each->loop->count));
    };
    if (!may_have_table || saving < kLeastSaving || !all_of(table.loops, is_axis)) return;
    table.tags = column(Type::i64);
    tables_[loop] = std::move(table);
  }

  void look_up(const Table& table) {
    Value key = b.index(0);
    for (const Node* each : table.loops) {
      if (each != *table.loops.begin()) key = b.times(key, get(each->loop->count));
      key = b.plus(key, get(each->loop->counter));
    }
    Value slot = b.both(key, kSlots - 1);
    if (members_) key = b.plus(b.times(key, get(members_->loop->count)), get(members_->loop->counter));
    b.when(b.negate(b.equal(b.load(table.tags, slot), key)), [&] {
      b.store(table.tags, slot, key);
      for (Node* node : table.nodes) {
        set(node, copy(node));
        if (is_tabled(node)) b.store(columns_[node] = column(node->type), slot, get(node));
      }
    });
    slots_[table.nodes[0]->scope] = slot;
  }

  Value rewrite(Node* node) override {
    if (columns_.contains(node)) return b.load(columns_[node], slots_.at(node->scope));
    if (!tables_.contains(node)) return copy(node);
    Node* loop = open_copy(node);
    loop->loop->schedule = Schedule::serial;
    look_up(tables_.at(node));
    block(node->body);
    close_copy(node, loop);
    return nullptr;
  }

  const Node* members_ = nullptr;  // Their loop, if there is an Index.
  std::unordered_map<Value, Loops> follows_;  // The values that follow from the steps of loops.
  std::map<const Node*, Table, ById> tables_;
  std::unordered_map<const Node*, Buffer*> columns_;
  std::unordered_map<const Node*, Value> slots_;
};

}  // namespace

void keep_tables(Module& module, const Plan& plan) { Tabler(module, plan).run(); }

}  // namespace ferrule::compiler
