// The IR as text, for people and for tests.

#include <sstream>
#include <unordered_map>

#include "compiler/ir/ir.h"

namespace ferrule::compiler {
namespace {

class Printer {
 public:
  std::string run(const Module& module) {
    for (const Function& function : module.functions) {
      out_ << "function " << function.name << "\n";
      block(function.body, 1);
    }
    return out_.str();
  }

 private:
  std::string name(Value value) {
    if (!value->is_constant()) {
      return "%" + std::to_string(names_.try_emplace(value, names_.size()).first->second);
    }
    if (!is_float(value->type)) return std::to_string(value->number);
    std::ostringstream text;
    text << value->real();
    return text.str();
  }

  void block(const Block& nodes, int depth) {
    const std::string indent(std::size_t{2} * depth, ' ');
    for (Node* node : nodes) {
      out_ << indent;
      if (node->loop) {
        loop(node, depth);
        continue;
      }
      if (node->type != Type::none) out_ << name(node) << ":" << name_of(node->type) << " = ";
      out_ << info(node->op).name;
      if (!node->text.empty()) out_ << " " << node->text;
      if (node->buffer) out_ << " " << node->buffer->name;
      for (Value arg : node->args) out_ << " " << name(arg);
      if (node->number != 0) out_ << " #" << node->number;
      out_ << "\n";
      block(node->body, depth + 1);
    }
  }

  void loop(Node* node, int depth) {
    constexpr const char* kSchedules[] = {"loop", "team loop", "independent loop", "invocations",
                                          "relay"};
    constexpr const char* kFolds[] = {"last", "sum", "min", "max", "tied"};
    const Loop& loop = *node->loop;
    out_ << kSchedules[static_cast<int>(loop.schedule)] << " " << name(loop.counter);
    if (loop.count) out_ << (loop.reversed ? " down from " : " below ") << name(loop.count);
    for (const Carried& each : loop.carried) {
      if (each.fold == Fold::none) out_ << ", " << name(each.param) << " from " << name(each.init);
    }
    out_ << "\n";
    block(node->body, depth + 1);
    const std::string indent(std::size_t{2} * (depth + 1), ' ');
    for (const Carried& each : loop.carried) {
      out_ << indent << name(each.result) << " = " << kFolds[static_cast<int>(each.fold)] << " "
           << name(each.next) << "\n";
    }
    if (loop.again) out_ << indent << "again if " << name(loop.again) << "\n";
  }

  std::ostringstream out_;
  std::unordered_map<Value, std::size_t> names_;
};

}  // namespace

std::string print(const Module& module) { return Printer().run(module); }

}  // namespace ferrule::compiler
