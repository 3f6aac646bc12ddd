// Takes away the checks, comparisons and conversions that the ranges of integers decide.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

class RangeUser : public Rewriter {
 public:
  RangeUser(Module& module, int64_t longest) : Rewriter(module), ranges_(longest) {}

 private:
  std::optional<bool> decided(Op op, Value left, Value right) {
    if (left->type == Type::i128) return std::nullopt;
    const Linear x = ranges_.exact(left), y = ranges_.exact(right);
    if (op == Op::ult && !(ranges_.proves(x) && ranges_.proves(y))) return std::nullopt;
    if (ranges_.proves(y - x - 1)) return op != Op::eq;
    if (ranges_.proves(x - y - (op == Op::eq))) return false;
    return std::nullopt;
  }

  /// A minimum or a maximum, as a signed one or as one of its operands.
  Value ordered(Op op, Value left, Value right) {
    const bool is_signed = op == Op::smin || op == Op::smax,
               is_min = op == Op::smin || op == Op::umin;
    const auto is_natural = [&](Value each) { return ranges_.proves(ranges_.exact(each)); };
    if (!is_signed && !(is_natural(left) && is_natural(right))) return nullptr;
    if (const auto less = decided(Op::slt, left, right)) return *less == is_min ? left : right;
    return b.binary(is_min ? Op::smin : Op::smax, left, right);
  }

  /// A widened integer as a sum of wide ones, whose steps can then be seen.
  Value widened(Node* node) {
    Value narrow = get(node->args[0]);
    if (node->type != Type::i64 || narrow->type == Type::boolean) return nullptr;
    const Linear sum = ranges_.exact(narrow);
    if (sum.terms.contains(narrow) || (node->op == Op::zext && !ranges_.proves(sum)))
      return nullptr;
    const auto wide = [&](Value term) { return Linear::of(b.make(Op::sext, Type::i64, {term})); };
    return b.sum(sum.substituted(wide));
  }

  /// `(&x(i, 0))[k]` is `x(i, k)`, if that stays within the row.
  Value tightened(Buffer* buffer, Value index) {
    const Axes parts(buffer, index);
    if (parts.axes.empty() || parts.is_plain || buffer->unit != 1) return index;
    const Values& last = parts.axes.back()->args;
    Value column = b.plus(last[1], b.sum(parts.rest));
    // A survey must tell a pointer's check from a view's.
    const bool is_whole = parts.axes.size() == 1 && module.route != Route::survey;
    const bool stays = is_whole || ranges_.proves_below(column, ranges_.exact(last[2]));
    return stays ? b.axis(last[0], column, last[2]) : index;
  }

  Value nested(Node* node) {
    const std::size_t facts = ranges_.facts.size(), checks = checked_.size();
    if (node->op == Op::branch) ranges_.assume(get(node->args[0]), true);
    copy(node);
    ranges_.facts.resize(facts);
    checked_.resize(checks);
    const bool keeps_facts = module.functions.size() == 1 || module.route == Route::survey;
    if (node->is_failing_branch() && keeps_facts) ranges_.assume(get(node->args[0]), false);
    return nullptr;
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::branch || node->loop) return nested(node);
    Values args = get(node->args);
    if (node->op == Op::coordinate) {
      ranges_.facts.push_back(ranges_.exact(args[0]) - 1);
    } else if (node->op == Op::check) {
      if (ranges_.proves_below(args[0], ranges_.exact(args[1]))) return nullptr;
      if (contains(checked_, args)) return nullptr;
      checked_.push_back(args);
    } else if (node->compares_integers()) {
      if (const auto holds = decided(node->op, args[0], args[1])) return b.truth(*holds);
    } else if (node->is_min_or_max() && node->type != Type::i128) {
      if (Value extreme = ordered(node->op, args[0], args[1])) return extreme;
    } else if (node->op == Op::sext || node->op == Op::zext) {
      if (Value wide = widened(node)) return wide;
    } else if (node->op == Op::bit_and && node->type == Type::i64 && args[1]->is_low_mask()) {
      const bool fits = ranges_.of(args[0]).high <= args[1]->number;
      if (fits && ranges_.proves(ranges_.exact(args[0]))) return args[0];
    } else if (node->is_access()) {
      args[0] = tightened(node->buffer, args[0]);
    }
    return copy(node, args, node->buffer);
  }

  Ranges ranges_;
  std::vector<Values> checked_;  // The indices and extents that have passed, for any array.
};

}  // namespace

void use_ranges(Module& module, int64_t longest) { RangeUser(module, longest).run(); }

}  // namespace ferrule::compiler
