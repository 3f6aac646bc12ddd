#include "compiler/passes/scatters.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

/// Builds what stands for a store, from its buffer, index and value.
using Action = std::function<void(Builder&, Buffer*, Value, Value)>;

Value differs(Builder& b, Buffer* buffer, Value index, Value value) {
  const auto bits = [&](Value each) {
    const Type stored = stored_type(buffer);
    if (!is_float(stored)) return b.convert(each, Type::i64);
    return b.to_bits(b.convert(each, value_type(stored)), stored);
  };
  return b.unequal(bits(b.load(buffer, index)), bits(value));
}

void check(Builder& b, Buffer* buffer, Value index, Value value) {
  b.fail_if(differs(b, buffer, index, value), std::string(kMet));
}

/// Whether each invocation, or each step of a Team's loop, has its own.
bool is_private(const Buffer* buffer, bool to_step) {
  if (to_step) return buffer->per_step;
  return buffer->space == Space::local || buffer->is_argument(Role::scratch);
}

/// Copies code with no effect but that of `action`, for each store to one of `targets`.
void slice(Rewriter r, const Block& code, const Scattered& targets, const Action& action,
           bool of_steps) {
  r.block(code, [&](Node* node) -> Value {
    if (node->op == Op::store && targets.contains(node->buffer)) {
      action(r.b, node->buffer, r.get(node->args[0]), r.get(node->args[1]));
      return nullptr;
    }
    if (node->op == Op::external && node->type != Type::none)  // What needs it cannot be repeated.
      return r.b.add({Op::load, node->type, {r.b.index(0)}, 0, r.module.raw()});
    const bool writes = node->touches_memory() && node->op != Op::load;
    // A step that fails its check ends only its own thread, and another may come to repeat it.
    const bool is_dropped = node->op == Op::external || (node->op == Op::check && !of_steps) ||
                            (writes && !is_private(node->buffer, of_steps));
    return is_dropped ? nullptr : r.copy(node);
  });
}

/// It leaves out the checks, which would keep alive all that has one.
void slice_kernel(Module& module, const Scattered& targets, const Action& action) {
  Rewriter r(module);
  slice(r, module.kernel(), targets, action, false);
  module.kernel() = r.b.finish();
  remove_dead_code(module);
}

/// Whether it may have another value when the kernel runs again.
bool is_fleeting(const Node* node) {
  return node->op == Op::load && !node->buffer->is_read_only() && !is_private(node->buffer, false);
}

/// Whether it adds floats in an order that another build may change.
bool rounds_freely(const Node* node) {
  if (node->op == Op::accumulate) return is_float(node->buffer->type);
  return node->loop && any_of(node->loop->carried, [](const Carried& each) {
           return (each.fold == Fold::sum || each.fold == Fold::tied) && is_float(each.next->type);
         });
}

/// Whether each step of a Team's loop computes the same if the loop runs again.
bool can_repeat(Node* loop) {
  std::set<const Buffer*> written;
  walk(loop->body, [&](Node* node) {
    if (node->writes() && !node->buffer->per_step) written.insert(node->buffer);
  });
  return !any_node(loop->body, [&](Node* node) {
    return node->op == Op::external || (node->op == Op::load && written.contains(node->buffer));
  });
}

}  // namespace

bool can_repeat(Module& module, const Scattered& targets) {
  if (module.functions.size() > 1) return false;
  const auto sliced = [&](const Action& action) {
    const Block whole = module.kernel();
    slice_kernel(module, targets, action);
    return std::exchange(module.kernel(), whole);
  };
  // A value that rounds another way only seems to be another point's.
  const auto index_alone = [](Builder& b, Buffer* buffer, Value index, Value value) {
    b.store(buffer, index, b.zero(value->type));
  };
  return !any_node(sliced(&Builder::store), is_fleeting) &&
         !any_node(sliced(index_alone), rounds_freely);
}

void make_stage(Module& module, const Scattered& targets, Stage stage) {
  slice_kernel(module, targets, stage == Stage::check ? Action(check) : &Builder::store);
  add_checks(module);
  if (stage == Stage::turns) run_points_in_turn(module);
}

void check_scattering_steps(Module& module) {
  std::map<const Node*, Scattered> loops;
  walk(module, [&](Node* node) {
    if (!node->is_teams_loop() || node->is_in_team()) return;
    const Scattered targets = scattered_by(module, node);
    if (targets.empty()) return;
    if (!can_repeat(node)) return void(node->loop->schedule = Schedule::serial);
    loops[node] = targets;
  });
  if (loops.empty()) return;
  Buffer* met = module.add(Buffer{.name = "met", .type = Type::i32, .is_tile = true});
  const auto count = [&](Builder& b, Buffer* buffer, Value index, Value value) {
    b.when(differs(b, buffer, index, value),
           [&] { b.write(Op::accumulate, met, b.index(0), module.constant(Type::i32, 1)); });
  };
  Rewriter r(module);
  r.run([&](Node* node) {
    Value copied = r.copy(node);
    if (!loops.contains(node)) return copied;
    r.b.store(met, r.b.index(0), r.b.zero(Type::i32));
    slice(r, {node}, loops[node], count, true);
    for (Node* each : nodes_where(Block{node}, &Node::loop))
      each->loop->schedule = Schedule::serial;
    r.b.when(r.b.unequal(r.b.load(met, r.b.index(0)), 0),
             [&] { slice(r, {node}, loops[node], &Builder::store, true); });
    return copied;
  });
}

}  // namespace ferrule::compiler
