// Checks the rules of the IR: operands come first, are in scope, and have the right types.

#include "compiler/ir/ir.h"

namespace ferrule::compiler {
namespace {

bool fits(char letter, const Node* node, Type type) {
  switch (letter) {
    case 't':
      return type == node->type;
    case 'b':
      return type == Type::boolean;
    case 'l':
      return type == Type::i64;
    case 'i':
      return is_integer(type);
    case 'f':
      return is_float(type);
    case '=':
      return type == node->args[0]->type;
    default:
      return type != Type::none;
  }
}

class Verifier {
 public:
  explicit Verifier(const Module& module) : defined_(module.node_count()) {}

  void block(const Block& nodes, const Node* scope) {
    for (const Node* node : nodes) {
      require(node->scope == scope, node, "lies in another loop than it says");
      require(!defined_[node->id], node, "stands twice");
      for (const Node* arg : node->args) use(arg, node, scope);
      types(node);
      if (node->loop) {
        loop(node);
      } else {
        block(node->body, scope);
      }
      defined_[node->id] = true;
    }
  }

 private:
  static void require(bool holds, const Node* node, const char* otherwise) {
    if (!holds) throw std::logic_error(std::string(info(node->op).name) + " " + otherwise);
  }

  void use(const Node* value, const Node* user, const Node* scope) const {
    require(value != nullptr, user, "lacks an operand");
    if (value->is_constant()) return;
    require(defined_[value->id], user, "uses a value before it is computed");
    while (scope && scope != value->scope) scope = scope->scope;
    require(scope == value->scope, user, "uses a value from inside a loop");
  }

  static void types(const Node* node) {
    std::string_view letters = info(node->op).operands;
    const bool is_open = letters.ends_with('*');
    letters.remove_suffix(is_open);
    require(is_open ? node->args.size() >= letters.size() : node->args.size() == letters.size(),
            node, "has the wrong number of operands");
    for (std::size_t i = 0; i < letters.size(); ++i) {
      require(fits(letters[i], node, node->args[i]->type), node, "has an operand of a wrong type");
    }
    require(!is_short_float(node->type), node, "has a type that is only for storage");
  }

  void loop(const Node* node) {
    const Loop& loop = *node->loop;
    require(!loop.count != !loop.again, node, "needs a count or a condition");
    if (loop.count) use(loop.count, node, node->scope);
    defined_[loop.counter->id] = true;
    for (const Carried& each : loop.carried) {
      use(each.init, node, node->scope);
      defined_[each.param->id] = each.fold == Fold::none;
      const bool is_in_turn = loop.schedule == Schedule::serial || loop.schedule == Schedule::relay;
      require(each.fold != Fold::none || is_in_turn, node, "is parallel, but carries a value");
    }
    block(node->body, node);
    if (loop.again) use(loop.again, node, node);
    for (const Carried& each : loop.carried) {
      use(each.next, node, node);
      require(each.init->type == each.next->type && each.result->type == each.next->type, node,
              "carries values of two types");
      require(&carried_of(each.result) == &each, node, "has a result out of place");
    }
    for (const Carried& each : loop.carried) defined_[each.result->id] = true;
  }

  std::vector<bool> defined_;
};

}  // namespace

void verify(const Module& module) {
  for (const Function& function : module.functions) Verifier(module).block(function.body, nullptr);
}

}  // namespace ferrule::compiler
