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
  Tabler(Module& module, const Plan& plan) : Rewriter(module), plan_(plan) {
    for (const Node* each = plan.invocations->scope; each; each = each->scope) members_ = each;
    Table unused;
    survey(plan.invocations->body, plan.invocations, unused);
  }

 private:
  using Loops = std::set<const Node*, ById>;  // The outermost first.

  struct Table {
    Block nodes;  // They run as a step starts, if it has no entry.
    Loops loops;  // Whose steps tell its entries apart.
    Buffer* tags = nullptr;
    double saving = 0;
    bool can_load = true;  // No check so far may guard a load.
  };

  /// For all points of a batch member, or else for all members.
  bool is_fixed(Value value) const { return value->depth <= (members_ ? 1 : 0); }

  Buffer* column(Type type) {
    return module.add(Buffer{.name = "table", .type = type, .count = kSlots, .is_common = true});
  }

  bool is_known(Value value) const { return is_fixed(value) || follows_.contains(value); }

  void survey(const Block& block, const Node* loop, Table& table) {
    for (Node* node : block) {
      table.can_load &= !node->can_fail() && !node->loop;
      if (node->loop) {
        survey_loop(node);
      } else if (node->op == Op::branch) {
        survey(node->body, loop, table);
        // From here on, what it computed means nothing to a gang that skipped it.
        if (!is_known(node->args[0])) walk(node->body, [&](Node* each) { follows_.erase(each); });
      } else if (node->is_function() && all_of(node->args, [&](Value x) { return is_known(x); })) {
        Loops& loops = follows_[node];
        for (Value arg : node->args) loops.merge(is_fixed(arg) ? Loops() : Loops(follows_.at(arg)));
        const bool loads = node->op == Op::load && table.can_load && &block == &loop->body;
        const auto is_ahead = [&](Value arg) {
          return arg->scope != loop || arg->op == Op::counter || contains(table.nodes, arg);
        };
        if ((!loads && !can_run_anywhere(*node)) || !all_of(node->args, is_ahead)) continue;
        table.nodes.push_back(node);
        if (!is_tabled(node)) continue;
        table.loops.merge(Loops(loops));
        table.saving += weight(node);
      }
    }
  }

  void survey_loop(Node* loop) {
    follows_[loop->loop->counter] = {loop};
    Table table;
    survey(loop->body, loop, table);
    const auto is_axis = [&](const Node* each) {
      return each == *table.loops.begin() || (each->loop->count && is_fixed(each->loop->count));
    };
    if (plan_.turned.contains(loop) || table.saving < kLeastSaving || !all_of(table.loops, is_axis))
      return;
    table.tags = column(Type::i64);
    b.repeat(b.index(kSlots), [&](Value i) { b.store(table.tags, i, b.index(-1)); });
    tables_[loop] = std::move(table);
  }

  void look_up(const Table& table) {
    Value key = b.index(0);
    for (const Node* each : table.loops) {
      if (each != *table.loops.begin()) key = b.times(key, get(each->loop->count));
      key = b.plus(key, get(each->loop->counter));
    }
    Value slot = b.both(key, kSlots - 1);
    if (members_)
      key = b.plus(b.times(key, get(members_->loop->count)), get(members_->loop->counter));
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

  const Plan& plan_;
  const Node* members_ = nullptr;             // Their loop, if there is an Index.
  std::unordered_map<Value, Loops> follows_;  // The values that follow from the steps of loops.
  std::map<const Node*, Table, ById> tables_;
  std::unordered_map<const Node*, Buffer*> columns_;
  std::unordered_map<const Node*, Value> slots_;
};

}  // namespace

void keep_tables(Module& module, const Plan& plan) { Tabler(module, plan).run(); }

}  // namespace ferrule::compiler
