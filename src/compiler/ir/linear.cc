#include "compiler/ir/linear.h"

namespace ferrule::compiler {
namespace {

constexpr int kMostSteps = 24;
// A term with a larger factor may be meant to wrap.
constexpr int64_t kLargestUnwrapped = int64_t{1} << 24;

int64_t wrapping(int64_t sum, int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(sum) +
                              static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

/// Returns false if that takes more than `steps`.
bool collect(Linear& sum, Value value, int64_t factor, int& steps) {
  if (--steps < 0) return false;
  if (value->op == Op::add || value->op == Op::sub) {
    return collect(sum, value->args[0], factor, steps) &&
           collect(sum, value->args[1], wrapping(0, factor, value->op == Op::add ? 1 : -1), steps);
  }
  if (value->op == Op::mul && value->args[1]->is_constant()) {
    return collect(sum, value->args[0], wrapping(0, factor, value->args[1]->number), steps);
  }
  sum.add(value->is_constant() ? value->number : Linear::term(value), factor);
  return true;
}

}  // namespace

Linear Linear::of(Value value) {
  Linear sum;
  if (int steps = kMostSteps; collect(sum, value, 1, steps)) return sum;
  return term(value);
}

Linear Linear::unwrapped(Value value) {
  const auto is_wide = [](Value each) {
    return each->type == Type::i32 || each->type == Type::i64;
  };
  const bool converts = value->changes_width();
  if (converts && is_wide(value) && is_wide(value->args[0])) return unwrapped(value->args[0]);
  if (value->op == Op::axis && value->args[0]->is_zero()) return unwrapped(value->args[1]);
  const Linear sum = Linear::of(value);
  const auto is_huge = [](const auto& term) {
    return term.second > kLargestUnwrapped || term.second < -kLargestUnwrapped;
  };
  if (sum.is_constant()) return sum.constant;
  if (!is_wide(value) || sum.terms.contains(value) || any_of(sum.terms, is_huge))
    return Linear::term(value);
  return sum.substituted(unwrapped);
}

Linear Linear::substituted(const std::function<Linear(Value)>& sum_for) const {
  Linear whole(constant);
  for (const auto& [term, coefficient] : terms) whole.add(sum_for(term), coefficient);
  return whole;
}

Linear& Linear::add(const Linear& other, int64_t factor) {
  constant = wrapping(constant, factor, other.constant);
  for (const auto& [value, coefficient] : other.terms) {
    int64_t& own = terms[value];
    own = wrapping(own, factor, coefficient);
    if (own == 0) terms.erase(value);
  }
  return *this;
}

int64_t Linear::take(Value value) {
  const auto found = terms.extract(value);
  return found ? found.mapped() : 0;
}

bool Linear::is_invariant_in(const Node* loop) const {
  return none_of(terms, [&](const auto& term) { return is_inside(term.first, loop); });
}

}  // namespace ferrule::compiler
