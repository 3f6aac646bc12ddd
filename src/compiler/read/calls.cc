// Calls: of the markers in ferrule/reading/markers.h, of intrinsics, and of real functions.

#include "compiler/ir/records.h"
#include "compiler/read/arithmetic.h"
#include "compiler/read/instructions.h"

namespace ferrule::compiler::llvm {
namespace {

using Names = std::initializer_list<std::string_view>;

// A number, and the bounds that passes/bounds.h gives a pointer.
constexpr int64_t kSlotBytes = 24;

bool starts_with_any(std::string_view name, Names starts) {
  return any_of(starts, [&](auto start) { return name.starts_with(start); });
}

/// "llvm.uadd.sat.i32" gives "uadd.sat", and `sinf` gives "sin". A function of another library
/// gives nothing, as it may have the name of an intrinsic.
std::string_view plain_name(std::string_view name, const Instruction& call) {
  if (!starts_with_any(name, {"llvm.", "ferrule."})) {
    const bool is_single = call.operands[0].type->scalar == Scalar::f32;
    name.remove_suffix(is_single && name.ends_with('f'));
    const Names on_bytes = {"bcmp", "calloc", "memcmp", "memcpy", "memmove", "memset", "strlen"};
    return is_c_maths(name) || contains(on_bytes, name) ? name : "";
  }
  name.remove_prefix(name.find('.') + 1);
  for (std::size_t dot = 0; (dot = name.find('.', dot + 1)) != std::string_view::npos;) {
    const std::string_view part = name.substr(dot + 1, name.find('.', dot + 1) - dot - 1);
    if (part.find_first_of("0123456789") != std::string_view::npos) return name.substr(0, dot);
  }
  return name;
}

/// Functions that take pointers, and neither read nor write a float that has a derivative.
bool leaves_floats_alone(std::string_view name) {
  // clang-format off
  constexpr std::string_view kInC[] = {
      "posix_memalign", "printf", "fprintf", "snprintf", "puts", "fputs", "fputc", "fwrite",
      "fflush", "strcmp", "strncmp", "strchr", "strstr", "strtol", "memchr", "__dynamic_cast"};
  return contains(kInC, name) || is_allocator(name) || is_releaser(name) ||
         starts_with_any(name, {
             "__cxa_guard_", "_ZNSt8__detail", "_ZNKSt8__detail", "_ZSt18_Rb_tree_",
             "_ZSt28_Rb_tree_", "_ZSt29_Rb_tree_", "_ZSt11_Hash_bytes", "_ZNSt8ios_base4Init",
             "_ZNSo", "_ZSt16__ostream_insert"});
  // clang-format on
}

bool has_foreign_variable(const Unit& unit) {
  return any_of(unit.globals, [](const auto& entry) {
    const Global& each = entry.second;
    const bool is_standard = starts_with_any(each.name, {"_ZSt", "_ZNSt", "_ZT", "__"}) ||
                             each.name == "stdout" || each.name == "stderr";
    return each.is_external && !each.is_constant && !is_standard;
  });
}

bool draws_numbers(std::string_view name) {
  return name == "rand" || name == "random" || name.ends_with("rand48") ||
         name.starts_with("_ZNSt13random_device");
}

}  // namespace

bool Instructions::read_failure(const Instruction& instruction,
                                const std::vector<Instruction>& block) {
  if (instruction.operands.empty() || instruction.operands.back().kind != Operand::Kind::global) {
    return false;
  }
  const std::string& name = instruction.operands.back().name;
  const std::string where = b.here(), first = symbols_.text(instruction.operands[0]);
  if (name == "__assert_fail" || name == "__assert_rtn") {
    b.fail("the assertion `" + first + "` failed" + where);
  } else if (name.starts_with("__ubsan_handle_divrem_overflow")) {
    b.fail("an integer is divided by zero" + where);
  } else if (name.starts_with("__ubsan_handle_out_of_bounds")) {
    if (Buffer* array = symbols_.bounded_array(instruction.operands[0])) {
      Value index = scalar(instruction.operands.at(1));
      b.add({.op = Op::check, .args = {index, b.size(array)}, .number = -1, .buffer = array});
    }
    b.fail("an index is out of range for a local array" + where);
  } else if (name == "__ubsan_handle_missing_return") {
    b.fail("a function ends without returning a value" + where);
  } else if (name == "ferrule.outside") {
    b.fail(kStrays + ("a local array" + where));
  } else if (name == "abort" ||
             starts_with_any(name, {"llvm.trap", "llvm.ubsantrap", "_ZSt9terminate"})) {
    b.fail("the kernel aborted" + where);
  } else if (name == "__cxa_allocate_exception" || name.find("__throw_") != std::string::npos) {
    // Only the kernel as it is written can catch an exception, or give one of its own a message.
    if (instruction.opcode == "invoke") symbols_.need(Route::values, "it may throw an exception");
    if (name == "__cxa_allocate_exception")
      symbols_.need(Route::general, "it may throw an exception");
    std::string what = first.empty() && name.starts_with("_Z") ? demangled(name) : first;
    for (const Instruction& each : block) {  // An exception's constructor follows its allocation.
      if (what.empty() && each.operands.size() == 3) what = symbols_.text(each.operands[1]);
    }
    b.fail("the kernel threw an exception" + where + (what.empty() ? "" : ": " + what));
  } else {
    return false;
  }
  return true;
}

Values Instructions::call(const Instruction& instruction) {
  const Operand& callee = instruction.operands.back();
  const Function* function = symbols_.find(callee.name);
  const bool is_inside =
      callee.kind == Operand::Kind::local || (function && !function->blocks.empty());
  const std::string_view name = plain_name(callee.name, instruction);
  if (!is_inside) {
    if (read_failure(instruction) ||
        starts_with_any(
            callee.name,
            {"llvm.assume", "llvm.lifetime.end", "llvm.experimental.noalias", "llvm.prefetch",
             "llvm.invariant", "llvm.sideeffect", "__cxa_atexit", "__cxa_thread_atexit"})) {
      return {};
    }
    if (Values results = on_numbers(name, instruction); !results.empty()) return results;
  }
  Values x;
  for (std::size_t i = 0; i + 1 < instruction.operands.size(); ++i) {
    for (Value each : value(instruction.operands[i])) x.push_back(each);
  }
  if (is_inside) return call_inside(instruction, x);
  const auto known = callee.name.starts_with("ferrule.") ? marker(name, instruction, x)
                                                         : on_memory(name, instruction, x);
  return known ? *known : call_outside(instruction, x);
}

Values Instructions::on_numbers(std::string_view name, const Instruction& instruction) {
  std::vector<Values> x;
  std::vector<Value> pointers;  // Where `sincos`, `modf` and `frexp` leave their further results.
  for (std::size_t i = 0; i + 1 < instruction.operands.size(); ++i) {
    const Operand& operand = instruction.operands[i];
    if (operand.type->is_pointer) {
      if (name != "sincos" && name != "modf" && name != "frexp") return {};
      pointers.push_back(scalar(operand));
    } else {
      x.push_back(value(operand));
    }
  }
  if (x.empty() || x[0].empty()) return {};
  const Type& type = *instruction.operands[0].type->leaves().at(0).second;
  if (name == "fptosi.sat" || name == "fptoui.sat")
    return {cast(b, name.substr(0, 6), type, *instruction.type, x[0][0])};
  const auto leaves = instruction.type->leaves();
  Values results;
  for (std::size_t lane = 0; lane < x[0].size(); ++lane) {
    const auto own = mapped(x, [&](auto& each) { return each.at(each.size() == 1 ? 0 : lane); });
    const Scalar result = leaves.empty() ? Scalar::none : leaves[0].second->scalar;
    for (Value each : intrinsic(b, name, type, result, own)) results.push_back(each);
  }
  for (std::size_t i = 0; i < pointers.size() && results.size() >= pointers.size(); ++i) {
    Value each = results[results.size() - pointers.size() + i];
    store(pointers[i], each, Access::whole(each->type));
  }
  return results;
}

std::optional<Values> Instructions::marker(std::string_view name, const Instruction& instruction,
                                           const Values& x) {
  const Scalar type = instruction.type->scalar;
  if (name == "unset") return {{b.zero(type)}};
  const std::size_t needed = name == "effect.check" ? 4 : name == "effect.add" ? 2 : 1;
  if (x.size() < needed) throw Refusal("LLVM's text has a marker without its arguments");
  const int slot = static_cast<int>(x[0]->number);
  if (name == "coordinate" && (slot < 0 || slot >= std::ssize(b.module.grid))) {
    throw Refusal("LLVM's text has an axis that the Index lacks");
  }
  if (name.starts_with("fcmp.")) {
    Values lanes(x.size() / 2);
    for (std::size_t i = 0; i < lanes.size(); ++i)
      lanes[i] = compare_floats(b, name.substr(5, 3), x[i], x[lanes.size() + i]);
    return lanes;
  }
  if (name == "for_pass" && x.at(2)->is_constant()) {
    constexpr std::string_view kParts[] = {"argument", "tangent", "result", "closure"};
    const std::string_view part = kParts[x.at(3)->number & 3];
    return {{b.add({Op::like, type, {x[0], x[1]}, x[2]->number, nullptr, part})}};
  }
  if (name == "unrounded") return {{x[0]}};
  if (name == "extent") return {{b.extent(slot)}};
  if (name == "coordinate") return {{b.coordinate(slot)}};
  if (name == "static") return {{b.make(Op::static_value, type, {}, slot)}};
  if (name == "text") return {{b.address(symbols_.static_text(slot))}};
  if (name == "text_size") return {{b.make(Op::text_size, kLong, {}, slot)}};
  if (name == "axis") return {{b.make(Op::axis, kLong, x)}};
  if (name == "effect.team_size") return {{b.make(Op::team_size, kLong, x)}};
  if (name == "effect.tile") {
    const std::string& like = instruction.operands[0].name;
    Buffer*& tile = tiles_[like];
    if (!tile) tile = symbols_.object(*allocated_.at(like), x.at(1)->number, locals_, "a tile");
    tile->is_tile = tile->is_unset = true;
    b.make(Op::begin_life, Scalar::none, {b.address(tile)});
    return {{b.address(tile)}};
  }
  if (name == "effect.team_step") {
    b.make(Op::team_step, Scalar::none, {x[0]}, x.back()->is(1));
  } else if (name == "effect.add") {
    store(x[0], x.at(1), Access::whole(x.at(1)->type), Op::accumulate);
  } else if (name == "effect.check") {
    b.make(Op::check, Scalar::none, {x.at(2), x.at(3), x[0]}, x[1]->number);
  } else if (name == "effect.field" && x.size() == 5 && x[0]->buffer && x[1]->buffer) {
    add_column(b, *x[0]->buffer, {x[1]->buffer, x[2]->number, x[3]->number}, x[4]->number);
  } else if (name == "fail") {
    b.make(Op::fail, Scalar::none, x);
  } else {
    return std::nullopt;
  }
  return Values{};
}

std::optional<Values> Instructions::on_memory(std::string_view name, const Instruction& instruction,
                                              const Values& x) {
  const std::vector<Operand>& operands = instruction.operands;
  if (name == "threadlocal.address") return x;
  if (name == "lifetime.start") {
    b.make(Op::begin_life, Scalar::none, {x.at(0)});
    if (x[0]->buffer) fresh_.insert(x[0]);
    return Values{};
  }
  if (name == "stacksave") return Values{load(newest_array())};
  if (name == "stackrestore") {
    free_arrays(x.at(0));
    return Values{};
  }
  const bool fills = name == "memset" || name == "memset.inline";
  // Clang's own clearing of a large local, whose byte is what `unset` gives.
  if (fills && instruction.has("annotation") && operands.at(1).kind == Operand::Kind::local &&
      fresh_.erase(x[0])) {
    x[0]->buffer->is_unset = true;
    return Values{};
  }
  if (fills || name == "memcpy" || name == "memcpy.inline" || name == "memmove") {
    const int64_t alignment =
        std::min(operands[0].alignment, fills ? 16 : operands.at(1).alignment);
    b.make(fills ? Op::fill : Op::copy, Scalar::none,
           {x.at(0), fills ? b.convert(x.at(1), Scalar::i8) : x.at(1), b.convert(x.at(2), kLong)},
           Access::aligned(Scalar::none, false, alignment).number());
    return Values{x[0]};
  }
  if (name == "calloc" && b.module.route != Route::direct) {
    Value bytes = b.times(x.at(0), x.at(1));
    Value memory = b.external("malloc", kLong, {bytes});
    b.make(Op::fill, Scalar::none,
           {memory, b.zero(Scalar::i8), b.select(b.equal(memory, 0), b.index(0), bytes)});
    return Values{memory};
  }
  if (name != "memcmp" && name != "bcmp" && name != "strlen") return std::nullopt;
  // Strings are compared where they lie, so that a static one needs no library.
  const bool measures = name == "strlen";
  Value result = b.zero(instruction.type->scalar), found = result;
  Value runs = measures ? b.truth(true) : b.below(b.index(0), x.at(2));
  b.when(runs, [&] {
    Loop& loop = *b.open_loop(nullptr)->loop;
    const auto byte = [&](Value pointer) {
      return b.convert(load(b.binary(Op::offset, pointer, loop.counter), {Scalar::i8}),
                       result->type);
    };
    found = measures ? loop.counter : b.minus(byte(x[0]), byte(x[1]));
    loop.again = measures ? b.unequal(byte(x.at(0)), result)
                          : b.both(b.equal(found, result), b.below(b.plus(loop.counter, 1), x[2]));
    b.close_loop();
  });
  return Values{b.select(runs, found, result)};
}

Value Instructions::mailbox(int64_t slot) {
  return moved(b.address(&mailbox_of(b.module, kSlotBytes * (slot + 1))), kSlotBytes * slot);
}

void Instructions::send(const Values& values) {
  for (int64_t slot = 0; slot < std::ssize(values); ++slot) {
    Value each = values[slot];
    if (each->type == Scalar::i128) throw Refusal("a function takes a 128-bit integer");
    if (each->type == Scalar::boolean) each = b.convert(each, Scalar::i8);
    store(mailbox(slot), each, Access::aligned(each->type, false, 8));
  }
}

Values Instructions::received(const Type& type, int64_t& slot) {
  Values values;
  for (const auto& [offset, leaf] : type.leaves()) {
    const Scalar held = value_type(leaf->scalar);
    Value from = mailbox(slot++);
    const Scalar sent = leaf->bits == 1 ? Scalar::i8 : held;
    values.push_back(b.convert(load(from, Access::aligned(sent, leaf->is_pointer, 8)), held));
  }
  return values;
}

void Instructions::receive(const std::vector<Operand>& params) {
  int64_t slot = 0;
  for (const Operand& param : params) {
    Values values = received(*param.type, slot);
    if (param.copied > 0) {
      Value own = b.address(b.module.add(Buffer{.space = Space::frame, .count = param.copied}));
      b.make(Op::copy, Scalar::none, {own, values.at(0), b.index(param.copied)},
             Access::aligned(Scalar::none, false, param.alignment).number());
      values = {own};
    }
    define(param.name, values);
  }
}

Values Instructions::call_inside(const Instruction& instruction, const Values& x) {
  const Operand& callee = instruction.operands.back();
  const bool is_direct = callee.kind != Operand::Kind::local;
  symbols_.need(Route::general, is_direct ? demangled(callee.name) + " is recursive"
                                          : "it calls a virtual function, or through a pointer");
  if (instruction.has("variadic")) throw Refusal("it calls a variadic function of its own");
  send(x);
  if (is_direct) {
    b.make(Op::call, Scalar::none, {}, symbols_.number(*symbols_.find(callee.name)));
  } else {
    b.external("", Scalar::none, {scalar(callee)});  // It has no name: see `read`.
  }
  int64_t slot = 0;
  return received(*instruction.type, slot);
}

Values Instructions::call_outside(const Instruction& instruction, Values x) {
  const std::string& name = instruction.operands.back().name;
  const bool is_heap = is_allocator(name) || is_releaser(name) || name == "calloc";
  const std::string cause = is_heap ? "it uses the heap" : "it calls " + demangled(name);
  if (name.starts_with("llvm.")) throw Refusal("it uses the intrinsic " + demangled(name));
  symbols_.need(Route::values, cause);
  if (draws_numbers(name) && b.module.route == Route::derivative) {
    throw Refusal(cause +
                  ", which would draw other numbers when the derivative runs the kernel "
                  "again; pass in a seed, or numbers from jax.random");
  }
  // A library may have kept an address from another call, or own a variable that the kernel uses.
  const bool is_harmless = leaves_floats_alone(name);
  bool reaches_memory =
      !is_harmless && (symbols_.has_lent_memory || has_foreign_variable(symbols_.unit));
  for (std::size_t i = 0; i + 1 < instruction.operands.size(); ++i) {
    const Operand& operand = instruction.operands[i];
    const bool is_plain =
        operand.type->kind == Type::Kind::scalar && !is_short_float(operand.type->scalar);
    if (!is_plain || operand.copied > 0 || operand.returned > 0) {
      throw Refusal(cause + ", whose code Ferrule cannot see, with a struct");
    }
    reaches_memory |= operand.type->is_pointer && operand.kind != Operand::Kind::zero &&
                      symbols_.text(operand).empty() && !is_harmless;
  }
  symbols_.has_lent_memory |= reaches_memory;
  const Type& type = *instruction.type;
  if ((type.kind != Type::Kind::scalar && type.kind != Type::Kind::nothing) ||
      is_short_float(type.scalar)) {
    // The standard library's hash tables return a flag and a count, in two registers.
    if (!leaves_floats_alone(name) || type.size() != 16) {
      throw Refusal(cause + ", whose code Ferrule cannot see, and which returns a struct");
    }
    Value both = b.external(name, Scalar::i128, x);
    return mapped(type.leaves(), [&](const auto& leaf) {
      return b.bits(both, static_cast<int>(8 * leaf.first), leaf.second->scalar);
    });
  }
  // `number` is that of the arguments ahead of `...`, which only `printf` and its kin have here.
  const int64_t fixed = !instruction.has("variadic") ? 0
                        : name == "printf"           ? 1
                        : name == "fprintf"          ? 2
                                                     : 3;
  if (fixed > std::ssize(x) || (fixed > 0 && (reaches_memory || !name.ends_with("printf")))) {
    throw Refusal(cause + ", which is variadic");
  }
  // An offset tells a pointer from a length.
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (instruction.operands[i].type->is_pointer) x[i] = b.binary(Op::offset, x[i], 0);
    if (instruction.operands[i].is_signed) x[i] = b.make(Op::sext, Scalar::i32, {x[i]});
  }
  return {b.external(name, type.scalar, x, reaches_memory ? kReachesMemory : fixed)};
}

}  // namespace ferrule::compiler::llvm
