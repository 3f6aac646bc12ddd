// Adds every check. `use_ranges` then takes away those that it can prove.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

constexpr int kDeepestChoice = 4;

class Checker : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// LLVM makes one access of two that differ only in their indices.
  bool check_choice(Buffer* buffer, const Linear& old, int depth) {
    if (old.terms.size() != 1 || depth == kDeepestChoice) return false;
    Value choice = old.terms.begin()->first;
    const int64_t factor = old.terms.begin()->second;
    const bool is_part = factor == buffer->unit && old.constant >= 0 && old.constant < factor;
    if (choice->op != Op::select || !(is_part || old == Linear::term(choice))) return false;
    const auto chosen = [&](int side) {
      return Linear::of(choice->args[side]) * factor + old.constant;
    };
    const auto names_element = [&](int side) {
      return choice->args[side]->op == Op::select || Axes(buffer, chosen(side)).is_plain;
    };
    if (!names_element(1) && !names_element(2)) return false;
    for (const int side : {1, 2}) {
      Value test = get(choice->args[0]);
      b.when(side == 1 ? test : b.negate(test), [&] {
        if (check_axes(buffer, chosen(side), depth + 1)) return;
        check(buffer, b.sum(renewed(chosen(side))), b.size(buffer), -1);
      });
    }
    return true;
  }

  void check(Buffer* buffer, Value index, Value extent, int64_t axis) {
    b.add({.op = Op::check, .args = {index, extent}, .number = axis, .buffer = buffer});
  }

  /// Returns false, and checks nothing, if the index does not name its axes.
  bool check_axes(Buffer* buffer, const Linear& old, int depth = 0) {
    const Axes index(buffer, old);
    if (!index.is_plain) return check_choice(buffer, old, depth);
    for (int64_t i = 0; i < std::ssize(index.axes); ++i)
      check(buffer, get(index.axes[i]->args[1]), get(index.axes[i]->args[2]), i);
    return true;
  }

  /// Clang has checked for zero, as LLVM would take that to be impossible.
  void check_division(const Node* node) {
    const Values x = get(node->args);
    Value lowest = module.constant(node->type, INT64_MIN >> (64 - bits_of(node->type)));
    Value overflows = b.both(b.equal(x[1], -1), b.equal(x[0], lowest));
    b.fail_if(overflows, "an integer division overflows" + at(node));
  }

  /// A count that comes from 32 bits, from a signed comparison, or from a longer stride cannot.
  bool may_wrap(Value count) {
    const Interval range = ranges_.of(count);
    if (range.low >= 0 && range.high <= int64_t{1} << 32) return false;
    if (ranges_.proves(ranges_.exact(count) - 1)) return false;
    if (count->op != Op::select) return true;
    Value runs = count->args[0]->op == Op::negation ? count->args[0]->args[0] : count->args[0];
    const auto is_quotient = [](const auto& term) { return term.first->op == Op::udiv; };
    return runs->op != Op::slt && none_of(Linear::of(count->args[1]).terms, is_quotient);
  }

  /// Proofs take a count to be positive, which it is not in `for (size_t i = 0; i < n - 3; ++i)`
  /// with a small `n`.
  void check_count(const Node* loop) {
    b.fail_if(b.negate(b.less(b.index(0), get(loop->loop->count))),
              "a loop starts beyond its end, or has an unsigned end that wrapped" + at(loop));
  }

  Value copy_branch(Node* branch) {
    const std::size_t facts = ranges_.facts.size();
    ranges_.assume(branch->args[0], true);
    Value copied = copy(branch);
    ranges_.facts.resize(facts);
    return copied;
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::branch) return copy_branch(node);
    if (node->loop && node->loop->count && may_wrap(node->loop->count)) check_count(node);
    // A Sum checks its own indices.
    Buffer* buffer = node->buffer;
    const bool is_checked = node->is_access() && !node->is_raw() &&
                            buffer->space != Space::sparse && buffer->role != Role::sum;
    if (is_checked && !check_axes(buffer, Linear::of(node->args[0])))
      check(buffer, get(node->args[0]), b.size(buffer), -1);
    if ((node->op == Op::sdiv || node->op == Op::srem) && node->type != Type::i128)
      check_division(node);
    return copy(node);
  }

  Ranges ranges_{kLongestExtent};
};

}  // namespace

void add_checks(Module& module) { Checker(module).run(); }

bool checks_pointer(const Node* node) {
  if (node->op == Op::fail) return node->text.starts_with(kStrays);
  return node->op == Op::check && node->number < 0 && !node->buffer->fields.empty();
}

}  // namespace ferrule::compiler
