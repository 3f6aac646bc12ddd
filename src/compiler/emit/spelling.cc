// The C++ for types, buffers, constants and pure operations.

#include <cmath>
#include <sstream>

#include "compiler/emit/printer.h"

namespace ferrule::compiler {
namespace {

std::string float_literal(Type type, double value) {
  std::ostringstream text;
  if (std::isfinite(value)) {
    text << std::hexfloat << value;
  } else {
    text << (std::signbit(value) ? "-" : "")
         << (std::isnan(value) ? "__builtin_nan(\"\")" : "__builtin_huge_val()");
  }
  return type_name(type) + "(" + text.str() + ")";
}

std::string format_name(Type type) { return type == Type::f16 ? "HalfFormat" : "BrainFormat"; }

/// `$t` is the type of the result, and `$s` and `$u` the signed and plain types of one lane of it,
/// which has `$b` bits.
const std::map<Op, std::string_view> kPatterns = {
    {Op::add, "$t($0 + $1)"},
    {Op::sub, "$t($0 - $1)"},
    {Op::mul, "$t($0 * $1)"},
    {Op::sdiv, "$t(sign($0) / sign($1))"},
    {Op::udiv, "$t($0 / $1)"},
    {Op::srem, "$t(sign($0) % sign($1))"},
    {Op::urem, "$t($0 % $1)"},
    {Op::exact_div, "exact_div<$n>($0)"},
    {Op::shl, "$t($1 < $b ? $0 << $1 : 0)"},
    {Op::lshr, "$t($1 < $b ? $0 >> $1 : 0)"},
    {Op::ashr, "$t(sign($0) >> sign($t($1 < $b ? $1 : $b - 1)))"},
    {Op::bit_and, "$t($0 & $1)"},
    {Op::bit_or, "$t($0 | $1)"},
    {Op::bit_xor, "$t($0 ^ $1)"},
    {Op::negation, "opposite($0)"},
    {Op::smin, "$t(least(sign($0), sign($1)))"},
    {Op::smax, "$t(most(sign($0), sign($1)))"},
    {Op::umin, "least($0, $1)"},
    {Op::umax, "most($0, $1)"},
    {Op::popcount, "popcount($0)"},
    {Op::leading_zeros, "leading_zeros($0)"},
    {Op::trailing_zeros, "trailing_zeros($0)"},
    {Op::eq, "mask($0 == $1)"},
    {Op::slt, "mask(sign($0) < sign($1))"},
    {Op::ult, "mask($0 < $1)"},
    {Op::fadd, "$0 + $1"},
    {Op::fsub, "$0 - $1"},
    {Op::fmul, "$0 * $1"},
    {Op::fdiv, "$0 / $1"},
    {Op::fneg, "-$0"},
    {Op::mul_add, "mul_add($0, $1, $2)"},
    {Op::scale, "scale<kGuards>($0, $1)"},
    {Op::scale_add, "scale_add<kGuards>($0, $1, $2)"},
    {Op::exponent, "exponent($0)"},
    {Op::feq, "mask($0 == $1)"},
    {Op::flt, "mask($0 < $1)"},
    {Op::fle, "mask($0 <= $1)"},
    {Op::trunc, "convert<$u>($0)"},
    {Op::zext, "convert<$u>($0)"},
    {Op::sext, "convert<$u>(sign($0))"},
    {Op::float_cast, "convert<$u>($0)"},
    {Op::from_signed, "convert<$u>(sign($0))"},
    {Op::from_unsigned, "convert<$u>($0)"},
    {Op::to_signed, "saturated<$s, $u>($0)"},
    {Op::to_unsigned, "saturated<$u, $u>($0)"},
    {Op::bitcast, "bit_cast<$t>($0)"},
    {Op::quantize, "unpack<$f>(pack<$f>($0))"},
    {Op::pack, "pack<$f>($0)"},
    {Op::unpack, "unpack<$f>($0)"},
    {Op::select, "select($0, $1, $2)"},
    {Op::extent, "u64(e$n)"},
    {Op::coordinate, "u64(at[$n])"},
    {Op::static_value, "$t(static_value<$t>(t$n))"},
    {Op::text_size, "u64(t$n.size())"},
    {Op::stride, "u64(call.strides[$n])"},
};

}  // namespace

std::string format(std::string_view pattern, const Texts& arguments,
                   const std::map<char, std::string>& named) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char slot = pattern[i] == '$' && i + 1 < pattern.size() ? pattern[i + 1] : ' ';
    text += std::isdigit(slot)     ? arguments.at(pattern[++i] - '0')
            : named.contains(slot) ? named.at(pattern[++i])
                                   : std::string{pattern[i]};
  }
  return text;
}

std::string format(std::string_view pattern, std::initializer_list<Word> words) {
  return format(pattern, mapped(words, &Word::text));
}

std::string joined(const Texts& texts) {
  std::string all;
  for (const std::string& each : texts) all += (all.empty() ? "" : ", ") + each;
  return all;
}

std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c >= ' ' && c < 127 && c != '"' && c != '\\' && c != '?') {
      literal += static_cast<char>(c);
    } else {
      literal += {'\\', static_cast<char>('0' + c / 64), static_cast<char>('0' + c / 8 % 8),
                  static_cast<char>('0' + c % 8)};
    }
  }
  return literal + "\"";
}

