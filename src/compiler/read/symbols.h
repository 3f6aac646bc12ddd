// The buffers that stand for LLVM's objects, and the functions that the kernel reaches.

#pragma once

#include <cxxabi.h>

#include <cstring>
#include <memory>

#include "compiler/read/llvm.h"
#include "compiler/read/read.h"
#include "ferrule/scalar/formats.h"

namespace ferrule::compiler::llvm {

inline uint64_t bits_of_float(Scalar type, double value) {
  const auto single = static_cast<float>(value);
  if (type == Scalar::f16) return detail::HalfFormat::round(single);
  if (type == Scalar::bf16) return detail::BrainFormat::round(single);
  if (type == Scalar::f32) return std::bit_cast<std::uint32_t>(single);
  return std::bit_cast<uint64_t>(value);
}

inline std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  const std::string text = plain ? plain.get() : name;
  // A function's static variable is `function(parameters)::variable`.
  if (const size_t local = text.rfind(")::");
      local != std::string::npos && !text.ends_with(')') && !text.ends_with(" const")) {
    return "`" + text.substr(local + 3) + "`";
  }
  return "`" + text.substr(0, text.find('(', 1)) + "`";
}

class Symbols {
 public:
  Symbols(const Unit& unit, Module& module) : unit(unit), module_(module) {}

  /// Refuses, with `cause`, unless the module takes that route or a wider one.
  void need(Route route, const std::string& cause) const {
    if (module_.route < route) throw Refusal(cause);
  }

  /// An array of `count` objects.
  Buffer* object(const Type& type, int64_t count, Space space, std::string name) {
    Buffer made{.name = std::move(name), .space = space};
    if (__builtin_mul_overflow(type.size(), count, &made.count) || made.count < 0) {
      throw Refusal("it has an object of over a terabyte");
    }
    made.has_array = count > 1 || type.has_array();
    made.is_punned = type.is_punned();
    const Type* element = &type;
    while (element->kind == Type::Kind::array || element->elements.size() == 1) {
      element = &element->element(0);
    }
    made.period = std::max<int64_t>(element->size(), 1);
    // Padding is memory too: a union has the type of one member, and the others may use its gaps.
    int64_t end = 0;
    const auto pad = [&](int64_t until) {
      while (end < until) {
        int64_t bytes = 4;
        while (end % bytes != 0 || end + bytes > until) bytes /= 2;
        made.fields.push_back({end, integer_type(static_cast<int>(8 * bytes))});
        end += bytes;
      }
    };
    for (const auto& [at, leaf] : element->leaves()) {
      pad(at);
      made.fields.push_back({at, leaf->bits == 1 ? Scalar::i8 : leaf->scalar});
      end = at + bytes_of(leaf->scalar);
    }
    pad(made.period);
    const Scalar first = made.fields[0].type;
    if (all_of(made.fields, [&](const Field& each) { return each.type == first; })) {
      made.fields.resize(1);
      made.period = bytes_of(first);
    }
    return module_.add(std::move(made));
  }

  /// A global's buffer, and the offset into it; or no buffer, and what stands for a function.
  std::pair<Buffer*, int64_t> locate(const Operand& constant) {
    using enum Operand::Kind;
    if (constant.kind == zero || constant.kind == Operand::Kind::number)
      return {nullptr, constant.low};
    if (constant.kind == cast || constant.kind == address) {
      auto [buffer, offset] = locate(constant.parts[0]);
      const Type* type = constant.source;
      for (std::size_t i = 1; type && i < constant.parts.size(); ++i) {
        const auto index = static_cast<std::int32_t>(constant.parts[i].low);
        offset += i == 1 ? index * type->size() : type->offset(index);
        if (i > 1) type = &type->element(index);
      }
      return {buffer, offset};
    }
    if (const Function* function = find(constant.name)) {
      need(Route::general, "it takes the address of " + demangled(constant.name));
      has_function_pointers = true;
      return {nullptr, pointer_to(this->number(*function))};
    }
    const auto found = unit.globals.find(constant.name);
    if (found == unit.globals.end() || ++depth_ > 200) {
      throw Refusal("LLVM's text lacks " + demangled(constant.name));
    }
    const Global& named = found->second;
    const auto place =
        named.is_alias ? locate(named.value) : std::pair(this->global(named), int64_t{0});
    --depth_;
    return place;
  }

  /// The C string that a constant points to, or nothing.
  std::string text(const Operand& constant) const {
    const auto found = unit.globals.find(constant.name);
    const bool is_text = constant.kind == Operand::Kind::global && found != unit.globals.end() &&
                         found->second.value.kind == Operand::Kind::bytes;
    return is_text ? found->second.value.name.c_str() : "";
  }

