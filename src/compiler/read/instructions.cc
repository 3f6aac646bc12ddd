#include "compiler/read/instructions.h"

#include "compiler/read/arithmetic.h"

namespace ferrule::compiler::llvm {
namespace {

/// LLVM loads and stores a float as an integer where the code only wants its bits.
bool is_bits_of_float(const Instruction& access, const Type& type) {
  return is_integer(type.scalar) && is_float(access.accessed) &&
         type.bits == bits_of(access.accessed);
}

/// How memory holds a scalar at `offset`: in pieces, each with the bit that it starts at.
std::vector<std::pair<int, Access>> pieces_of(const Instruction& access, int64_t offset,
                                              const Type& leaf) {
  std::vector<std::pair<int, Access>> pieces;
  for (int done = 0; done < leaf.bits; done += bits_of(pieces.back().second.type)) {
    const int most = static_cast<int>(std::bit_floor((leaf.bits - done + 7U) / 8 * 8));
    const Scalar type = is_float(leaf.scalar) ? leaf.scalar : integer_type(std::min(64, most));
    const int64_t at = offset + done / 8, both = access.alignment | at;
    const bool is_exact = is_integer(access.accessed) || leaf.is_pointer;
    pieces.emplace_back(done, Access::aligned(type, is_exact, both & -both, leaf.is_pointer));
  }
  return pieces;
}

// Of a local array on the heap. It keeps the alignment that `malloc` gives.
constexpr int64_t kHeaderBytes = 16;

bool moves_the_stack(const Instruction& each) {
  if (each.operands.empty()) return false;
  const Operand& last = each.operands.back();
  return each.opcode == "alloca" ? last.kind == Operand::Kind::local
                                 : last.name.starts_with("llvm.stacksave");
}

}  // namespace

Values Instructions::value(const Operand& operand) {
  using enum Operand::Kind;
  const auto leaves = operand.type->leaves();
  Values values;
  if (operand.kind == local) {
    // What is missing was computed on a path that is never taken.
    if (const auto found = values_.find(operand.name); found != values_.end())
      values = found->second;
  } else if (operand.kind == aggregate) {
    for (const Operand& part : operand.parts) {
      for (Value each : value(part)) values.push_back(each);
    }
  } else if (operand.kind == bytes) {
    for (const char byte : operand.name) values.push_back(b.module.constant(Scalar::i8, byte));
  } else if (operand.kind == number && is_float(operand.type->scalar)) {
    values = {b.module.real(value_type(operand.type->scalar), std::bit_cast<double>(operand.low))};
  } else if (operand.kind == number && operand.type->bits > 64) {
    const auto half = [&](uint64_t bits) {
      return b.convert(b.index(static_cast<int64_t>(bits)), Scalar::i128);
    };
    Value high = b.binary(Op::shl, half(operand.high), 64);
    values = {fitted(b, b.either(high, half(operand.low)), *operand.type)};
  } else if (operand.kind == number && operand.type->kind == Type::Kind::scalar) {
    const uint64_t bits = operand.low << (64 - operand.type->bits) >> (64 - operand.type->bits);
    values = {b.module.constant(operand.type->scalar, static_cast<int64_t>(bits))};
  } else if (operand.kind != zero) {
    const auto [buffer, offset] = symbols_.locate(operand);
    values = {buffer ? moved(b.address(buffer), offset) : b.index(offset)};
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Scalar type = value_type(leaves[i].second->scalar);
    if (i == values.size()) values.push_back(b.zero(type));
    if (values[i]->type != type) throw Refusal("LLVM's text has a value of two types");
  }
  values.resize(leaves.size());
  return values;
}

Value Instructions::scalar(const Operand& operand) {
  if (operand.type->kind != Type::Kind::scalar) throw Refusal("it has a vector of pointers");
  return value(operand)[0];
}

void Instructions::read(const Instruction& instruction) {
  Values values;
  try {
    if (!instruction.fault.empty()) throw Refusal(instruction.fault);
    values = compute(instruction);
  } catch (const Refusal&) {
    if (b.module.route != Route::survey || (!instruction.type && !instruction.name.empty())) throw;
    values = opaque(instruction);
  }
  if (!instruction.name.empty()) define(instruction.name, std::move(values));
}

/// All that a survey needs of an instruction is which memory it may reach.
Values Instructions::opaque(const Instruction& instruction) {
  Values pointers, results;
  for (const Operand& operand : instruction.operands) {
    if (!operand.type || !operand.type->is_pointer || operand.kind == Operand::Kind::zero) continue;
    if (operand.kind == Operand::Kind::global && symbols_.find(operand.name)) continue;
    pointers.push_back(scalar(operand));
    if (instruction.fault == kHasAssembly)  // It needs a check.
      b.external("unknown", Scalar::none, {load(pointers.back(), {Scalar::i8})});
  }
  b.external("unknown", Scalar::none, pointers, kReachesMemory * !pointers.empty());
  const Type* type = instruction.type;
  for (const auto& [offset, leaf] : type ? type->leaves() : decltype(type->leaves())())
    results.push_back(b.external("unknown", value_type(leaf->scalar), {}));
  return results;
}

/// For values it is a load and a store, so that workers which may meet there take turns.
Values Instructions::atomic(const Instruction& instruction) {
  symbols_.need(Route::general, "it has an atomic operation");
  const bool compares = instruction.opcode == "cmpxchg";
  const Route route = b.module.route;
  if (route == Route::derivative &&
      (instruction.operands.size() != 2 || !is_integer(instruction.operands[1].type->scalar))) {
    throw Refusal("it has an atomic operation, whose order is not known; add to a Sum instead");
  }
  if (instruction.opcode == "fence") throw Refusal("it has a fence");
  const Type& type = *instruction.operands.back().type;
  Value pointer = scalar(instruction.operands[0]), given = scalar(instruction.operands.back());
  const Access access = Access::aligned(type.scalar, false, instruction.alignment);
  Value old = load(pointer, access);
  if (route == Route::survey) b.external("unknown", Scalar::none, {old});  // It needs a check.
  if (route >= Route::survey) old = b.make(Op::atomic, given->type, {pointer});
  Value is_expected = compares ? b.equal(old, scalar(instruction.operands[1])) : nullptr;
  if (route == Route::general) {
    static const std::map<std::string, Op> kUpdates = {
        {"add", Op::add},     {"sub", Op::sub},   {"and", Op::bit_and}, {"or", Op::bit_or},
        {"xor", Op::bit_xor}, {"max", Op::smax},  {"min", Op::smin},    {"umax", Op::umax},
        {"umin", Op::umin},   {"fadd", Op::fadd}, {"fsub", Op::fsub}};
    const auto update = find_if(kUpdates, [&](auto& each) { return instruction.has(each.first); });
    if (compares) {
      given = b.select(is_expected, given, old);
    } else if (update != kUpdates.end()) {
      given = b.binary(update->second, old, given);
    } else if (!instruction.has("xchg")) {
      throw Refusal("it has an unusual atomic operation");
    }
    b.add({Op::store, Scalar::none, {pointer, given}, access.number(), nullptr, kAtomic});
  }
  return compares ? Values{old, is_expected} : Values{old};
}

Values Instructions::compute(const Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const std::vector<Operand>& operands = instruction.operands;
  if (opcode == "call" || opcode == "invoke") return call(instruction);
  if (opcode == "load") return load(instruction);
  if (opcode == "getelementptr") return {element_address(instruction)};
  if (opcode == "freeze") return value(operands.at(0));
  if (opcode.starts_with("extract") || opcode.starts_with("insert") || opcode == "shufflevector") {
    return rearranged(instruction);
  }
  if (opcode == "store") {
    store(instruction);
    return {};
  }
  if (opcode == "alloca") {
    Value count = operands.empty() ? b.index(1) : scalar(operands[0]);
    if (!count->is_constant()) {
      return {allocate_array(b.times(b.convert(count, kLong), instruction.type->size()))};
    }
    allocated_[instruction.name] = instruction.type;
    return {b.address(symbols_.object(*instruction.type, count->number, locals_, "a local array"))};
  }
  if (opcode == "atomicrmw" || opcode == "cmpxchg" || opcode == "fence") return atomic(instruction);
  if (opcode == "bitcast") {
    return reinterpret(b, *operands.at(0).type, *instruction.type, value(operands[0]));
  }
  return elementwise(instruction);
}

Values Instructions::elementwise(const Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const auto x = mapped(instruction.operands, [&](const Operand& each) { return value(each); });
  if (x.empty()) throw Refusal("it has LLVM's instruction " + opcode);
  const Type& type = instruction.operands[0].type->lane();
  const std::string predicate = instruction.words.empty() ? "" : instruction.words.back();
  Values results;
  for (std::size_t i = 0; i < x.back().size(); ++i) {
    Value a = x[0].at(x[0].size() == 1 ? 0 : i);
    if (opcode == "select" && x.size() == 3) {
      results.push_back(b.select(a, x[1].at(i), x[2][i]));
    } else if (type.kind != Type::Kind::scalar || opcode == "va_arg") {
      throw Refusal("it has LLVM's instruction " + opcode);
    } else if (opcode == "fneg") {
      results.push_back(b.make(Op::fneg, a->type, {a}));
    } else if (opcode == "icmp") {
      results.push_back(compare_integers(b, predicate, type, a, x[1][i]));
    } else if (opcode == "fcmp") {
      results.push_back(compare_floats(b, predicate, a, x[1][i]));
    } else if (instruction.type) {
      // Machines convert signed integers more readily.
      const bool is_natural = opcode == "uitofp" && instruction.has("nneg") && type.bits > 1;
      results.push_back(cast(b, is_natural ? "sitofp" : opcode, type,
                             *instruction.type->leaves().at(i).second, a));
    } else {
      results.push_back(binary(b, instruction, type, a, x.at(1).at(i)));
    }
  }
  return results;
}

Values Instructions::rearranged(const Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const std::vector<Operand>& operands = instruction.operands;
  Values whole = value(operands.at(0));
  if (opcode == "shufflevector") {
    for (Value each : value(operands.at(1))) whole.push_back(each);
    return mapped(value(operands.at(2)), [&](Value each) { return whole.at(each->number); });
  }
  if (opcode.ends_with("element")) {
    Value at = scalar(operands.back()), picked = whole.at(0);
    for (std::size_t i = 0; i < whole.size(); ++i) {
      Value is_it = b.equal(at, b.number(at, static_cast<double>(i)));
      if (opcode == "insertelement") whole[i] = b.select(is_it, scalar(operands.at(1)), whole[i]);
      picked = b.select(is_it, whole[i], picked);
    }
    return opcode == "insertelement" ? whole : Values{picked};
  }
  const Type* type = operands[0].type;
  std::size_t first = 0;
  for (const int64_t index : instruction.indices) {
    if (index >= type->length()) throw Refusal("LLVM's text has a bad index");
    for (int64_t i = 0; i < index && type->size() > 0; ++i) {
      first += type->element(i).leaves().size();
    }
    type = &type->element(index);
  }
  Values part = opcode == "insertvalue" ? value(operands.at(1)) : Values(type->leaves().size());
  for (std::size_t i = 0; i < part.size(); ++i) std::swap(part[i], whole.at(first + i));
  return opcode == "insertvalue" ? whole : part;
}

Value Instructions::moved(Value pointer, int64_t bytes) {
  return bytes == 0 ? pointer : b.binary(Op::offset, pointer, b.index(bytes));
}

Value Instructions::element_address(const Instruction& instruction) {
  const Type* type = instruction.type;
  Linear bytes;
  for (std::size_t i = 1; i < instruction.operands.size(); ++i) {
    const Operand& operand = instruction.operands[i];
    Value index = with_sign(b, scalar(operand), *operand.type);
    index = bits_of(index->type) < 64 ? b.make(Op::sext, kLong, {index}) : b.convert(index, kLong);
    if (i > 1 && type->kind == Type::Kind::structure) {
      bytes.add(type->offset(index->number));
      type = &type->element(index->number);
    } else {
      if (i > 1) type = &type->element(0);
      bytes.add(Linear::of(b.reach(index)), type->size());
    }
  }
  return b.binary(Op::offset, scalar(instruction.operands.at(0)), b.sum(bytes));
}

Values Instructions::load(const Instruction& instruction) {
  Value pointer = scalar(instruction.operands.at(0));
  if (is_bits_of_float(instruction, *instruction.type)) {
    Value real = load(pointer, Access::aligned(instruction.accessed, true, instruction.alignment));
    return {b.make(Op::bitcast, instruction.type->scalar, {real})};
  }
  Values values;
  for (const auto& [offset, leaf] : instruction.type->leaves()) {
    Value whole = nullptr;
    for (const auto& [done, access] : pieces_of(instruction, offset, *leaf)) {
      Value piece = load(moved(pointer, offset + done / 8), access);
      piece = b.convert(piece, value_type(leaf->scalar));
      whole = whole ? b.either(whole, b.binary(Op::shl, piece, done)) : piece;
    }
    values.push_back(is_float(leaf->scalar) ? whole : fitted(b, whole, *leaf));
  }
  return values;
}

void Instructions::store(const Instruction& instruction) {
  const Values values = value(instruction.operands.at(0));
  Value pointer = scalar(instruction.operands.at(1));
  if (is_bits_of_float(instruction, *instruction.operands[0].type)) {
    Value real = b.make(Op::bitcast, instruction.accessed, values);
    return store(pointer, real, Access::aligned(real->type, true, instruction.alignment));
  }
  auto next = values.begin();
  for (const auto& [offset, leaf] : instruction.operands[0].type->leaves()) {
    Value whole = *next++;
    for (const auto& [done, access] : pieces_of(instruction, offset, *leaf)) {
      Value piece = is_float(access.type) ? whole : b.bits(whole, done, access.type);
      store(moved(pointer, offset + done / 8), piece, access);
    }
  }
}

// Local arrays whose length is not fixed lie on the heap. Each starts with the address of the one
// before it, so the address of the newest serves as the stack's pointer.
void Instructions::enter(const Function& function) {
  const auto has_one = [](const BasicBlock& block) {
    return any_of(block.instructions, moves_the_stack);
  };
  if (none_of(function.blocks, has_one)) return;
  newest_array_ = b.module.add(
      Buffer{.name = "stack", .space = locals_, .count = 8, .fields = {{0, kLong}}, .period = 8});
  store(b.address(newest_array_), b.index(0));
}

void Instructions::leave() {
  if (newest_array_) free_arrays(b.index(0));
}

Value Instructions::newest_array() {
  symbols_.need(Route::values, "a local array has no fixed length");
  if (!newest_array_) throw Refusal("LLVM's text has a stack that it did not save");
  return b.address(newest_array_);
}

Value Instructions::allocate_array(Value bytes) {
  Value newest = newest_array(), size = b.plus(bytes, kHeaderBytes);
  b.fail_if(b.below(b.index(INT32_MAX), bytes),
            "a local array has a negative length, or over 2 GiB," + b.here());
  Value memory = b.external("malloc", kLong, {size});
  b.fail_if(b.equal(memory, 0), "cannot allocate the local array" + b.here());
  b.make(Op::fill, Scalar::none, {memory, b.zero(Scalar::i8), size});
  store(memory, load(newest));
  store(newest, memory);
  return moved(memory, kHeaderBytes);
}

void Instructions::free_arrays(Value kept) {
  Value newest = newest_array();
  const auto has_more = [&] { return b.unequal(load(newest), kept); };
  b.when(has_more(), [&] {
    Loop& loop = *b.open_loop(nullptr)->loop;
    Value memory = load(newest);
    store(newest, load(memory));
    b.external("free", Scalar::none, {memory});
    loop.again = has_more();
    b.close_loop();
  });
}

}  // namespace ferrule::compiler::llvm