std::string type_name(Type type) {
  if (type == Type::none || type == Type::boolean) return std::string(name_of(type));
  if (type == Type::f32 || type == Type::f64) return type == Type::f32 ? "float" : "double";
  return "u" + std::to_string(bits_of(type));
}

std::string buffer_name(const Buffer* buffer) {
  if (buffer->space == Space::text) return "text(t" + std::to_string(buffer->slot) + ")";
  const bool is_argument = buffer->space == Space::argument;
  return (is_argument ? "a" : "b") + std::to_string(is_argument ? buffer->slot : buffer->id);
}

std::string extent_of(const Module& module, int64_t slot) {
  const auto [op, left, right] = module.extents.at(slot);
  if (op == 'c' || op == 'n') return (op == 'n' ? "e" : "") + std::to_string(left);
  const char* pattern = op == '<'   ? "least<i64>($0, $2)"
                        : op == '>' ? "most<i64>($0, $2)"
                                    : "($0 $1 $2)";
  return format(pattern, {extent_of(module, left), std::string{op}, extent_of(module, right)});
}

std::string size_of(const Module& module, const Buffer& buffer) {
  std::string size = "i64(" + std::to_string(buffer.count) + ")";
  for (const int slot : buffer.dims) size += " * " + extent_of(module, slot);
  return size;
}

std::string constant_table(const Buffer* buffer) {
  const std::size_t width = bytes_of(buffer->type);
  const bool is_real = buffer->type == Type::f32 || buffer->type == Type::f64;
  std::string text = format("const $0 $1[] = {", {type_name(buffer->type), buffer_name(buffer)});
  for (std::size_t at = 0; at < buffer->bytes.size() + 1; at += width) {
    uint64_t bits = 0;
    buffer->bytes.copy(reinterpret_cast<char*>(&bits), std::min(width, sizeof bits), at);
    const double real = width == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                                   : std::bit_cast<double>(bits);
    text += (is_real ? float_literal(buffer->type, real) : std::to_string(bits) + "u") + ",";
  }
  return text + "};";
}

std::string global_bytes(const Buffer* buffer) {
  return format("char $0[] __attribute__((aligned(64))) = $1;",
                {buffer_name(buffer), quoted(buffer->bytes)});
}

std::string frames_of(const Block& body, int64_t room) {
  std::string text;
  walk(body, [&](Node* node) {
    if (node->op != Op::address || node->buffer->space != Space::frame) return;
    const int64_t margin = node->buffer->margin, bytes = node->buffer->count + 1 + 2 * margin;
    const bool fits = bytes <= room || node->buffer->count <= kSmallFrame;
    if (fits) room -= bytes;
    text += format(fits ? "alignas($2) char own_$0[$1];\nchar* const $0 = own_$0 + $3;\n"
                        : "const HeapFrame own_$0($1);\nchar* const $0 = own_$0.start + $3;\n",
                   {buffer_name(node->buffer), bytes, node->buffer->count < 32 ? 16 : 64, margin});
  });
  return text;
}

std::string Printer::name(Value value) {
  if (!value->is_constant()) return "v" + std::to_string(value->id);
  if (is_float(value->type)) return float_literal(value->type, value->real());
  const bool is_lowest = value->number == INT64_MIN;
  return type_name(value->type) + "(" + (is_lowest ? "INT64_MIN" : std::to_string(value->number)) +
         ")";
}

std::string Printer::expression(const Node* node, const Texts& args, const std::string& type) {
  if (node->op == Op::maths) return "maths::" + std::string(node->text) + "(" + joined(args) + ")";
  if (node->op == Op::address) return "u64(" + buffer_name(node->buffer) + ")";
  if (node->op == Op::range) return node->number == 0 ? "u64(begin)" : "u64(end)";
  if (node->op == Op::zext && node->args[0]->type == Type::boolean) {
    return format("select($0, $1($1{} + 1), $1{})", {args[0], type});
  }
  const auto found = kPatterns.find(node->op);
  if (found == kPatterns.end()) {
    throw std::logic_error(std::string(info(node->op).name) + " cannot be printed");
  }
  const std::map<char, std::string> words = {{'t', type},
                                             {'u', type_name(node->type)},
                                             {'s', "i" + std::to_string(bits_of(node->type))},
                                             {'b', std::to_string(bits_of(node->type))},
                                             {'n', std::to_string(node->number)},
                                             {'f', format_name(static_cast<Type>(node->number))}};
  return format(found->second, args, words);
}

std::string Printer::decoded(const Buffer* buffer, const std::string& element) {
  const Type stored = stored_type(buffer), type = value_type(buffer->type);
  const std::string value =
      is_short_float(stored) ? format("unpack<$0>($1)", {format_name(stored), element}) : element;
  return value_type(stored) == type ? value : format("convert<$0>($1)", {type_name(type), value});
}

std::string Printer::encoded(const Buffer* buffer, const std::string& value, Type type) {
  const Type stored = stored_type(buffer);
  if (is_short_float(stored)) return format("pack<$0>($1)", {format_name(stored), value});
  return stored == type ? value : format("convert<$0>($1)", {type_name(stored), value});
}

}  // namespace ferrule::compiler
