// Adds every check. `use_ranges` then takes away those that it can prove.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/safety.h"

namespace ferrule::compiler {
namespace {

constexpr int kDeepestChoice = 4;

class Checker : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// LLVM makes one access of two that differ only in their indices.
  bool check_choice(Buffer* buffer, Value old, int depth) {
    Linear rest = Linear::of(old);
    if (rest.terms.size() != 1 || depth == kDeepestChoice) return false;
    const auto [choice, factor] = *rest.terms.begin();
    if (choice->op != Op::select || factor != 1 || rest.constant != 0) return false;
    const auto names_element = [&](Value index) {
      return index->op == Op::select || Axes(buffer, index).is_plain;
    };
    if (!names_element(choice->args[1]) && !names_element(choice->args[2])) return false;
    for (const int side : {1, 2}) {
      Value test = get(choice->args[0]), index = choice->args[side];
      b.when(side == 1 ? test : b.negate(test), [&] { check_index(buffer, index, depth + 1); });
    }
    return true;
  }

  void check_index(Buffer* buffer, Value old, int depth = 0) {
    const auto check = [&](Value index, Value extent, int64_t axis) {
      b.add({.op = Op::check, .args = {index, extent}, .number = axis, .buffer = buffer});
    };
    const Axes index(buffer, old);
    for (int64_t i = 0; index.is_plain && i < std::ssize(index.axes); ++i) {
      check(get(index.axes[i]->args[1]), get(index.axes[i]->args[2]), i);
    }
    if (!index.is_plain && !check_choice(buffer, old, depth)) check(get(old), b.size(buffer), -1);
  }

  /// Clang has checked for zero, as LLVM would take that to be impossible.
  void check_division(const Node* node) {
    const Values x = get(node->args);
    Value lowest = module.constant(node->type, INT64_MIN >> (64 - bits_of(node->type)));
    Value overflows = b.binary(Op::bit_and, b.compare(Op::eq, x[1], b.number(x[1], -1)),
                               b.compare(Op::eq, x[0], lowest));
    b.when(overflows, [&] { b.fail("an integer division overflows" + at(node)); });
  }

  Value rewrite(Node* node) override {
    // A Sum checks its own indices.
    Buffer* buffer = node->is_access() ? node->buffer : nullptr;
    if (buffer && buffer->space != Space::raw && buffer->space != Space::sparse &&
        buffer->role != Role::sum)
      check_index(buffer, node->args[0]);
    if ((node->op == Op::sdiv || node->op == Op::srem) && node->type != Type::i128)
      check_division(node);
    return copy(node);
  }
};

}  // namespace

void add_checks(Module& module) { Checker(module).run(); }

}  // namespace ferrule::compiler
