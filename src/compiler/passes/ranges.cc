#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

constexpr int kMostSteps = 150;
constexpr std::size_t kLongestTable = 1024;
constexpr int64_t kLargestFactor = 1 << 20;

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval product(const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

/// Of the entries of a short table of integers, such as a stencil's offsets.
Interval entries_of(const Buffer& table) {
  const int width = bytes_of(table.type), spare = 64 - 8 * width;
  if (!is_integer(table.type) || spare < 0 || table.bytes.size() > kLongestTable ||
      !table.links.empty())
    return Interval::of(table.type);
  Interval all{0, 0};
  for (std::size_t at = 0; at < table.bytes.size(); at += width) {
    int64_t entry = 0;
    table.bytes.copy(reinterpret_cast<char*>(&entry), width, at);
    all = hull(all, {entry << spare >> spare, entry << spare >> spare});
  }
  return all;
}

/// Whether sums of a few of these stay far from overflow.
bool is_modest(const Linear& sum) {
  const auto is_small = [](const auto& term) {
    return kLargestFactor > term.second && term.second > -kLargestFactor;
  };
  return sum.constant < int64_t{1} << 56 && sum.constant > -(int64_t{1} << 56) &&
         all_of(sum.terms, is_small);
}

/// All else is bounded by the extents, so they come last.
Value innermost(const Linear& sum) {
  const auto found = std::find_if(sum.terms.rbegin(), sum.terms.rend(),
                                  [](const auto& term) { return term.first->op != Op::extent; });
  return (found == sum.terms.rend() ? sum.terms.rbegin() : found)->first;
}

}  // namespace

Interval Interval::of(Type type) {
  if (type == Type::boolean) return {0, 1};
  const __int128 half = __int128{1} << (std::min(bits_of(type), 64) - 1);
  return {-half, half - 1};
}

Interval Ranges::of(Value value) {
  if (value->is_constant()) return {value->number, value->number};
  const auto found = known_.find(value);
  if (found != known_.end()) return found->second;
  const Interval interval = computed(value);
  return known_[value] = interval.fits(value->type) ? interval : Interval::of(value->type);
}

Interval Ranges::of(const Linear& sum) {
  Interval total{sum.constant, sum.constant};
  if (!is_modest(sum)) return {-(__int128{1} << 100), __int128{1} << 100};
  for (const auto& [value, coefficient] : sum.terms) {
    const Interval term = product(of(value), {coefficient, coefficient});
    total = {total.low + term.low, total.high + term.high};
  }
  return total;
}

Interval Ranges::computed(Value value) {
  const Interval any = Interval::of(value->type);
  if (value->op == Op::extent || value->op == Op::text_size) return {0, longest_};
  if (value->op == Op::coordinate)
    return {0, std::clamp<__int128>(of(value->args[0]).high - 1, 0, longest_ - 1)};
  if (value->op == Op::range) return {0, kLongestExtent};
  if (value->op == Op::counter) {
    Value count = value->owner->loop->count;
    return {0, count ? std::max<__int128>(of(count).high - 1, 0) : kLongestExtent};
  }
  const bool is_entry =
      value->op == Op::load && value->buffer && value->buffer->space == Space::constant;
  if (is_entry && value->type == value->buffer->type) return entries_of(*value->buffer);
  const Values& args = value->args;
  const auto is_wide = [](Value each) { return each->type == Type::i128 || is_float(each->type); };
  if (args.empty() || is_wide(value) || any_of(args, is_wide)) return any;
  const Interval a = of(args[0]), b = of(args.back());
  const bool are_natural = a.low >= 0 && b.low >= 0;
  // clang-format off
  switch (value->op) {
    case Op::add: return {a.low + b.low, a.high + b.high};
    case Op::sub: return {a.low - b.high, a.high - b.low};
    case Op::mul: return product(a, b);
    case Op::exact_div: return {a.low / value->number, a.high / value->number};
    case Op::select: return hull(of(args[1]), b);
    case Op::trunc: case Op::sext: case Op::team_size: return a;
    case Op::zext: return a.low >= 0 ? a : Interval{0, 2 * Interval::of(args[0]->type).high + 1};
    case Op::smin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::smax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::umax: return are_natural ? hull(a, b) : any;
    case Op::umin: case Op::bit_and:
      if (are_natural) return {0, std::min(a.high, b.high)};
      return b.low >= 0 ? Interval{0, b.high} : a.low >= 0 ? Interval{0, a.high} : any;
    case Op::urem: return b.low >= 0 ? Interval{0, b.high} : any;
    case Op::srem: return b.low >= 0 ? Interval{a.low >= 0 ? 0 : -b.high, b.high} : any;
    case Op::sdiv: case Op::udiv:
      return are_natural ? Interval{0, a.high / std::max<__int128>(b.low, 1)} : any;
    case Op::ashr: case Op::lshr:
      if (!args[1]->is_constant() || b.low <= 0 || b.low >= bits_of(value->type)) return any;
      if (value->op == Op::lshr && a.low < 0) return {0, (2 * any.high + 1) >> b.low};
      return {a.low >> b.low, a.high >> b.low};
    default: return any;
  }
  // clang-format on
}

