#include "compiler/passes/apart.h"

#include <numeric>

namespace ferrule::compiler {
namespace {

constexpr int kRounds = 3, kDeepestSame = 4;
constexpr int64_t kWidestRadix = int64_t{1} << 24;

Linear unwrapped(Value value) { return Linear::unwrapped(value); }

Linear unwrapped(const Linear& sum) { return sum.substituted(Linear::unwrapped); }

/// Null unless the sum is just one value.
Value as_value(const Linear& sum) {
  Value first = sum.is_constant() ? nullptr : sum.terms.begin()->first;
  return first && sum == Linear::term(first) ? first : nullptr;
}

/// The quotient or the remainder of a division, which may be by shifting or masking.
struct Division {
  Linear dividend, divisor;
  bool is_remainder, truncates = false;  // Towards zero, where a mask rounds down.
};

std::optional<Division> division_of(Value value) {
  if (value->args.size() != 2 || !is_integer(value->type)) return std::nullopt;
  Value left = value->args[0], right = value->args[1];
  const bool truncates = value->op == Op::sdiv || value->op == Op::srem;
  if (value->is_division())
    return Division{unwrapped(left), unwrapped(right), value->op >= Op::srem, truncates};
  const int64_t number = right->is_constant() ? right->number : -1;
  if (number < 0 || number > kWidestRadix) return std::nullopt;
  if (value->op == Op::bit_and && std::has_single_bit(static_cast<uint64_t>(number) + 1))
    return Division{unwrapped(left), number + 1, true};
  if ((value->op == Op::lshr || value->op == Op::ashr) && number < 31)
    return Division{unwrapped(left), int64_t{1} << number, false};
  return std::nullopt;
}

/// Whether `quotient` goes with `remainder`, as `i / w` with `i % w`, or `i / (h * w)` with
/// `i / w % h`.
bool is_quotient_for(const Division& quotient, const Division& remainder) {
  if (quotient.is_remainder || (quotient.truncates && !remainder.truncates)) return false;
  if (quotient.dividend == remainder.dividend) return quotient.divisor == remainder.divisor;
  Value dividend = as_value(remainder.dividend);
  const auto inner = dividend ? division_of(dividend) : std::nullopt;
  if (!inner || inner->is_remainder || inner->dividend != quotient.dividend) return false;
  const Linear &first = inner->divisor, &second = remainder.divisor;
  if (first.is_constant()) return quotient.divisor == second * first.constant;
  if (second.is_constant()) return quotient.divisor == first * second.constant;
  Value product = as_value(quotient.divisor);
  if (!product || product->op != Op::mul) return false;
  const Linear left = unwrapped(product->args[0]), right = unwrapped(product->args[1]);
  return (left == first && right == second) || (left == second && right == first);
}

}  // namespace

/// Supposes that one worker's access `a` and another's access `b` meet, and draws conclusions.
class Workers::Meeting {
 public:
  Meeting(Workers& workers, const Site& a, const Site& b) : workers_(workers), a_(a), b_(b) {
    equations_.emplace_back(unwrapped(a.flat), unwrapped(b.flat));
    for (std::size_t i = 0; i < a.axes.size() && !b.axes.empty(); ++i)
      equations_.emplace_back(unwrapped(a.axes[i]), unwrapped(b.axes[i]));
  }

  bool is_impossible() {
    const auto is_separate = [&](const auto& each) {
      return lies_below(a_, each.first, b_, each.second) ||
             lies_below(b_, each.second, a_, each.first);
    };
    std::vector<std::pair<Linear, Linear>> indices = equations_;
    // A diagonal may part them too. The axes lie between the whole index and a number's part.
    for (std::size_t i = 2; i + 1 < equations_.size(); ++i) {
      const auto &row = equations_[i - 1], &column = equations_[i];
      indices.emplace_back(row.first - column.first, row.second - column.second);
    }
    for (const Linear& first : guards(a_)) {
      for (const Linear& second : guards(b_)) equations_.emplace_back(first, second);
    }
    for (int round = 0; round < kRounds; ++round) {
      for (const auto& [first, second] : equations_) equate(first, second);
      undo_divisions();
      const auto is_own = [&](Value id) { return gap_of(id) == 0; };
      if (is_absurd_ || all_of(workers_.ids_, is_own)) return true;
    }
    return any_of(indices, is_separate);
  }

