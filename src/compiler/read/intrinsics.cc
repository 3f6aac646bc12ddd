// LLVM's intrinsics on numbers, and the C library's maths.

#include <cmath>
#include <limits>

#include "compiler/read/arithmetic.h"
#include "ferrule/math/names.h"

namespace ferrule::compiler::llvm {
namespace {

#define FERRULE_NAME(name) #name,
const std::set<std::string_view> kUnary = {FERRULE_EACH_UNARY(FERRULE_NAME)};
const std::set<std::string_view> kBinary = {FERRULE_EACH_BINARY(FERRULE_NAME)};
#undef FERRULE_NAME

const std::map<std::string_view, std::string_view> kOtherNames = {
    {"minnum", "fmin"},  {"maxnum", "fmax"},    {"minimum", "min"},    {"maximum", "max"},
    {"scalbn", "ldexp"}, {"roundeven", "rint"}, {"llround", "lround"}, {"llrint", "lrint"}};

/// `classes` has a bit for each of: two NaNs, then -inf, normal, subnormal, zero, and their mirror.
Value has_class(Builder& b, Value x, int64_t classes) {
  const bool is_single = x->type == Scalar::f32;
  Value size = b.maths("fabs", {x}), infinity = b.number(x, INFINITY);
  Value least = b.number(
      x, is_single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min());
  const Value tests[] = {
      b.compare(Op::feq, size, infinity),
      b.both(b.compare(Op::fle, least, size), b.compare(Op::flt, size, infinity)),
      b.both(b.compare(Op::flt, b.number(x, 0), size), b.compare(Op::flt, size, least)),
      b.compare(Op::feq, size, b.number(x, 0))};
  Value is_negative = b.compare(Op::flt, b.maths("copysign", {b.number(x, 1), x}), b.number(x, 0));
  Value found = classes & 3 ? b.negate(b.compare(Op::feq, x, x)) : b.truth(false);
  for (int i = 0; i < 4; ++i) {
    Value wanted =
        b.select(is_negative, b.truth(classes >> (2 + i) & 1), b.truth(classes >> (9 - i) & 1));
    found = b.either(found, b.both(tests[i], wanted));
  }
  return found;
}

Values on_floats(Builder& b, std::string_view name, Scalar result, const Values& x) {
  if (const auto other = kOtherNames.find(name); other != kOtherNames.end()) name = other->second;
  name = b.module.intern(std::string(name));
  Value a = x[0];
  if (x.size() == 1) {
    if (kUnary.contains(name) || name == "rsqrt" || name == "erfinv") return {b.maths(name, x)};
    if (name == "exp10") return {b.maths("pow", {b.number(a, 10), a})};
    if (name == "sincos") return {b.maths("sin", x), b.maths("cos", x)};
    if (name == "lround" || name == "lrint") {
      return {b.make(Op::to_signed, result, {b.maths(name.substr(1), x)})};
    }
    if (name == "ilogb") return {b.make(Op::to_signed, result, {b.maths("logb", x)})};
    if (name == "frexp") {
      Value exponent = b.make(Op::exponent, Scalar::i32, x);
      return {b.maths("ldexp", {a, b.times(exponent, -1)}), exponent};
    }
    if (name == "modf") {
      Value whole = b.maths("trunc", x), rest = b.binary(Op::fsub, a, whole);
      Value is_infinite = b.compare(Op::feq, b.maths("fabs", x), b.number(a, INFINITY));
      Value exact = b.maths("copysign", {b.select(is_infinite, b.number(a, 0), rest), a});
      return {b.binary(Op::like, exact, rest), whole};
    }
  } else if (x.size() == 2 && x[1]->type == a->type) {
    if (kBinary.contains(name) || name == "min" || name == "max") return {b.maths(name, x)};
    if (name == "like") return {b.binary(Op::like, a, x[1])};
  } else if (x.size() == 2 && is_integer(x[1]->type)) {
    if (name == "ldexp" || name == "powi") return {b.maths(name, x)};
    if (name == "is.fpclass" && x[1]->is_constant()) return {has_class(b, a, x[1]->number)};
  } else if (x.size() == 3) {
    if (name == "fma") return {b.maths(name, x)};
    if (name == "fmuladd") return {b.make(Op::mul_add, a->type, x)};
  }
  return {};
}

/// Computes in twice the width, and says whether the result fits.
Values with_overflow(Builder& b, std::string_view name, const Type& type, const Values& x) {
  const Op op = name.substr(1, 3) == "add"   ? Op::add
                : name.substr(1, 3) == "sub" ? Op::sub
                                             : Op::mul;
  const auto widened = [&](Value value) {
    const Scalar wide = integer_type(2 * bits_of(type.scalar));
    return name[0] == 's' ? b.make(Op::sext, wide, {with_sign(b, value, type)})
                          : b.convert(value, wide);
  };
  Value exact = b.binary(op, widened(x[0]), widened(x[1])), low = fitted(b, exact, type);
  Value overflows = b.unequal(exact, widened(low));
  if (!name.ends_with(".sat")) return {low, overflows};
  const auto top = static_cast<int64_t>(~uint64_t{0} >> (64 - type.bits + (name[0] == 's')));
  Value is_low = b.less(exact, 0);
  Value limit = b.select(is_low, b.module.constant(low->type, name[0] == 's' ? ~top : 0),
                         b.module.constant(low->type, top));
  return {b.select(overflows, fitted(b, limit, type), low)};
}

Values on_integers(Builder& b, std::string_view name, const Type& type, Scalar result,
                   const Values& x) {
  static const std::map<std::string_view, Op> kOps = {
      {"smin", Op::smin},     {"smax", Op::smax},          {"umin", Op::umin},
      {"umax", Op::umax},     {"ctlz", Op::leading_zeros}, {"cttz", Op::trailing_zeros},
      {"ctpop", Op::popcount}};
  Value a = x[0];
  const bool is_whole = type.bits == bits_of(type.scalar) && type.bits <= 64;
  if (const auto op = kOps.find(name); op != kOps.end()) {
    if (name[0] == 'c') return is_whole ? Values{b.make(op->second, a->type, {a})} : Values{};
    const auto operand = [&](Value v) { return name[0] == 's' ? with_sign(b, v, type) : v; };
    return {fitted(b, b.binary(op->second, operand(a), operand(x.at(1))), type)};
  }
  if (name == "usub.sat") return {b.minus(b.binary(Op::umax, a, x.at(1)), x[1])};
  if (name == "abs") {
    a = with_sign(b, a, type);
    return {fitted(b, b.binary(Op::smax, a, b.minus(b.number(a, 0), a)), type)};
  }
  if (name == "scmp" || name == "ucmp") {
    const auto test = [&](const char* order) {
      return b.convert(compare_integers(b, name[0] + std::string(order), type, a, x.at(1)), result);
    };
    return {b.minus(test("gt"), test("lt"))};
  }
  if ((name == "fshl" || name == "fshr") && is_whole) {
    Value by = b.both(x.at(2), type.bits - 1);
    Value rest = b.minus(b.number(a, type.bits - 1), by);
    const bool left = name == "fshl";
    return {
        b.either(left ? b.binary(Op::shl, a, by) : b.binary(Op::shl, b.binary(Op::shl, a, 1), rest),
                 left ? b.binary(Op::lshr, b.binary(Op::lshr, x[1], 1), rest)
                      : b.binary(Op::lshr, x[1], by))};
  }
  if ((name == "bswap" || name == "bitreverse") && is_whole) {
    const int step = name == "bswap" ? 8 : 1;
    Value turned = b.number(a, 0);
    for (int at = 0; at < type.bits; at += step) {
      Value piece = b.both(b.binary(Op::lshr, a, at), (1 << step) - 1);
      turned = b.either(turned, b.binary(Op::shl, piece, type.bits - step - at));
    }
    return {turned};
  }
  const bool widens =
      name.ends_with(".with.overflow") || name.ends_with("add.sat") || name.ends_with("sub.sat");
  return widens && type.bits <= 64 && x.size() == 2 ? with_overflow(b, name, type, x) : Values{};
}

}  // namespace

bool is_c_maths(std::string_view name) {
  constexpr std::string_view kOthers[] = {"abs",   "exp10",     "fma",     "frexp", "ilogb",
                                          "ldexp", "llrint",    "llround", "lrint", "lround",
                                          "modf",  "roundeven", "scalbn",  "sincos"};
  return kUnary.contains(name) || kBinary.contains(name) || contains(kOthers, name);
}

Values intrinsic(Builder& b, std::string_view name, const Type& type, Scalar result,
                 const Values& x) {
  if (is_integer(type.scalar)) return on_integers(b, name, type, result, x);
  if (!is_float(type.scalar)) return {};
  Values results = on_floats(b, name, result, x);
  for (Value& each : results) {
    if (is_float(each->type)) each = fitted(b, each, type);
  }
  return results;
}

}  // namespace ferrule::compiler::llvm
