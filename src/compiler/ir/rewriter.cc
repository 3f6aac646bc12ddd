#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {

void Rewriter::run(const Rule& rule) {
  for (Function& function : module.functions) {
    block(function.body, rule);
    function.body = b.finish();
  }
}

Value Rewriter::get(Value old) {
  if (old->is_constant()) return old;
  const auto found = values_.find(old);
  return found == values_.end() ? b.zero(old->type) : b.reach(found->second);
}

void Rewriter::block(const Block& nodes, Rule rule) {
  if (rule) rule_ = std::move(rule);
  for (Node* node : nodes) {
    b.place = node->place;
    Value value = rewrite(node);
    if (node->type != Type::none) set(node, value);
  }
}

Value Rewriter::copy(Node* node) {
  if (node->op == Op::coordinate && !coordinates.empty()) return coordinates.at(node->number);
  if (node->op == Op::branch) {
    b.when(get(node->args[0]), [&] { block(node->body); });
  } else if (node->loop) {
    copy_loop(node);
  } else {
    return copy(node, get(node->args), node->buffer);
  }
  return nullptr;
}

Value Rewriter::copy(const Node* node, Values args, Buffer* buffer) {
  return b.add({node->op, node->type, std::move(args), node->number, buffer, node->text});
}

void Rewriter::copy_loop(Node* loop) {
  Node* copy = open_copy(loop);
  block(loop->body);
  close_copy(loop, copy);
}

Node* Rewriter::open_copy(Node* loop) {
  const Loop& old = *loop->loop;
  Node* copy = b.open_loop(old.count ? get(old.count) : nullptr, old.schedule, old.reversed);
  copy->loop->width = old.width;
  start_carrying(loop, copy);
  return copy;
}

void Rewriter::start_carrying(const Node* loop, Node* copy) {
  set(loop->loop->counter, copy->loop->counter);
  for (const Carried& each : loop->loop->carried) set(each.param, b.carry(copy, get(each.init)));
}

Node* Rewriter::copy_in_chunks(Node* loop, int64_t chunk, const std::function<void(Value)>& ahead) {
  const Loop& old = *loop->loop;
  const int64_t count = old.count->number;
  Node* outer = b.open_loop(b.index((count + chunk - 1) / chunk), Schedule::serial, old.reversed);
  Value first = b.times(outer->loop->counter, chunk), steps = b.index(chunk);
  ahead(first);
  if (count % chunk != 0) steps = b.binary(Op::smin, b.minus(old.count, first), steps);
  Node* inner = b.open_loop(steps, Schedule::serial, old.reversed);
  set(old.counter, b.plus(first, inner->loop->counter));
  for (const Carried& each : old.carried) {
    Value so_far = b.carry(outer, get(each.init));
    set(each.param, b.carry(inner, each.fold == Fold::none ? so_far : get(each.init)));
  }
  block(loop->body);
  close_copy(loop, inner);
  for (std::size_t i = 0; i < old.carried.size(); ++i) {
    Carried& whole = outer->loop->carried[i];
    whole.next = get(old.carried[i].result);
    whole.fold = old.carried[i].fold;
    set(old.carried[i].result, whole.result);
  }
  b.close_loop();
  return inner;
}

void Rewriter::finish_carrying(const Node* loop) {
  for (const Carried& each : loop->loop->carried) {
    Value next = get(each.next);
    Carried& own = carried_of(get(each.param));
    own.next = next;
    own.fold = each.fold;
    if (each.extreme) own.extreme = carried_of(get(carried_of(each.extreme).param)).result;
    set(each.result, own.result);
  }
}

void Rewriter::close_copy(Node* loop, Node* copy) {
  finish_carrying(loop);
  if (loop->loop->again) copy->loop->again = get(loop->loop->again);
  b.close_loop();
}

}  // namespace ferrule::compiler