 private:
  /// What a site's branches fix: sums that are zero there.
  std::vector<Linear> guards(const Site& site) {
    std::vector<Linear> zeros;
    const std::function<void(Value, bool)> visit = [&](Value test, bool holds) {
      if (test->op == Op::negation) return visit(test->args[0], !holds);
      if (test->op == (holds ? Op::bit_and : Op::bit_or) && zeros.size() < 8) {
        visit(test->args[0], holds);
        return visit(test->args[1], holds);
      }
      if (test->op != Op::eq) return;
      const Interval range = workers_.ranges_.of(test->args[0]);
      if (holds) {
        zeros.push_back(unwrapped(test->args[0]) - unwrapped(test->args[1]));
      } else if (test->args[1]->is_zero() && range.low == 0 && range.high == 1) {
        zeros.push_back(unwrapped(test->args[0]) - 1);
      }
    };
    for (Value test : site.tests) visit(test, true);
    return zeros;
  }

  bool proves(const Site& site, const Linear& sum) {
    Ranges& ranges = workers_.ranges_;
    ranges.facts.clear();
    for (Value test : site.tests) ranges.assume(test, true);
    // An `int` keyword is the low half of a static value, which is what `sum` has in its place.
    for (Linear& fact : ranges.facts) {
      for (const auto& [term, coefficient] : std::map(fact.terms)) {
        if (term->op == Op::trunc && term->args[0]->op == Op::static_value)
          fact.add(unwrapped(term) - Linear::term(term), coefficient);
      }
    }
    return ranges.proves(sum);
  }

  /// Whether something common parts the two: the start of `high`, or the end of `low`.
  bool lies_below(const Site& under, const Linear& low, const Site& over, const Linear& high) {
    Linear border = high;
    std::erase_if(border.terms, [&](const auto& term) { return !workers_.is_common(term.first); });
    if (proves(over, high - border) && proves(under, border - low - 1)) return true;
    border = low + 1;
    for (const auto& [term, coefficient] : low.terms) {
      if (workers_.is_common(term)) continue;
      Value end = term->op == Op::coordinate ? term->args[0]
                  : term->op == Op::counter  ? term->owner->loop->count
                                             : nullptr;
      if (!end || !workers_.is_common(end)) return false;
      border.take(term);
      if (coefficient > 0) border.add(unwrapped(end) - 1, coefficient);
    }
    return proves(over, high - border);
  }

  /// How much larger a value is for the first worker, if that is known.
  std::optional<int64_t> gap_of(Value value, int depth = 0) {
    if (const auto found = gaps_.find(value); found != gaps_.end()) return found->second;
    if (workers_.is_common(value)) return 0;
    if (!value->is_function() || value->args.empty() || value->op == Op::coordinate ||
        depth == kDeepestSame)
      return std::nullopt;
    const auto is_same = [&](Value arg) { return gap_of(arg, depth + 1) == 0; };
    return all_of(value->args, is_same) ? std::optional(0) : std::nullopt;
  }

