// Local arrays whose length is not fixed lie on the heap. Each starts with the address of the one
// before it, so the address of the newest serves as the stack's pointer.

#include "compiler/read/instructions.h"

namespace ferrule::compiler::llvm {
namespace {

// It keeps the alignment that `malloc` gives.
constexpr int64_t kHeaderBytes = 16;

bool moves_the_stack(const Instruction& each) {
  if (each.operands.empty()) return false;
  const Operand& last = each.operands.back();
  return each.opcode == "alloca" ? last.kind == Operand::Kind::local
                                 : last.name.starts_with("llvm.stacksave");
}

}  // namespace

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
  Value memory = b.external("malloc", kLong, {size});
  b.fail_if(b.equal(memory, 0), "cannot allocate the local array" + b.here());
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
