#include "compiler/ir/ir.h"

#include <bit>

namespace ferrule::compiler {

int bytes_of(Type type) {
  constexpr int kBytes[] = {0, 1, 1, 2, 4, 8, 16, 2, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}

Type integer_type(int bits) {
  for (const Type type : {Type::i8, Type::i16, Type::i32, Type::i64}) {
    if (bits <= bits_of(type)) return type;
  }
  return Type::i128;
}

std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"void", "bool", "i8",   "i16", "i32", "i64",
                                         "i128", "f16",  "bf16", "f32", "f64"};
  return kNames[static_cast<int>(type)];
}

const OpInfo& info(Op op) {
#define FERRULE_OP(name, operands, purity) {#name, operands, Purity::purity},
  static constexpr OpInfo kOps[] = {FERRULE_EACH_OP(FERRULE_OP)};
#undef FERRULE_OP
  return kOps[static_cast<int>(op)];
}

double Node::real() const { return std::bit_cast<double>(number); }

Node* Module::add(Node node) {
  node.id = node_count();
  return &nodes_.emplace_back(std::move(node));
}

Buffer* Module::add(Buffer buffer) {
  buffer.id = static_cast<int>(buffers.size());
  return &buffers.emplace_back(std::move(buffer));
}

Buffer* Module::raw() {
  const auto found = std::ranges::find(buffers, Space::raw, &Buffer::space);
  return found != buffers.end() ? &*found : add(Buffer{.name = "memory", .space = Space::raw});
}

Value Module::constant(Type type, int64_t number) {
  if (type == Type::boolean) {
    number &= 1;
  } else if (is_integer(type) && bits_of(type) < 64) {
    const int unused = 64 - bits_of(type);
    number = static_cast<int64_t>(static_cast<uint64_t>(number) << unused) >> unused;
  }
  Value& known = constants_[{type, number}];
  if (!known) known = add(Node{.op = Op::constant, .type = type, .number = number});
  return known;
}

Value Module::real(Type type, double value) {
  if (type == Type::f32) value = static_cast<float>(value);
  return constant(type, std::bit_cast<int64_t>(value));
}

void walk(const Block& block, const std::function<void(Node*)>& visit) {
  for (Node* node : block) {
    visit(node);
    walk(node->body, visit);
  }
}

void walk(const Module& module, const std::function<void(Node*)>& visit) {
  for (const Function& function : module.functions) walk(function.body, visit);
}

bool any_node(const Block& block, const std::function<bool(Node*)>& test) {
  return std::ranges::any_of(block,
                             [&](Node* node) { return test(node) || any_node(node->body, test); });
}

int count_nodes(const Block& block) {
  int count = 0;
  walk(block, [&](Node*) { ++count; });
  return count;
}

Values operands_of(const Node* node) {
  Values operands = node->args;
  if (!node->loop) return operands;
  operands.push_back(node->loop->count ? node->loop->count : node->loop->again);
  for (const Carried& carried : node->loop->carried) {
    operands.push_back(carried.init);
    operands.push_back(carried.next);
  }
  return operands;
}

std::vector<int> count_uses(const Module& module) {
  std::vector<int> uses(module.node_count());
  walk(module, [&](Node* node) {
    for (Value operand : operands_of(node)) ++uses[operand->id];
  });
  return uses;
}

Carried& carried_of(const Node* value) { return value->owner->loop->carried.at(value->number); }

Value coordinate_of(Module& module, int axis) {
  for (Node* node : module.kernel()) {
    if (node->op == Op::coordinate && node->number == axis) return node;
  }
  return module.add({.op = Op::coordinate,
                     .type = Type::i64,
                     .args = {module.constant(Type::i64, INT64_MAX)},
                     .number = axis});
}

std::string at(const Node* node) {
  return node->place.empty() ? "" : " at " + std::string(node->place);
}

bool is_inside(const Node* value, const Node* loop) {
  const Node* scope = value->scope;
  while (scope && scope->depth > loop->depth) scope = scope->scope;
  return scope == loop;
}

}  // namespace ferrule::compiler
