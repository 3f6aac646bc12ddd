// LLVM's operations on single numbers.
//
// An integer of an odd width lies in the next wider type, below zeros. A 16-bit float is an `f32`
// that has been rounded.

#pragma once

#include "compiler/ir/builder.h"
#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {

/// With its sign in all of its type's spare bits.
inline Value with_sign(Builder& b, Value value, const Type& type) {
  if (type.bits == 1) return b.select(value, b.module.constant(Scalar::i8, -1), b.zero(Scalar::i8));
  Value spare = b.number(value, bits_of(value->type) - type.bits);
  return spare->is_zero() ? value : b.binary(Op::ashr, b.binary(Op::shl, value, spare), spare);
}

/// Clears the spare bits of an integer, or rounds a float.
inline Value fitted(Builder& b, Value value, const Type& type) {
  if (is_short_float(type.scalar)) {
    return b.make(Op::quantize, Scalar::f32, {value}, static_cast<int64_t>(type.scalar));
  }
  value = b.convert(value, type.scalar);
  Value spare = b.number(value, bits_of(type.scalar) - type.bits);
  return spare->is_zero() ? value : b.binary(Op::lshr, b.binary(Op::shl, value, spare), spare);
}

inline Value binary(Builder& b, const Instruction& instruction, const Type& type, Value x,
                    Value y) {
  static const std::map<std::string_view, Op> kOps = {
      {"add", Op::add},     {"sub", Op::sub},   {"mul", Op::mul},     {"sdiv", Op::sdiv},
      {"udiv", Op::udiv},   {"srem", Op::srem}, {"urem", Op::urem},   {"shl", Op::shl},
      {"lshr", Op::lshr},   {"ashr", Op::ashr}, {"and", Op::bit_and}, {"or", Op::bit_or},
      {"xor", Op::bit_xor}, {"fadd", Op::fadd}, {"fsub", Op::fsub},   {"fmul", Op::fmul},
      {"fdiv", Op::fdiv}};
  if (instruction.opcode == "frem") return fitted(b, b.maths("fmod", {x, y}), type);
  Op op = kOps.at(instruction.opcode);
  if (type.bits == 1) {
    if (op == Op::add || op == Op::sub) op = Op::bit_xor;
    return b.binary(op == Op::bit_or || op == Op::bit_xor ? op : Op::bit_and, x, y);
  }
  if (op == Op::bit_or && instruction.has("disjoint")) op = Op::add;
  if (op == Op::sdiv || op == Op::srem || op == Op::ashr) x = with_sign(b, x, type);
  if (op == Op::sdiv || op == Op::srem) y = with_sign(b, y, type);
  // The difference of two pointers, in elements. A product may be meant to wrap.
  const auto size_of = [](const auto& term) { return std::abs(term.second); };
  const bool is_small = y->is_constant() && y->number > 0 && y->number < 31;
  if (instruction.has("exact") && type.bits == 64 && (op == Op::ashr || op == Op::sdiv) &&
      is_small && mapped(Linear::of(x).terms, size_of) == std::vector<int64_t>{1, 1})
    return b.exact_div(x, op == Op::ashr ? 1 << y->number : y->number);
  return fitted(b, b.binary(op, x, y), type);
}

inline Value compare_integers(Builder& b, std::string_view predicate, const Type& type, Value x,
                              Value y) {
  const bool is_signed = predicate.starts_with('s');
  if (is_signed || type.bits == 1) {
    x = with_sign(b, x, type);
    y = with_sign(b, y, type);
  }
  if (predicate == "eq") return b.equal(x, y);
  if (predicate == "ne") return b.unequal(x, y);
  if (predicate.ends_with("gt") || predicate.ends_with("le")) std::swap(x, y);
  Value less = b.compare(is_signed ? Op::slt : Op::ult, x, y);
  return predicate.ends_with('e') ? b.negate(less) : less;
}

inline Value compare_floats(Builder& b, std::string_view predicate, Value x, Value y) {
  // Each test that NaN passes is the negation of one that it fails.
  static const std::map<std::string_view, std::string_view> kOpposites = {
      {"une", "oeq"}, {"ueq", "one"}, {"ult", "oge"}, {"ule", "ogt"},
      {"ugt", "ole"}, {"uge", "olt"}, {"uno", "ord"}};
  if (const auto opposite = kOpposites.find(predicate); opposite != kOpposites.end()) {
    return b.negate(compare_floats(b, opposite->second, x, y));
  }
  if (predicate == "oeq") return b.compare(Op::feq, x, y);
  if (predicate == "one") return b.either(b.compare(Op::flt, x, y), b.compare(Op::flt, y, x));
  if (predicate == "ord") return b.both(b.compare(Op::feq, x, x), b.compare(Op::feq, y, y));
  if (predicate.starts_with("og")) std::swap(x, y);
  return b.compare(predicate.ends_with('t') ? Op::flt : Op::fle, x, y);
}

inline Value cast(Builder& b, std::string_view opcode, const Type& from, const Type& to, Value x) {
  const Scalar type = value_type(to.scalar);
  if (opcode == "sext" || opcode == "sitofp") x = with_sign(b, x, from);
  if (opcode == "sext" && x->type != type) x = b.make(Op::sext, type, {x});
  if (opcode == "sitofp" || opcode == "uitofp") {
    if (x->type == Scalar::boolean) return b.select(x, b.module.real(type, 1), b.zero(type));
    // Through a double, a 16-bit float is rounded once.
    const Scalar exact = is_short_float(to.scalar) ? Scalar::f64 : type;
    x = b.make(opcode == "sitofp" ? Op::from_signed : Op::from_unsigned, exact, {x});
  }
  if (opcode == "fptosi" || opcode == "fptoui") {
    const bool is_signed = opcode == "fptosi", is_short = to.bits < 32;
    x = b.make(is_signed || is_short ? Op::to_signed : Op::to_unsigned,
               integer_type(std::max(to.bits, 32)), {x});
    if (is_short) {
      const int64_t most = (int64_t{1} << (to.bits - is_signed)) - 1;
      x = b.binary(Op::smin, b.binary(Op::smax, x, is_signed ? ~most : 0), most);
    }
  }
  x = fitted(b, x, to);
  return opcode == "inttoptr" ? b.make(Op::forge, type, {x}) : x;
}

/// The same bits as another type. Either may be a vector.
inline Values reinterpret(Builder& b, const Type& from, const Type& to, const Values& parts) {
  const Type& source = from.lane();
  if (source.bits == 0) throw Refusal("LLVM's text takes the bits of a struct or an array");
  Values results;
  int first = 0;
  for (const auto& [offset, leaf] : to.leaves()) {
    const Scalar type = integer_type(leaf->bits);
    Value bits = nullptr;
    for (int done = 0; done < leaf->bits;) {
      const int skipped = (first + done) % source.bits;
      Value part = b.to_bits(parts.at((first + done) / source.bits), source.scalar);
      part = b.bits(part, skipped, type);
      if (done > 0) part = b.binary(Op::shl, part, done);
      bits = bits ? b.either(bits, part) : part;
      done += source.bits - skipped;
    }
    first += leaf->bits;
    results.push_back(is_float(leaf->scalar) ? b.from_bits(bits, leaf->scalar)
                                             : fitted(b, bits, *leaf));
  }
  return results;
}

bool is_c_maths(std::string_view name);

/// The results of an intrinsic or of a function of the C library's maths; none if `name` is
/// neither. `type` is that of the first argument.
Values intrinsic(Builder& b, std::string_view name, const Type& type, Scalar result,
                 const Values& x);

}  // namespace ferrule::compiler::llvm
