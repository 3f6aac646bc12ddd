// From the statements of LLVM's text to a `Unit`.

#include <charconv>

#include "compiler/read/llvm.h"
#include "compiler/read/metadata.h"
#include "ferrule/scalar/formats.h"

namespace ferrule::compiler::llvm {
namespace {

using Words = std::set<std::string_view>;

constexpr int kDeepest = 200;

const std::map<std::string_view, Scalar> kNamedScalars = {{"half", Scalar::f16},
                                                          {"bfloat", Scalar::bf16},
                                                          {"float", Scalar::f32},
                                                          {"double", Scalar::f64},
                                                          {"ptr", Scalar::i64}};
const Words kOtherTypes = {"void", "x86_fp80", "fp128", "ppc_fp128", "metadata", "token", "label"};
const Words kZeros = {"false", "null", "undef", "poison", "zeroinitializer"};
const Words kConstantWords = {"true", "c", "splat", "getelementptr", "inttoptr", "ptrtoint"};
const Words kTwoOperands = {"add",  "sub",  "mul",  "sdiv", "udiv", "srem", "urem",
                            "shl",  "lshr", "ashr", "and",  "or",   "xor",  "fadd",
                            "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp"};
const Words kCasts = {"trunc",  "zext",   "sext",    "fptrunc",  "fpext",    "fptoui",   "fptosi",
                      "uitofp", "sitofp", "bitcast", "ptrtoint", "inttoptr", "ptrtoaddr"};

bool is_number(const Token& token) {
  return token.kind == 'w' && (std::isdigit(token.text[0] & 127) || token.text[0] == '-');
}

int integer_bits(const Token& token) {
  int bits = 0;
  const char* end = token.text.data() + token.text.size();
  const bool is_type = token.kind == 'w' && token.text[0] == 'i' &&
                       std::from_chars(token.text.data() + 1, end, bits).ptr == end;
  return is_type ? bits : 0;
}

bool starts_type(const Token& token) {
  if (token.kind != 'w') return std::string_view("%[{<").find(token.kind) != ~0UL;
  return integer_bits(token) > 0 || kNamedScalars.contains(token.text) ||
         kOtherTypes.contains(token.text);
}

bool starts_value(const Token& token) {
  if (token.kind != 'w') return true;
  return is_number(token) || kZeros.contains(token.text) || kConstantWords.contains(token.text);
}

class Parser {
 public:
  Parser(std::string_view text, Unit& unit)
      : all_(statements(text)), metadata_(all_), unit_(unit) {}

  void run() {
    Function* open = nullptr;
    for (Statement& each : all_) {
      s_ = &each;
      if (open) {
        if (s_->accept('}')) open = nullptr;
        if (open) line_of(*open);
      } else if (s_->at("define") || s_->at("declare")) {
        open = header();
      } else if (s_->peek().kind == '@') {
        global();
      } else if (s_->peek().kind == '%') {
        Type* named = named_type(s_->next().text);
        s_->expect('=');
        s_->expect('w');
        if (!s_->at("opaque")) named->name = std::exchange(*named, Type(*type())).name;
      }
    }
  }

 private:
  Type* named_type(const std::string& name) {
    Type*& known = named_[name];
    if (!known) (known = &unit_.types.emplace_back())->name = name;
    return known;
  }

  const Type* scalar_type(const Token& token) {
    Type* made = named_type(" " + token.text);
    made->name = token.text;
    const int bits = integer_bits(token);
    if (const auto named = kNamedScalars.find(token.text); named != kNamedScalars.end()) {
      made->scalar = named->second;
    } else if (bits > 0 && bits <= 128) {
      made->scalar = bits == 1 ? Scalar::boolean : integer_type(bits);
    }
    made->bits = bits > 0 ? bits : bits_of(made->scalar);
    made->is_pointer = token.text == "ptr";
    if (made->scalar != Scalar::none) made->kind = Type::Kind::scalar;
    if (token.text == "void") made->kind = Type::Kind::nothing;
    return made;
  }

  const Type* type(int depth = 0) {
    if (!starts_type(s_->peek()) || depth > kDeepest) s_->refuse("a type");
    const Token& first = s_->next();
    if (first.kind == '%') return named_type(first.text);
    if (first.kind == 'w') return scalar_type(first);
    Type* made = &unit_.types.emplace_back();
    made->is_packed = first.kind == '<' && s_->accept('{');
    if (first.kind == '{' || made->is_packed) {
      made->kind = Type::Kind::structure;
      for (; !s_->accept('}'); s_->accept(',')) made->elements.push_back(type(depth + 1));
    } else {
      made->kind = first.kind == '[' ? Type::Kind::array : Type::Kind::vector;
      made->count = s_->integer();
      s_->expect('w');
      made->elements.push_back(type(depth + 1));
    }
    if (first.kind != '{') s_->expect(first.kind == '[' ? ']' : '>');
    return made;
  }

