#include "compiler/ir/builder.h"

#include <limits>

namespace ferrule::compiler {

/// Whether an operation is pure, or else partial but valid wherever it stands.
static bool can_run_anywhere(const Node& node) {
  if (info(node.op).purity == Purity::pure) return true;
  if (node.op == Op::load) {
    return node.args[0]->is_constant() && node.buffer->space == Space::argument &&
           node.number == 0 && node.buffer->dims.empty() &&
           static_cast<uint64_t>(node.args[0]->number) < static_cast<uint64_t>(node.buffer->count);
  }
  return node.is_division() && node.args[1]->is_constant() && node.args[1]->number > 0;
}

Block Builder::finish() {
  Block body = std::move(scopes_.front().block);
  scopes_.assign(1, {});
  available_.clear();
  return body;
}

Value Builder::reach(Value value) {
  while (value->scope && !value->scope->loop->is_open) {
    const auto& all = value->scope->loop->carried;
    const auto own = find_if(
        all, [&](const Carried& each) { return each.next == value && each.fold == Fold::none; });
    value =
        own != all.end() ? own->result : carry_on(carry(value->scope, zero(value->type)), value);
  }
  return value;
}

Value Builder::add(Node node) {
  for (Value& arg : node.args) arg = reach(arg);
  if (Value simpler = simplified(node)) return simpler;
  if (Value inner = sunk(node)) return reach(inner);
  return append(std::move(node));
}

/// A choice by the way that a loop was left is made within it, so that only one value leaves.
Value Builder::sunk(const Node& node) {
  const bool is_logic =
      node.type == Type::boolean && node.op >= Op::bit_and && node.op <= Op::negation;
  if ((node.op != Op::select && !is_logic) || node.args[0]->op != Op::result) return nullptr;
  Node* loop = node.args[0]->owner;
  Node inner = node;
  for (Value& arg : inner.args) {
    if (arg->op == Op::result && arg->owner == loop && carried_of(arg).fold == Fold::none) {
      arg = carried_of(arg).next;
    } else if (!arg->is_constant() && (arg->id > loop->id || arg->depth > loop->depth)) {
      return nullptr;
    }
  }
  if (loop->loop->count) return nullptr;
  inner.place = place;
  inner.scope = loop;
  inner.depth = loop->depth + 1;
  return loop->body.emplace_back(module.add(std::move(inner)));
}

Value Builder::append(Node node) {
  if (node.place.empty()) node.place = place;
  // A check that has passed need not be made again.
  const bool is_shareable = node.is_function() || (node.op == Op::check && node.buffer);
  if (!is_shareable) return insert(std::move(node), scopes_.back());
  Key key{node.op, node.type, node.args, node.number, node.buffer, node.text};
  Value& known = available_[key];
  if (!known) {
    Scope& scope = scope_for(node);
    known = insert(std::move(node), scope);
    scope.keys.push_back(std::move(key));
  }
  return known;
}

Builder::Scope& Builder::scope_for(const Node& node) {
  if (!can_run_anywhere(node)) return scopes_.back();
  if (node.args.empty()) return scopes_.front();
  int depth = 0;
  for (Value arg : node.args) depth = std::max(depth, arg->depth);
  for (std::size_t i = 1; i < scopes_.size(); ++i) {
    if (scopes_[i].node->loop && scopes_[i].node->depth == depth) return scopes_[i - 1];
  }
  return scopes_.back();
}

Value Builder::insert(Node node, Scope& scope) {
  node.scope = scope.loop;
  node.depth = scope.loop ? scope.loop->depth + 1 : 0;
  return scope.block.emplace_back(module.add(std::move(node)));
}

void Builder::close() {
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Key& key : scope.keys) available_.erase(key);
  scope.node->body = std::move(scope.block);
  if (scope.node->loop || !scope.node->body.empty()) scopes_.back().block.push_back(scope.node);
}

std::optional<bool> Builder::known(Value test) const {
  if (test->is_constant()) return test->number != 0;
  if (test->op == Op::negation) {
    const auto inner = known(test->args[0]);
    return inner ? std::optional(!*inner) : std::nullopt;
  }
  for (const Scope& scope : scopes_) {
    if (!scope.node || scope.node->loop) continue;
    const Node* holds = scope.node->args[0];
    if (holds == test) return true;
    if (holds->negates(test)) return false;
  }
  return std::nullopt;
}

void Builder::when(Value test, const std::function<void()>& body) {
  test = reach(test);
  if (const auto holds = known(test)) {
    if (*holds) body();
    return;
  }
  Scope& outer = scopes_.back();
  Node* branch = insert({.op = Op::branch, .args = {test}, .place = place}, outer);
  outer.block.pop_back();  // What is hoisted out of it comes first.
  scopes_.push_back({branch, outer.loop});
  body();
  close();
}

Node* Builder::open_loop(Value count, Schedule schedule, bool reversed) {
  Scope& outer = scopes_.back();
  Node* node = insert({.op = Op::loop, .place = place}, outer);
  outer.block.pop_back();
  node->loop = module.add_loop();
  *node->loop = {.counter = module.add({.op = Op::counter,
                                        .type = Type::i64,
                                        .scope = node,
                                        .depth = node->depth + 1,
                                        .owner = node}),
                 .count = count ? reach(count) : nullptr,
                 .schedule = schedule,
                 .reversed = reversed,
                 .is_open = true};
  scopes_.push_back({node, node});
  return node;
}

