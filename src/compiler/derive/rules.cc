// Where a derivative jumps, these choose as `jax.numpy` does.

#include "compiler/derive/derive.h"

#include <numbers>

namespace ferrule::compiler {
namespace {

/// A value that formulas can be written with.
struct Term {
  Builder* b;
  Value value;

  Term of(double number) const { return {b, b->number(value, number)}; }
  Term with(Op op, Term other) const { return {b, b->binary(op, value, other.value)}; }
  Term test(Op op, Term other) const { return {b, b->compare(op, value, other.value)}; }
  Term operator()(std::string_view name) const { return {b, b->maths(name, {value})}; }
  Term operator()(std::string_view name, Term second) const {
    return {b, b->maths(name, {value, second.value})};
  }
  Term operator-() const { return {b, b->make(Op::fneg, value->type, {value})}; }
};

#define FERRULE_OPERATOR(symbol, op)                                                      \
  [[maybe_unused]] Term operator symbol(Term x, Term y) { return x.with(op, y); }         \
  [[maybe_unused]] Term operator symbol(Term x, double y) { return x.with(op, x.of(y)); } \
  [[maybe_unused]] Term operator symbol(double x, Term y) { return y.of(x).with(op, y); }
FERRULE_OPERATOR(+, Op::fadd)
FERRULE_OPERATOR(-, Op::fsub)
FERRULE_OPERATOR(*, Op::fmul)
FERRULE_OPERATOR(/, Op::fdiv)
#undef FERRULE_OPERATOR

Term either(Term test, Term yes, Term no) {
  return {test.b, test.b->select(test.value, yes.value, no.value)};
}
Term below(Term x, Term y) { return x.test(Op::flt, y); }
Term is_zero(Term x) { return x.test(Op::feq, x.of(0)); }
Term one_if(Term test, Term like) { return either(test, like.of(1), like.of(0)); }
Term share(Term wins, Term a, Term b) {
  return either(wins, a.of(1), either(a.test(Op::feq, b), a.of(0.5), a.of(0)));
}
Term first_wins(Term wins, Term b) {
  return one_if(wins.with(Op::bit_or, {b.b, b.b->negate(b.test(Op::feq, b).value)}), b);
}
Term polygamma(Term x, Value order) { return x("polygamma", {x.b, order}); }
Term digamma(Term x) { return polygamma(x, x.b->zero(Type::i32)); }
Term sign(Term x) { return x.of(1)("copysign", x); }

using std::numbers::ln10;
using std::numbers::ln2;
constexpr double kTwoOverRootPi = 2 * std::numbers::inv_sqrtpi;

/// Of the arguments `a` and `b`, and the result `y`.
using Partial = Term (*)(Term a, Term b, Term y);

#define D(formula) \
  []([[maybe_unused]] Term a, [[maybe_unused]] Term b, [[maybe_unused]] Term y) { return formula; }
// clang-format off
const std::map<std::string_view, std::vector<Partial>> kPartials = {
    {"sin", {D(a("cos"))}},
    {"cos", {D(-a("sin"))}},
    {"tan", {D(1 + y * y)}},
    {"asin", {D(((1 - a) * (1 + a))("rsqrt"))}},
    {"acos", {D(-((1 - a) * (1 + a))("rsqrt"))}},
    {"atan", {D(1 / (1 + a * a))}},
    {"sinh", {D(a("cosh"))}},
    {"cosh", {D(a("sinh"))}},
    {"tanh", {D((1 - y) * (1 + y))}},
    {"asinh", {D(1 / a("hypot", a.of(1)))}},
    {"acosh", {D((a - 1)("rsqrt") * (a + 1)("rsqrt"))}},
    {"atanh", {D(1 / ((1 - a) * (1 + a)))}},
    {"exp", {D(y)}},
    {"exp2", {D(y * ln2)}},
    {"expm1", {D(a("exp"))}},
    {"log", {D(1 / a)}},
    {"log2", {D((1 / ln2) / a)}},
    {"log10", {D((1 / ln10) / a)}},
    {"log1p", {D(1 / (1 + a))}},
    {"sqrt", {D(0.5 / y)}},
    {"rsqrt", {D(-0.5 * y * y * y)}},
    {"cbrt", {D(1 / (3 * y * y))}},
    {"erf", {D(kTwoOverRootPi * (-a * a)("exp"))}},
    {"erfc", {D(-kTwoOverRootPi * (-a * a)("exp"))}},
    {"erfinv", {D((y * y)("exp") * (1 / kTwoOverRootPi))}},
    {"lgamma", {D(digamma(a))}},
    {"tgamma", {D(y * digamma(a))}},
    {"polygamma", {D(polygamma(a, a.b->plus(b.value, 1)))}},
    {"fabs", {D(either(below(a, a.of(0)), a.of(-1), a.of(1)))}},
    {"nextafter", {D(a.of(1))}},
    {"copysign", {D(sign(a) * sign(b))}},
    {"ldexp", {D(a.of(1)("ldexp", b))}},
    {"powi", {D((Term{a.b, a.b->make(Op::from_signed, a.value->type, {b.value})}
                     .with(Op::scale, a("powi", {a.b, a.b->plus(b.value, -1)}))))}},
    {"pow", {D(b.with(Op::scale, a("pow", b - 1))),
             D(y.with(Op::scale, either(is_zero(a), a.of(1), a)("log")))}},
    {"atan2", {D(b / a("hypot", b) / a("hypot", b)), D(-a / a("hypot", b) / a("hypot", b))}},
    {"hypot", {D(either(is_zero(y), a.of(0.5), a / y)), D(either(is_zero(y), a.of(0.5), b / y))}},
    {"fmod", {D(a.of(1)), D(-((a - y) / b)("rint"))}},
    {"remainder", {D(a.of(1)), D(-((a - y) / b)("rint"))}},
    {"fdim", {D(one_if(below(b, a), a)), D(-one_if(below(b, a), a))}},
    {"min", {D(share(below(a, b), a, b)), D(share(below(b, a), a, b))}},
    {"max", {D(share(below(b, a), a, b)), D(share(below(a, b), a, b))}},
    {"fmin", {D(first_wins(below(a, b), b)), D(1 - first_wins(below(a, b), b))}},
    {"fmax", {D(first_wins(below(b, a), b)), D(1 - first_wins(below(b, a), b))}},
};
// clang-format on
#undef D

const std::set<std::string_view> kSteps = {"floor", "ceil",      "trunc", "round",
                                           "rint",  "nearbyint", "logb"};

Value scaled(Builder& b, Value d, Value partial) {
  // A choice among constants needs no guard.
  if (partial->op == Op::select && partial->args[1]->is_constant()) {
    return b.select(partial->args[0], scaled(b, d, partial->args[1]),
                    scaled(b, d, partial->args[2]));
  }
  return b.binary(Op::scale, d, b.convert(partial, d->type));
}

}  // namespace

bool is_product(const Node* node) {
  return node->op == Op::fmul || node->op == Op::scale || node->op == Op::mul_add ||
         (node->op == Op::maths && node->text == "fma");
}

bool depends_on(const Node* node, std::size_t i, int layer) {
  if (!is_float(node->type) || !is_float(node->args[i]->type)) return false;
  if (node->op == Op::like && node->number > layer) return i == 0;
  // An earlier layer that reverse mode has yet to take is differentiated on both sides.
  if (node->op == Op::like) return i == 1 || (node->number > 0 && node->number < layer);
  if (node->op != Op::maths || is_product(node)) return true;
  return !kSteps.contains(node->text) && i < kPartials.at(node->text).size();
}

Value chain(Builder& b, const Node* node, std::size_t i, const Values& x, Value y, Value d) {
  const auto negated = [&](Value value) { return b.make(Op::fneg, value->type, {value}); };
  if (is_product(node)) return i == 2 ? d : scaled(b, d, x[1 - i]);
  switch (node->op) {
    case Op::fsub:
      return i == 0 ? d : negated(d);
    case Op::fneg:
      return negated(d);
    case Op::fdiv: {
      Value share = scaled(b, d, b.binary(Op::fdiv, b.number(y, 1), x[1]));
      return i == 0 ? share : negated(scaled(b, share, y));
    }
    case Op::select:
      return i == 1 ? b.select(x[0], d, b.zero(d->type)) : b.select(x[0], b.zero(d->type), d);
    case Op::maths:
      return scaled(b, d, kPartials.at(node->text)[i]({&b, x[0]}, {&b, x.back()}, {&b, y}).value);
    case Op::fadd:
    case Op::like:
    case Op::float_cast:
    case Op::quantize:
      return d;
    default:
      throw std::logic_error(std::string(info(node->op).name) + " has no derivative rule");
  }
}

Value total(Builder& b, Value first, Value second) {
  if (!first || first->is_zero()) return second ? second : first;
  if (!second || second->is_zero()) return first;
  first = b.reach(first);
  second = b.reach(second);
  // The two sides of one `select` join again.
  if (first->op == Op::select && second->op == Op::select && first->args[0] == second->args[0]) {
    const auto has_zero = [&](int i) {
      return first->args[i]->is_zero() || second->args[i]->is_zero();
    };
    if (has_zero(1) && has_zero(2)) {
      return b.select(first->args[0], total(b, first->args[1], second->args[1]),
                      total(b, first->args[2], second->args[2]));
    }
  }
  return b.binary(Op::fadd, first, second);
}

}  // namespace ferrule::compiler
