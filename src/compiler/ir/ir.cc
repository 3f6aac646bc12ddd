#include "compiler/ir/ir.h"

namespace ferrule::compiler {

int64_t Loop::fixed_count() const { return count && count->is_constant() ? count->number : 0; }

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

std::vector<int64_t> Module::lengths(const std::vector<int>& slots) const {
  return mapped(slots, [&](int slot) { return extents[slot].left; });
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

Node* find_node(const Block& block, const std::function<bool(Node*)>& test) {
  for (Node* node : block) {
    if (Node* found = test(node) ? node : find_node(node->body, test)) return found;
  }
  return nullptr;
}

int count_nodes(const Block& block) {
  int count = 0;
  walk(block, [&](Node*) { ++count; });
  return count;
}

Values parents_of(const Module& module) {
  Values parents(module.node_count());
  walk(module, [&](Node* node) {
    for (const Node* each : node->body) parents[each->id] = node;
  });
  return parents;
}

Values operands_of(const Node* node) {
  Values operands = node->args;
  if (!node->loop) return operands;
  operands.push_back(node->loop->count ? node->loop->count : node->loop->again);
  for (const Carried& carried : node->loop->carried) {
    operands.insert(operands.end(), {carried.init, carried.next});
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

Values sources_of(Value value, int depth, const std::function<bool(Value)>& ends) {
  Values sources = {value};
  std::unordered_set<Value> seen = {value};
  for (std::size_t next = 0; depth > 0 && next < sources.size(); --depth) {
    for (const std::size_t end = sources.size(); next < end; ++next) {
      if (ends && ends(sources[next])) continue;
      std::ranges::copy_if(sources[next]->args, std::back_inserter(sources),
                           [&](Value arg) { return seen.insert(arg).second; });
    }
  }
  return sources;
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

Type stored_type(const Buffer* buffer) {
  return buffer->space == Space::argument ? buffer->stored : buffer->type;
}

std::optional<int64_t> fixed_size(const Module& module, const Buffer& buffer) {
  int64_t size = buffer.count;
  for (const int slot : buffer.dims) {
    if (module.extents.at(slot).op != 'c') return std::nullopt;
    size *= module.extents[slot].left;
  }
  return size;
}

std::set<Buffer*, ById> buffers_used(const Module& module) {
  std::set<Buffer*, ById> used;
  const std::function<void(Buffer*)> use = [&](Buffer* buffer) {
    if (!used.insert(buffer).second) return;
    for (const auto& link : buffer->links) use(link.second);
  };
  walk(module, [&](Node* node) {
    if (node->buffer && node->op != Op::check) use(node->buffer);
  });
  return used;
}

}  // namespace ferrule::compiler
