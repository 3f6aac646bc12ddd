#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {

void Rewriter::run() {
  for (Function& function : module.functions) {
    block(function.body);
    function.body = b.finish();
  }
}

Value Rewriter::get(Value old) {
  if (old->is_constant()) return old;
  const auto found = values_.find(old);
  return found == values_.end() ? b.zero(old->type) : b.reach(found->second);
}

Values Rewriter::get(const Values& olds) {
  Values values;
  for (Value old : olds) values.push_back(get(old));
  return values;
}

void Rewriter::block(const Block& nodes) {
  for (Node* node : nodes) {
    b.place = node->place;
    Value value = rewrite(node);
    if (node->type != Type::none) set(node, value);
  }
}

Value Rewriter::copy(Node* node) {
  if (node->op == Op::branch) {
    b.when(get(node->args[0]), [&] { block(node->body); });
  } else if (node->loop) {
    Node* loop = open_copy(node);
    block(node->body);
    close_copy(node, loop);
  } else {
    return copy(node, get(node->args), node->buffer);
  }
  return nullptr;
}

Value Rewriter::copy(const Node* node, Values args, Buffer* buffer) {
  return b.add({node->op, node->type, std::move(args), node->number, buffer, node->text});
}

Node* Rewriter::open_copy(Node* loop) {
  const Loop& old = *loop->loop;
  Node* copy = b.open_loop(old.count ? get(old.count) : nullptr, old.schedule, old.reversed);
  copy->loop->width = old.width;
  set(old.counter, copy->loop->counter);
  for (const Carried& each : old.carried) set(each.param, b.carry(copy, get(each.init)));
  return copy;
}

void Rewriter::close_copy(Node* loop, Node* copy) {
  const Loop& old = *loop->loop;
  std::vector<Carried>& carried = copy->loop->carried;
  for (std::size_t i = 0; i < old.carried.size(); ++i) {
    const Carried& each = old.carried[i];
    carried[i].next = get(each.next);
    carried[i].fold = each.fold;
    if (each.extreme) carried[i].extreme = carried[each.extreme->number].result;
    set(each.result, carried[i].result);
  }
  if (old.again) copy->loop->again = get(old.again);
  b.close_loop();
}

}  // namespace ferrule::compiler