  /// Draws what follows if `first`, for the first worker, equals `second` for the other.
  void equate(Linear first, Linear second) {
    for (const auto& [term, coefficient] : std::map(first.terms)) {
      const auto other = second.terms.find(term);
      const auto gap = gap_of(term);
      if (other == second.terms.end() || other->second != coefficient || !gap) continue;
      first.constant += first.take(term) * *gap;
      second.take(term);
    }
    int64_t unit = 0;
    for (const Linear* side : {&first, &second}) {
      for (const auto& term : side->terms) unit = std::gcd(unit, term.second);
    }
    const int64_t difference = second.constant - first.constant;
    if (std::abs(difference) > kLongestUsual) return;
    if (unit == 0 ? difference != 0 : difference % unit != 0) {
      is_absurd_ = true;
    } else if (first.terms.size() == 1 && first.terms == second.terms) {
      const auto [term, coefficient] = *first.terms.begin();
      gaps_[term] = difference / coefficient;
    }
    for (const auto& [term, coefficient] : first.terms) {
      if (!is_absurd_ && split(first, second, term, coefficient)) return;
    }
  }

  /// `row * width + column` gives both parts, where each column is below the width.
  bool split(Linear first, Linear second, Value term, int64_t coefficient) {
    if (first.take(term) != second.take(term)) return false;
    Linear row = Linear::term(term), width = std::abs(coefficient);
    if (term->op == Op::mul) {
      const bool is_first = workers_.is_common(term->args[0]);
      if (!is_first && !workers_.is_common(term->args[1])) return false;
      row = unwrapped(term->args[is_first]);
      width = unwrapped(term->args[!is_first]) * std::abs(coefficient);
    } else if (first.is_constant() && second.is_constant()) {
      return false;
    }
    const auto fits = [&](int64_t start) {
      return proves(a_, first - start) && proves(a_, width + start - first - 1) &&
             proves(b_, second - start) && proves(b_, width + start - second - 1);
    };
    if (!fits(0) && !fits(std::min(first.constant, second.constant))) return false;
    equate(row, row);
    equate(first, second);
    return true;
  }

  /// A quotient and its remainder give their dividend, and one remainder means a whole step.
  void undo_divisions() {
    std::vector<Division> same;
    for (const auto& [value, gap] : std::map(gaps_)) {
      const auto division = gap == 0 ? division_of(value) : std::nullopt;
      if (division && gap_in(division->divisor, false) == 0) same.push_back(*division);
    }
    for (const Division& each : same) {
      if (!each.is_remainder) continue;
      const auto is_quotient = [&](const Division& other) { return is_quotient_for(other, each); };
      if (any_of(same, is_quotient)) equate(each.dividend, each.dividend);
      const int64_t modulus = each.divisor.is_constant() ? each.divisor.constant : 0;
      if (modulus > 0 && gap_in(each.dividend, modulus == 2).value_or(0) % modulus != 0)
        is_absurd_ = true;
    }
  }

  /// Where only the lowest bit counts, an exclusive or is a sum.
  std::optional<int64_t> gap_in(const Linear& sum, bool lowest_bit) {
    int64_t total = 0;
    for (const auto& [term, coefficient] : sum.terms) {
      const auto gap = lowest_bit && term->op == Op::bit_xor
                           ? gap_in(unwrapped(term->args[0]) + unwrapped(term->args[1]), true)
                           : gap_of(term);
      if (!gap) return std::nullopt;
      total += *gap * coefficient;
    }
    return total;
  }

  Workers& workers_;
  const Site &a_, &b_;
  std::vector<std::pair<Linear, Linear>> equations_;
  std::map<Value, int64_t, ById> gaps_;
  bool is_absurd_ = false;
};

bool Workers::are_apart(const Site& a, const Site& b) {
  return a.in_kernel && b.in_kernel && Meeting(*this, a, b).is_impossible();
}

bool Workers::is_common(Value value) {
  if (value->is_constant() || (loop_ && !is_inside(value, loop_))) return true;
  if (value->owner || value->op == Op::coordinate || !value->is_function()) return false;
  if (const auto found = common_.find(value); found != common_.end()) return found->second;
  return common_[value] = all_of(value->args, [&](Value arg) { return is_common(arg); });
}

}  // namespace ferrule::compiler
