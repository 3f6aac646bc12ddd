// The IR as text, for people and for tests.

#include <sstream>

#include "compiler/ir/ir.h"

namespace ferrule::compiler {
namespace {

struct Printer {
  std::string name(Value value) {
    if (!value->is_constant()) {
      return "%" + std::to_string(names.try_emplace(value, names.size()).first->second);
    }
    if (!is_float(value->type)) return std::to_string(value->number);
    std::ostringstream text;
    text << value->real();
    return text.str();
  }

  void block(const Block& nodes, int depth) {
    const std::string indent(std::size_t{2} * depth, ' ');
    for (Node* node : nodes) {
      out << indent;
      if (node->loop) {
        loop(node, depth);
        continue;
      }
      if (node->type != Type::none) out << name(node) << ":" << name_of(node->type) << " = ";
      out << info(node->op).name;
      if (!node->text.empty()) out << " " << node->text;
      if (node->buffer) out << " " << node->buffer->name;
      for (Value arg : node->args) out << " " << name(arg);
      if (node->number != 0) out << " #" << node->number;
      out << "\n";
      block(node->body, depth + 1);
    }
  }

  void loop(Node* node, int depth) {
    constexpr const char* kSchedules[] = {"loop", "team loop", "independent loop", "invocations",
                                          "relay"};
    constexpr const char* kFolds[] = {"last", "sum", "min", "max", "tied"};
    const Loop& loop = *node->loop;
    out << kSchedules[static_cast<int>(loop.schedule)] << " " << name(loop.counter);
    if (loop.count) out << (loop.reversed ? " down from " : " below ") << name(loop.count);
    for (const Carried& each : loop.carried) {
      if (each.fold == Fold::none) out << ", " << name(each.param) << " from " << name(each.init);
    }
    out << "\n";
    block(node->body, depth + 1);
    const std::string indent(std::size_t{2} * (depth + 1), ' ');
    for (const Carried& each : loop.carried) {
      out << indent << name(each.result) << " = " << kFolds[static_cast<int>(each.fold)] << " "
          << name(each.next) << "\n";
    }
    if (loop.again) out << indent << "again if " << name(loop.again) << "\n";
  }

  std::ostringstream out;
  std::unordered_map<Value, std::size_t> names;
};

}  // namespace

std::string print(const Module& module) {
  Printer printer;
  for (const Function& function : module.functions) {
    printer.out << "function " << function.name << "\n";
    printer.block(function.body, 1);
  }
  return printer.out.str();
}

}  // namespace ferrule::compiler