  /// Returns an operand that has only its attributes.
  Operand attributes(bool (*ends)(const Token&)) {
    Operand found;
    while (!s_->at_end() && !ends(s_->peek())) {
      const std::string& word = s_->next().text;
      found.is_signed |= word == "signext";
      if (word == "align") found.alignment = s_->integer();
      if ((word == "byval" || word == "sret") && s_->accept('(')) {
        (word == "byval" ? found.copied : found.returned) = type()->size();
        s_->expect(')');
      }
      if (s_->peek().kind == '(') s_->skip();
    }
    return found;
  }

  std::vector<std::string> flags() {
    std::vector<std::string> words;
    while (s_->peek().kind == 'w' && !starts_type(s_->peek())) {
      words.push_back(s_->next().text);
      if (s_->peek().kind == '(') s_->skip();
    }
    return words;
  }

  Operand typed(int depth = 0) {
    const Type* its = type();
    return value(its, depth, attributes(starts_value));
  }

  static void read_number(Operand& made, std::string_view text) {
    const char* end = text.data() + text.size();
    if (!is_float(made.type->scalar)) {
      unsigned __int128 bits = 0;
      for (const char digit : text.substr(text[0] == '-')) bits = 10 * bits + (digit - '0');
      if (text[0] == '-') bits = -bits;
      made.low = static_cast<uint64_t>(bits);
      made.high = static_cast<uint64_t>(bits >> 64);
    } else if (text.starts_with("0xH") || text.starts_with("0xR")) {
      std::from_chars(text.data() + 3, end, made.low, 16);
      const auto widen = text[2] == 'H' ? detail::HalfFormat::widen : detail::BrainFormat::widen;
      made.low = std::bit_cast<uint64_t>(static_cast<double>(widen(made.low)));
    } else if (text.starts_with("0x")) {
      std::from_chars(text.data() + 2, end, made.low, 16);
    } else {
      double real = 0;
      std::from_chars(text.data(), end, real);
      made.low = std::bit_cast<uint64_t>(real);
    }
  }

  Operand value(const Type* its, int depth = 0, Operand made = {}) {
    using enum Operand::Kind;
    if (!starts_value(s_->peek()) || depth > kDeepest) s_->refuse("a value");
    const Token& first = s_->next();
    made.type = its;
    made.name = first.text;
    const auto parts = [&](char closing) {
      for (; !s_->accept(closing); s_->accept(',')) made.parts.push_back(typed(depth + 1));
    };
    if (first.kind == '%' || first.kind == '@') {
      made.kind = first.kind == '%' ? local : global;
    } else if (first.kind == '[' || first.kind == '{' || first.kind == '<') {
      made.kind = aggregate;
      const bool is_packed = first.kind == '<' && s_->accept('{');
      parts(first.kind == '[' ? ']' : first.kind == '{' || is_packed ? '}' : '>');
      if (is_packed) s_->expect('>');
    } else if (first.kind == '!') {
      if (s_->peek().kind == '{' || s_->peek().kind == '(') s_->skip();
    } else if (first.kind != 'w') {
      s_->refuse("a value");
    } else if (is_number(first) || first.text == "true") {
      made.kind = Operand::Kind::number;
      read_number(made, first.text == "true" ? "1" : first.text);
    } else if (first.text == "c") {
      made.kind = bytes;
      made.name = s_->expect('"');
    } else if (!kZeros.contains(first.text)) {
      while (s_->peek().kind == 'w') {
        if (s_->next().text == "inrange") s_->skip();
      }
      s_->expect('(');
      made.kind = first.text == "getelementptr" ? address
                  : first.text == "splat"       ? aggregate
                                                : cast;
      if (made.kind == address) made.source = type();
      s_->accept(',');
      if (made.kind == cast) made.parts.push_back(typed(depth + 1));
      if (s_->accept("to")) type();
      parts(')');
      if (made.parts.empty() || its->count > 4096) s_->refuse("a short constant");
      if (made.kind == aggregate) made.parts.resize(its->count, Operand(made.parts[0]));
    }
    return made;
  }

  void global() {
    const std::string& name = s_->next().text;
    Global& made = unit_.globals[name] = {.name = name};
    try {
      s_->expect('=');
      for (const std::string& word : flags()) {
        made.is_constant |= word == "constant";
        made.is_external |= word == "external" || word == "extern_weak";
        made.per_thread |= word == "thread_local";
        made.is_alias |= word == "alias";
      }
      made.type = type();
      if (made.is_alias) {
        while (!s_->accept(',')) s_->skip();
        made.value = typed();
      } else if (!made.is_external) {
        made.value = value(made.type);
      }
    } catch (const Refusal& refusal) {
      made.fault = refusal.what();
    }
  }