void Builder::close_loop() {
  Loop& loop = *scopes_.back().node->loop;
  if (loop.again) loop.again = reach(loop.again);
  for (Carried& carried : loop.carried) carried.next = reach(carried.next);
  loop.is_open = false;
  close();
}

Value Builder::carry(Node* loop, Value init) {
  Node value{.op = Op::result,
             .type = init->type,
             .number = std::ssize(loop->loop->carried),
             .scope = loop->scope,
             .depth = loop->depth,
             .owner = loop};
  Value result = module.add(value);
  value.op = Op::param;
  value.scope = loop;
  ++value.depth;
  Value param = module.add(value);
  loop->loop->carried.push_back({reach(init), param, param, result});
  return param;
}

Value Builder::fold(Node* loop, Fold kind, Value term, Value extreme) {
  Value identity = zero(term->type);
  if (kind == Fold::min || kind == Fold::max) {
    const double infinity = std::numeric_limits<double>::infinity();
    const auto highest = static_cast<int64_t>(~uint64_t{0} >> (65 - bits_of(term->type)));
    identity = is_float(term->type)
                   ? number(term, kind == Fold::min ? infinity : -infinity)
                   : module.constant(term->type, kind == Fold::min ? highest : -highest - 1);
  }
  Carried& carried = carried_of(carry(loop, identity));
  carried.next = term;
  carried.fold = kind;
  carried.extreme = extreme;
  return carried.result;
}

void Builder::repeat(Value count, const std::function<void(Value)>& body, Schedule schedule) {
  if (count->is(1)) return body(index(0));
  when(less(index(0), count), [&] {
    body(open_loop(count, schedule)->loop->counter);
    close_loop();
  });
}

void Builder::copy_cells(Buffer* cells, int width, Value to, Value from, Value bytes) {
  Value count = quotient(bytes, width), backwards = from ? below(from, to) : truth(false);
  repeat(count, [&](Value step) {
    step = select(backwards, minus(plus(count, -1), step), step);
    const auto at = [&](Value address) { return plus(quotient(address, width), step); };
    store(cells, at(to), from ? load(cells, at(from)) : zero(cells->type));
  });
}

void Builder::fill(Buffer* buffer, Buffer* from, Schedule schedule) {
  const auto value = [&](Value i) { return from ? load(from, i) : zero(value_type(buffer->type)); };
  repeat(
      size(buffer), [&](Value i) { store(buffer, i, value(i)); }, schedule);
}

Value Builder::number(Value like, double value) {
  return is_float(like->type) ? module.real(like->type, value)
                              : module.constant(like->type, static_cast<int64_t>(value));
}

Value Builder::convert(Value value, Type type) {
  if (value->type == type) return value;
  const bool narrows = bits_of(type) < bits_of(value->type);
  if (type == Type::boolean) return unequal(both(value, 1), 0);
  return make(is_float(type) ? Op::float_cast : narrows ? Op::trunc : Op::zext, type, {value});
}

Value Builder::bits(Value value, int first, Type type) {
  return convert(first == 0 ? value : binary(Op::lshr, value, first), type);
}

Value Builder::to_bits(Value value, Type stored) {
  if (is_short_float(stored)) return make(Op::pack, Type::i16, {value}, static_cast<int>(stored));
  return is_float(stored) ? make(Op::bitcast, integer_type(bits_of(stored)), {value}) : value;
}

Value Builder::from_bits(Value bits, Type stored) {
  if (is_short_float(stored)) return make(Op::unpack, Type::f32, {bits}, static_cast<int>(stored));
  return is_float(stored) ? make(Op::bitcast, stored, {bits}) : bits;
}

Value Builder::sum(const Linear& terms, Type type) {
  // The constant joins the terms from outside the innermost loop, which leaves it nothing to add.
  Value total = nullptr, rest = module.constant(type, terms.constant);
  const auto join = [&](Op op, Value a, Value b) {
    return append({.op = op, .type = type, .args = {a, b}});
  };
  for (const auto& [term, coefficient] : terms.terms) {
    if (total && !rest->is_zero() && term->depth > total->depth) {
      total = join(Op::add, total, std::exchange(rest, zero(type)));
    }
    Value value = reach(term), factor = module.constant(type, coefficient);
    if (factor->is_zero()) continue;
    if (factor->is(-1)) {
      total = join(Op::sub, total ? total : std::exchange(rest, zero(type)), value);
      continue;
    }
    if (!factor->is(1)) value = join(Op::mul, value, factor);
    total = total ? join(Op::add, total, value) : value;
  }
  return !total ? rest : rest->is_zero() ? total : join(Op::add, total, rest);
}

Value Builder::extent(int slot) {
  const auto [op, left, right] = module.extents.at(slot);
  if (op == 'c') return index(left);
  if (op == 'n') return make(Op::extent, Type::i64, {}, left);
  constexpr Op kOps[] = {Op::add, Op::sub, Op::mul, Op::udiv, Op::smin, Op::smax};
  return binary(kOps[std::string_view("+-*/<>").find(op)], extent(static_cast<int>(left)),
                extent(static_cast<int>(right)));
}

Value Builder::size(const Buffer* buffer) {
  if (buffer->space == Space::text) return make(Op::text_size, Type::i64, {}, buffer->slot);
  Value total = index(buffer->count);
  for (const int slot : buffer->dims) total = times(total, extent(slot));
  return total;
}

}  // namespace ferrule::compiler