Linear Ranges::exact(Value value) {
  if (value->op == Op::sext || (value->op == Op::zext && of(value->args[0]).low >= 0 &&
                                value->args[0]->type != Type::boolean)) {
    return exact(value->args[0]);
  }
  const bool is_narrowed = value->op == Op::trunc && value->args[0]->type != Type::i128;
  if (is_narrowed && of(value->args[0]).fits(value->type)) return exact(value->args[0]);
  if (value->op == Op::bit_and && value->type != Type::boolean && value->args[1]->is_low_mask()) {
    const Interval range = of(value->args[0]);
    if (range.low >= 0 && range.high <= value->args[1]->number) return exact(value->args[0]);
  }
  const Linear sum = Linear::of(value);
  if (sum.terms.contains(value) || !of(sum).fits(value->type)) return Linear::term(value);
  return exact(sum);
}

Linear Ranges::exact(const Linear& sum) {
  return sum.substituted([&](Value term) { return exact(term); });
}

void Ranges::assume(Value test, bool holds) {
  if (test->op == Op::negation) return assume(test->args[0], !holds);
  if (test->op == (holds ? Op::bit_and : Op::bit_or)) {
    if (facts.size() < 64) assume(test->args[0], holds);
    return assume(test->args[1], holds);
  }
  if (!test->compares_integers() || test->args[0]->type == Type::i128) return;
  const Linear a = exact(test->args[0]), b = exact(test->args[1]);
  if (test->op == Op::eq) {
    if (holds || proves(a - b)) facts.push_back(a - b - !holds);
    if (holds || proves(b - a)) facts.push_back(b - a - !holds);
    return;
  }
  // An unsigned value that is below a natural number is natural too.
  if (test->op == Op::ult && !proves(holds ? b : a)) return;
  if (test->op == Op::ult) facts.push_back(holds ? a : b);
  facts.push_back(holds ? b - a - 1 : a - b);
}

bool Ranges::proves(const Linear& sum) {
  steps_ = kMostSteps;
  return search(sum);
}

/// Replaces the innermost value by one of its bounds, until a constant decides.
bool Ranges::search(const Linear& sum) {
  if (of(sum).low >= 0) return true;
  if (sum.is_constant() || --steps_ < 0 || !is_modest(sum)) return false;
  Linear rest = sum;
  Value value = innermost(sum);
  const int64_t coefficient = rest.take(value);
  for (const Linear& fact : facts) {
    if (!is_modest(fact) || fact.is_constant() || innermost(fact) != value) continue;
    const int64_t own = fact.terms.at(value);
    if (coefficient % own == 0 && coefficient / own > 0 &&
        search(sum - fact * (coefficient / own))) {
      return true;
    }
  }
  if (search_bounds(value, coefficient, rest)) return true;
  const __int128 bound = coefficient > 0 ? of(value).low : of(value).high;
  return bound > -(int64_t{1} << 35) && bound < int64_t{1} << 35 &&
         search(rest + static_cast<int64_t>(bound) * coefficient);
}

bool Ranges::search_bounds(Value value, int64_t coefficient, const Linear& rest) {
  const bool upper = coefficient < 0;
  const Values& args = value->args;
  const auto with = [&](Value bound, int64_t more = 0) {
    return search(rest + (exact(bound) + more) * coefficient);
  };
  const auto is_natural = [&](Value each) { return search(exact(each)); };
  switch (value->op) {
    case Op::counter:
      return upper && value->owner->loop->count && with(value->owner->loop->count, -1);
    case Op::coordinate:
      return upper && with(args[0], -1);
    case Op::smin:
    case Op::smax:
      return upper == (value->op == Op::smin) ? with(args[0]) || with(args[1])
                                              : with(args[0]) && with(args[1]);
    case Op::select:
      return with(args[1]) && with(args[2]);
    case Op::umin:
    case Op::bit_and:
      return upper &&
             ((is_natural(args[0]) && with(args[0])) || (is_natural(args[1]) && with(args[1])));
    case Op::urem:
    case Op::srem:
      if (!upper) return is_natural(args[value->op == Op::urem]) && search(rest);
      return is_natural(args[1]) && with(args[1], -1);
    case Op::sdiv:
    case Op::udiv:
    case Op::ashr:
    case Op::lshr: {
      const bool shifts = value->op == Op::ashr || value->op == Op::lshr;
      const int64_t number = args[1]->is_constant() ? args[1]->number : 0;
      if (number <= 0 || number > (shifts ? 12 : 4096) || !is_natural(args[0])) return false;
      const int64_t divisor = shifts ? int64_t{1} << number : number;
      // A whole number is at least zero if it is above -1.
      return search(rest * divisor + (exact(args[0]) - (upper ? 0 : divisor - 1)) * coefficient +
                    divisor - 1);
    }
    case Op::trunc:
      return upper && args[0]->type != Type::i128 && is_natural(args[0]) && with(args[0]);
    case Op::zext:
      // The low bits of a natural number are no more than it is.
      return upper && args[0]->op == Op::trunc && args[0]->args[0]->type != Type::i128 &&
             is_natural(args[0]->args[0]) && with(args[0]->args[0]);
    default:
      return false;
  }
}

}  // namespace ferrule::compiler
