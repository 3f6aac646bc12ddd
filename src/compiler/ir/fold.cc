// The builder's algebra. Each rule keeps a value's derivative as well as the value.

#include <cmath>

#include "compiler/ir/builder.h"

namespace ferrule::compiler {
namespace {

constexpr std::size_t kMostTerms = 6;

bool commutes(Op op) {
  constexpr Op kOps[] = {Op::add,  Op::mul,  Op::bit_and, Op::bit_or, Op::bit_xor,
                         Op::smin, Op::smax, Op::umin,    Op::umax,   Op::eq};
  return contains(kOps, op);
}

uint64_t unsigned_value(Value constant) {
  const int unused = 64 - bits_of(constant->type);
  return static_cast<uint64_t>(constant->number) << unused >> unused;
}

/// Of constants, where `Linear` does not see to it.
std::optional<int64_t> evaluate(Op op, Value left, Value right) {
  const int64_t a = left->number, b = right->number;
  const uint64_t x = unsigned_value(left), y = unsigned_value(right);
  const bool divides = b != 0 && b != -1, shifts = y < static_cast<uint64_t>(bits_of(left->type));
  // clang-format off
  switch (op) {
    case Op::sdiv: if (divides) return a / b; break;
    case Op::srem: if (divides) return a % b; break;
    case Op::udiv: if (divides) return x / y; break;
    case Op::urem: if (divides) return x % y; break;
    case Op::shl: return shifts ? x << y : 0;
    case Op::lshr: return shifts ? x >> y : 0;
    case Op::ashr: return a >> (shifts ? y : 63);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::smin: return std::min(a, b);
    case Op::smax: return std::max(a, b);
    case Op::umin: return std::min(x, y);
    case Op::umax: return std::max(x, y);
    case Op::slt: return a < b;
    case Op::ult: return x < y;
    default: break;
  }
  // clang-format on
  return std::nullopt;
}

bool is_real(Value value, double number) { return value->is_constant() && value->real() == number; }

/// How many of the lowest bits are known to be zero.
int low_zeros(Value value) {
  const Linear sum = Linear::of(value);
  auto bits = static_cast<uint64_t>(sum.constant);
  for (const auto& term : sum.terms) bits |= term.second;
  return std::countr_zero(bits);
}

}  // namespace

Value Builder::simplified(Node& node) {
  if (commutes(node.op) && (node.args[0]->is_constant() || (!node.args[1]->is_constant() &&
                                                            node.args[0]->id > node.args[1]->id))) {
    std::swap(node.args[0], node.args[1]);
  }
  if (node.op == Op::select) return simplified_select(node);
  if (node.op >= Op::trunc && node.op <= Op::unpack) return simplified_cast(node);
  if (node.op >= Op::fadd && node.op <= Op::fle) return simplified_float(node);
  if (node.op < Op::add || node.op > Op::ult) return nullptr;
  return node.args[0]->type == Type::boolean ? simplified_logic(node) : simplified_integer(node);
}

Value Builder::simplified_logic(Node& node) {
  Value a = node.args[0], b = node.args.back();
  if (node.op == Op::negation) {
    return a->is_constant() ? truth(a->is(0)) : a->op == Op::negation ? a->args[0] : nullptr;
  }
  if (node.op == Op::bit_xor) return b->is(1) ? negate(a) : b->is(0) ? a : nullptr;
  const bool decisive = node.op == Op::bit_or;
  if (a == b) return a;
  if (a->is_opposite_of(b)) return truth(decisive);
  if (const auto holds = known(b)) return *holds == decisive ? truth(decisive) : a;
  if (const auto holds = known(a)) return *holds == decisive ? truth(decisive) : b;
  return nullptr;
}

Value Builder::simplified_integer(Node& node) {
  Value a = node.args[0], b = node.args.back();
  const Type type = a->type;
  const int width = bits_of(type);
  if (type == Type::i128) return nullptr;
  if (node.args.size() == 2 && a->is_constant() && b->is_constant()) {
    if (const auto value = evaluate(node.op, a, b)) return module.constant(node.type, *value);
  }
  if (node.is_min_or_max()) return a == b ? a : nullptr;
  const auto if_short = [&](const Linear& terms) {
    return terms.terms.size() <= kMostTerms ? sum(terms, type) : nullptr;
  };
  const bool is_shift = b->is_constant() && b->number >= 0 && b->number < width;
  switch (node.op) {
    case Op::add:
    case Op::sub:
      return if_short(Linear::of(a).add(Linear::of(b), node.op == Op::add ? 1 : -1));
    case Op::mul:
      return b->is_constant() ? if_short(Linear::of(a) * b->number) : nullptr;
    case Op::shl:
      return is_shift ? times(a, static_cast<int64_t>(uint64_t{1} << b->number)) : nullptr;
    case Op::exact_div: {
      // Only what cannot have wrapped is divided this way: an offset, or a distance.
      Linear whole, rest = Linear::of(a);
      whole.constant = rest.constant / node.number;
      rest.constant %= node.number;
      for (const auto& [term, coefficient] : Linear(rest).terms) {
        if (coefficient % node.number == 0) whole.terms[term] = rest.take(term) / node.number;
      }
      if (rest == Linear()) return sum(whole, type);
      if (whole == Linear()) return nullptr;
      return plus(sum(whole, type), make(node.op, type, {sum(rest, type)}, node.number));
    }
    case Op::ashr:
      // This is how LLVM writes the sign extension of a truncation.
      if (width == 64 && is_shift && b->number <= 32 && low_zeros(a) >= 32) {
        Linear low = Linear::of(a);
        low.constant >>= 32;
        for (auto& term : low.terms) term.second >>= 32;
        return times(make(Op::sext, type, {convert(sum(low), Type::i32)}), 1L << (32 - b->number));
      }
      [[fallthrough]];
    case Op::lshr:
      return b->is(0) ? a : nullptr;
    case Op::sdiv:
    case Op::udiv:
      return b->is(1) ? a : nullptr;
    case Op::bit_and:
      if (b->is_constant() && 64 - std::countl_zero(unsigned_value(b)) <= low_zeros(a)) {
        return zero(type);
      }
      if (width == 64 && b->is(0xffffffff)) return convert(convert(a, Type::i32), type);
      return b->is(-1) || a == b ? a : nullptr;
    case Op::bit_or:
    case Op::bit_xor:
      if (node.op == Op::bit_xor && b->is(-1)) return if_short(Linear(-1) - Linear::of(a));
      return b->is(0) ? a : nullptr;
    case Op::eq: {
      const Linear difference = Linear::of(a) - Linear::of(b);
      if (!difference.is_constant()) return nullptr;
      return truth(module.constant(type, difference.constant)->is_zero());
    }
    case Op::slt:
    case Op::ult:
      return a == b ? truth(false) : nullptr;
    default:
      return nullptr;
  }
}

Value Builder::simplified_float(Node& node) {
  Value a = node.args[0], b = node.args.back();
  const bool are_constant = a->is_constant() && b->is_constant();
  const double x = a->real(), y = b->real();
  switch (node.op) {
    case Op::fneg:
      return a->is_constant() ? number(a, -x) : a->op == Op::fneg ? a->args[0] : nullptr;
    case Op::fadd:
      if (b->op == Op::fneg) return binary(Op::fsub, a, b->args[0]);
      if (a->op == Op::fneg) return binary(Op::fsub, b, a->args[0]);
      return are_constant ? number(a, x + y) : nullptr;
    case Op::fsub:
      return are_constant ? number(a, x - y) : nullptr;
    case Op::fdiv:
      return are_constant ? number(a, x / y) : is_real(b, 1) ? a : nullptr;
    case Op::scale:
      if (is_real(a, 0) || is_real(b, 0)) return zero(node.type);
      for (Value factor : {a, b}) {
        if (factor->is_constant() && std::isfinite(factor->real())) return binary(Op::fmul, a, b);
      }
      return nullptr;
    case Op::fmul:
      if (are_constant) return number(a, x * y);
      return is_real(a, 1) ? b : is_real(b, 1) ? a : nullptr;
    case Op::feq:
    case Op::flt:
    case Op::fle:
      if (!are_constant) return nullptr;
      return truth(node.op == Op::feq ? x == y : node.op == Op::flt ? x < y : x <= y);
    default:
      return nullptr;
  }
}

Value Builder::simplified_cast(Node& node) {
  Value a = node.args[0], inner = a->args.empty() ? nullptr : a->args[0];
  if (node.changes_width() && a->type == node.type) return a;
  const bool is_constant = a->is_constant() && a->type != Type::i128 && node.type != Type::i128;
  switch (node.op) {
    case Op::trunc:
      if (a->is_constant()) return module.constant(node.type, a->number);
      if (a->changes_width())
        return make(inner->type > node.type ? Op::trunc : a->op, node.type, {inner});
      if (a->type != Type::i128 && a->op >= Op::add && a->op <= Op::mul) {
        const Linear wide = Linear::of(a);
        if (wide.terms.contains(a)) return nullptr;
        const auto narrow = [&](Value term) { return Linear::of(convert(term, node.type)); };
        return sum(wide.substituted(narrow), node.type);
      }
      return nullptr;
    case Op::zext:
      if (is_constant) return module.constant(node.type, static_cast<int64_t>(unsigned_value(a)));
      return a->op == Op::zext ? convert(inner, node.type) : nullptr;
    case Op::sext:
      if (a->is_constant()) return module.constant(node.type, a->number);
      return a->op == Op::zext || a->op == Op::sext ? make(a->op, node.type, {inner}) : nullptr;
    case Op::float_cast:
      if (is_constant) return module.real(node.type, a->real());
      return a->op == Op::float_cast && a->type == Type::f64 ? inner : nullptr;
    case Op::from_signed:
      if (!is_constant || a->number != static_cast<std::int32_t>(a->number)) return nullptr;
      return module.real(node.type, static_cast<double>(a->number));
    case Op::bitcast:
      if (a->is_zero()) return zero(node.type);
      return a->op == Op::bitcast ? inner : nullptr;
    case Op::unpack:
      if (a->op != Op::pack || a->number != node.number) return nullptr;
      return make(Op::quantize, Type::f32, {inner}, node.number);
    case Op::quantize:
      if (a->op == Op::load && a->buffer && a->number == 0 &&
          a->buffer->type == static_cast<Type>(node.number)) {
        return a;
      }
      return a->op == Op::quantize && a->number == node.number ? a : nullptr;
    default:
      return nullptr;
  }
}

Value Builder::simplified_select(Node& node) {
  Value test = node.args[0], yes = node.args[1], no = node.args[2];
  if (const auto holds = known(test)) return *holds ? yes : no;
  if (yes == no) return yes;
  if (test->op == Op::negation) return select(test->args[0], no, yes);
  if (yes->op == Op::select && yes->args[0] == test) return select(test, yes->args[1], no);
  if (no->op == Op::select && no->args[0] == test) return select(test, yes, no->args[2]);
  if (node.type != Type::boolean) return nullptr;
  if (yes->is(1)) return either(test, no);
  if (no->is(1)) return either(negate(test), yes);
  if (yes->is(0)) return both(negate(test), no);
  return no->is(0) ? both(test, yes) : nullptr;
}

}  // namespace ferrule::compiler