  /// The params of a declaration, if all are of the type `name`.
  std::vector<Operand> floats_taken(const std::string& name) {
    std::vector<Operand> params;
    for (s_->expect('('); s_->at(name); s_->accept(',')) {
      params.push_back({Operand::Kind::local, type(), std::to_string(params.size())});
      s_->accept("noundef");
    }
    return s_->accept(')') ? params : std::vector<Operand>();
  }

  /// Returns the function if its body follows.
  Function* header() {
    const bool has_body = s_->at("define");
    std::string result;
    while (s_->peek().kind != '@') result = s_->next().text;
    const std::string& name = s_->next().text;
    Function& made = unit_.functions[name] = {.name = name};
    if (!has_body) {
      if (result == "float" || result == "double") made.params = floats_taken(result);
      return nullptr;
    }
    int unnamed = 0;
    for (s_->expect('('); !s_->accept(')'); s_->accept(',')) {
      if (s_->accept("...")) continue;
      made.params.push_back(typed());
      unnamed += std::isdigit(made.params.back().name.c_str()[0] & 127) != 0;
    }
    made.blocks.push_back({std::to_string(unnamed)});
    return &made;
  }

  void line_of(Function& function) {
    if (s_->peek(1).kind == ':') {
      if (!function.blocks.back().instructions.empty()) function.blocks.emplace_back();
      function.blocks.back().name = s_->peek().text;
      return;
    }
    if (s_->peek().kind == '#') return;  // A record for debuggers.
    Instruction& made = function.blocks.back().instructions.emplace_back();
    for (std::size_t i = 0; s_->peek(i + 1).kind; ++i) {
      const Token& token = s_->peek(i);
      const std::string& next = s_->peek(i + 1).text;
      if (token.kind == '!' && token.text == "dbg") made.place = metadata_.place(next);
      if (token.kind == '!' && token.text == "tbaa") made.accessed = metadata_.accessed(next);
      if (token.kind == '!' && token.text == "annotation") made.words.push_back(token.text);
      if (token.kind == 'w' && token.text == "label") made.labels.push_back(next);
    }
    try {
      if (s_->peek().kind == '%') made.name = s_->next().text;
      s_->accept('=');
      if (!s_->accept("tail") && !s_->accept("musttail")) s_->accept("notail");
      made.opcode = s_->expect('w');
      instruction(made);
    } catch (const Refusal& refusal) {
      made.fault = refusal.what();
    }
  }

  void instruction(Instruction& made) {
    const std::string& opcode = made.opcode;
    if (opcode == "call" || opcode == "invoke") return call(made);
    made.words = flags();
    if (kTwoOperands.contains(opcode)) {
      made.operands.push_back(typed());
      s_->expect(',');
      made.operands.push_back(value(made.operands[0].type));
    } else if (kCasts.contains(opcode)) {
      made.operands.push_back(typed());
      s_->expect('w');
      made.type = type();
    } else if (opcode == "phi") {
      for (made.type = type(); s_->accept('['); s_->accept(',')) {
        made.operands.push_back(value(made.type));
        s_->expect(',');
        made.labels.push_back(s_->expect('%'));
        s_->expect(']');
      }
    } else {
      if (opcode == "load" || opcode == "alloca" || opcode == "getelementptr") made.type = type();
      list(made);
    }
  }

  /// What most instructions end with: typed values, indices and attributes, between commas.
  void list(Instruction& made) {
    while (!s_->at_end() && s_->peek().kind != '!') {
      if (s_->accept("label") || s_->at("void")) {
        s_->next();
      } else if (s_->accept("align")) {
        made.alignment = s_->integer();
      } else if (is_number(s_->peek())) {
        made.indices.push_back(s_->integer());
      } else if (starts_type(s_->peek()) && (made.opcode != "switch" || s_->peek().kind != '[')) {
        made.operands.push_back(typed());
      } else {
        made.words.push_back(s_->next().text);
      }
    }
  }

  void call(Instruction& made) {
    attributes(starts_type);
    made.type = type();
    if (s_->peek().kind == '(') {
      made.words.emplace_back("variadic");
      s_->skip();
    }
    const Type* pointer = scalar_type({'w', "ptr"});
    const bool is_assembly = s_->at("asm");
    while (is_assembly && s_->peek().kind != '(' && !s_->at_end()) s_->next();
    const Operand callee = is_assembly ? Operand{.type = pointer} : value(pointer);
    for (s_->expect('('); !s_->accept(')'); s_->accept(',')) made.operands.push_back(typed());
    made.operands.push_back(callee);
    if (is_assembly) throw Refusal(kHasAssembly);
  }

  std::vector<Statement> all_;
  Metadata metadata_;
  Unit& unit_;
  Statement* s_ = nullptr;
  std::map<std::string, Type*> named_;
};

}  // namespace

void parse(std::string_view text, Unit& unit) { Parser(text, unit).run(); }

}  // namespace ferrule::compiler::llvm