  /// Stands for the array that Clang's check of bounds describes at `constant`, if that is known.
  Buffer* bounded_array(const Operand& constant) {
    // { place, type of the array, type of the index }, and a type is { kind, size, "'float[4]'" }.
    const auto part = [&](const Operand& pointer, std::size_t number) -> const Operand* {
      const auto found = unit.globals.find(pointer.name);
      const bool has_it = found != unit.globals.end() && found->second.value.parts.size() > number;
      return has_it ? &found->second.value.parts[number] : nullptr;
    };
    const Operand* type = part(constant, 1);
    const Operand* name = type ? part(*type, 2) : nullptr;
    // An alias is followed by what it stands for, and a template's arguments may have brackets.
    const std::size_t closing = name ? name->name.rfind('>') + 1 : 0;
    const std::size_t bracket = name ? name->name.find('[', closing) : std::string::npos;
    if (bracket == std::string::npos) return nullptr;
    const int64_t length = std::strtoll(name->name.c_str() + bracket + 1, nullptr, 10);
    if (length == 0) return nullptr;  // It is not fixed.
    return module_.add(Buffer{.name = "a local array", .space = Space::constant, .count = length});
  }

  Buffer* static_text(int slot) {
    Buffer*& known = buffers_[" text" + std::to_string(slot)];
    if (known) return known;
    return known = module_.add(Buffer{.name = "a string",
                                      .space = Space::text,
                                      .fields = {{0, Scalar::i8}},
                                      .period = 1,
                                      .slot = slot});
  }

  /// The function of a name or an alias, or null.
  const Function* find(const std::string& name) const {
    const auto alias = unit.globals.find(name);
    const bool is_alias = alias != unit.globals.end() && alias->second.is_alias;
    const auto found = unit.functions.find(is_alias ? alias->second.value.name : name);
    return found == unit.functions.end() ? nullptr : &found->second;
  }

  /// The number of a function in the module. It is read later.
  int number(const Function& function) {
    if (!contains(functions, &function)) functions.push_back(&function);
    return static_cast<int>(std::ranges::find(functions, &function) - functions.begin());
  }

  /// What a pointer to that function holds.
  static int64_t pointer_to(int number) { return int64_t{16} * (number + 1); }

  const Unit& unit;
  std::vector<const Function*> functions;
  bool has_function_pointers = false, has_lent_memory = false;
  bool has_variables = false;  // Globals that may need their constructors.

 private:
  static constexpr int64_t kLargestGlobal = 64 << 20;

  Buffer* global(const Global& global) {
    Buffer*& known = buffers_[global.name];
    if (known) return known;
    if (!global.fault.empty()) throw Refusal(global.fault);
    if (!global.is_constant || global.is_external) {
      need(Route::general, "it uses the variable " + demangled(global.name));
      has_variables = true;
    }
    if (global.is_external) {
      return known = module_.add(
                 Buffer{.name = global.name, .space = Space::global, .is_external = true});
    }
    const std::string name = global.is_constant ? demangled(global.name) : global.name;
    const Space space = global.is_constant ? Space::constant : Space::global;
    Buffer* made = known = object(*global.type, 1, space, name);
    if (made->count > kLargestGlobal) throw Refusal("it has a global of over 64 MiB");
    made->per_thread = global.per_thread;
    made->is_constant = global.is_constant;
    made->bytes.resize(made->count);
    write(*made, 0, global.value);
    if (!made->links.empty()) made->space = Space::global;
    return made;
  }

  void write(Buffer& buffer, int64_t at, const Operand& constant) {
    using enum Operand::Kind;
    const int64_t size = constant.type->size();
    if (at + size > buffer.count) throw Refusal("LLVM's text has a constant that is too large");
    char* const to = buffer.bytes.data() + at;
    if (constant.kind == aggregate) {
      for (int64_t i = 0; i < std::ssize(constant.parts); ++i) {
        write(buffer, at + constant.type->offset(i), constant.parts[i]);
      }
    } else if (constant.kind == bytes) {
      constant.name.copy(to, size);
    } else if (constant.kind != zero) {
      const Scalar type = constant.type->scalar;
      uint64_t words[2] = {constant.low, constant.high};
      if (is_float(type)) words[0] = bits_of_float(type, std::bit_cast<double>(constant.low));
      if (constant.kind != Operand::Kind::number) {
        const auto [target, offset] = locate(constant);
        if (target) buffer.links.push_back({at, target});
        words[0] = offset;
      }
      std::memcpy(to, words, std::min<int64_t>(size, sizeof words));
    }
  }

  Module& module_;
  std::map<std::string, Buffer*> buffers_;
  int depth_ = 0;
};

}  // namespace ferrule::compiler::llvm
