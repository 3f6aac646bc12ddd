// Adds every check. `use_ranges` then takes away those that it can prove.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

constexpr int kMostChoices = 256;  // Of one access.

/// The choice that is all that varies in an index, if there is one. It may be among bytes.
Value choice_in(Value index) {
  const Linear sum = Linear::of(index);
  if (sum.terms.size() != 1) return nullptr;
  Value term = sum.terms.begin()->first;
  if (term->op == Op::exact_div) return choice_in(term->args[0]);
  const auto ends = [](Value each) {
    return each->op != Op::select && (each->op < Op::add || each->op > Op::mul);
  };
  const bool is_of_elements =
      term->op == Op::select && has_op(sources_of(term, INT32_MAX, ends), Op::axis);
  return is_of_elements ? term : nullptr;
}

class Checker : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// The index, where its choice falls on one side.
  Value chosen(Value index, int side) {
    return b.sum(Linear::of(index).substituted([&](Value term) {
      if (term->op == Op::select) return Linear::of(term->args[side]);
      return Linear::of(b.exact_div(chosen(term->args[0], side), term->number));
    }));
  }

  /// LLVM makes one access of several that differ only in their indices. This calls `use` with each
  /// of those, in a branch of its own.
  void for_choices(Value index, const std::function<void(Value)>& use) {
    Value choice = choice_in(index);
    if (!choice || ++choices_ > kMostChoices) return use(index);
    b.when(choice->args[0], [&] { for_choices(chosen(index, 1), use); });
    b.when(b.negate(choice->args[0]), [&] { for_choices(chosen(index, 2), use); });
  }

  void check(Buffer* buffer, Value index, Value extent, int64_t axis) {
    b.add({.op = Op::check, .args = {index, extent}, .number = axis, .buffer = buffer});
  }

  /// Checks `axis` and those ahead of it, as far as the index names them.
  void check_axes(Buffer* buffer, Value index, int64_t axis) {
    for_choices(index, [&](Value each) {
      if (each->op != Op::axis || axis < 0) return;
      check_axes(buffer, each->args[0], axis - 1);
      check(buffer, each->args[1], each->args[2], axis);
    });
  }

  void check_element(Buffer* buffer, Value index) {
    const Linear sum = Linear::of(index);
    if (sum.terms.size() == 1 && sum.terms.begin()->second == buffer->unit && sum.constant >= 0 &&
        sum.constant < buffer->unit && sum.terms.begin()->first->op == Op::axis) {
      check_axes(buffer, sum.terms.begin()->first,
                 std::max<int64_t>(std::ssize(buffer->dims), 1) - 1);
    }
    if (!Axes(buffer, sum).is_plain) check(buffer, index, b.size(buffer), -1);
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
    choices_ = 0;
    if (is_checked)
      for_choices(get(node->args[0]), [&](Value each) { check_element(buffer, each); });
    if ((node->op == Op::sdiv || node->op == Op::srem) && node->type != Type::i128)
      check_division(node);
    return copy(node);
  }

  int choices_ = 0;
  Ranges ranges_{kLongestExtent};
};

}  // namespace

void add_checks(Module& module) { Checker(module).run(); }

bool checks_pointer(const Node* node) {
  if (node->op == Op::fail) return node->text.starts_with(kStrays);
  return node->op == Op::check && node->number < 0 && !node->buffer->fields.empty();
}

}  // namespace ferrule::compiler
