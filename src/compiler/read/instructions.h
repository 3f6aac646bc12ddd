// Turns the instructions of one function into nodes. A value of LLVM's is a list of its scalars.

#pragma once

#include "compiler/ir/access.h"
#include "compiler/ir/builder.h"
#include "compiler/read/symbols.h"

namespace ferrule::compiler::llvm {

class Instructions {
 public:
  Instructions(Builder& builder, Symbols& symbols, Space locals)
      : b(builder), symbols_(symbols), locals_(locals) {}

  Values value(const Operand& operand);
  Value scalar(const Operand& operand);
  void define(const std::string& name, Values values) { values_[name] = std::move(values); }

  /// Any but a phi or one that ends a block. An `invoke` is taken as a call.
  void read(const Instruction& instruction);

  /// These begin and end a function, for its arrays of no fixed length.
  void enter(const Function& function);
  void leave();

  // In calls.cc.
  void receive(const std::vector<Operand>& params);
  void send(const Values& values);
  /// Fails the call, if that is all that a call does. It lies in `block`, if that is known.
  bool read_failure(const Instruction& instruction, const std::vector<Instruction>& block = {});

 private:
  Values compute(const Instruction& instruction);
  Values opaque(const Instruction& instruction);
  Values atomic(const Instruction& instruction);
  Values elementwise(const Instruction& instruction);
  Values rearranged(const Instruction& instruction);
  Value element_address(const Instruction& instruction);
  Value moved(Value pointer, int64_t bytes);
  Values load(const Instruction& instruction);
  void store(const Instruction& instruction);
  Value load(Value pointer, Access access = Access::whole(kLong)) {
    return b.make(Op::load, value_type(access.type), {pointer}, access.number());
  }
  void store(Value pointer, Value value, Access access = Access::whole(kLong), Op op = Op::store) {
    b.make(op, Scalar::none, {pointer, value}, access.number());
  }

  Value newest_array();
  Value allocate_array(Value bytes);
  /// Frees those that are newer than `kept`.
  void free_arrays(Value kept);

  // In calls.cc.
  Values call(const Instruction& instruction);
  std::optional<Values> marker(std::string_view name, const Instruction& instruction,
                               const Values& x);
  std::optional<Values> on_memory(std::string_view name, const Instruction& instruction,
                                  const Values& x);
  Values on_numbers(std::string_view name, const Instruction& instruction);
  Values call_inside(const Instruction& instruction, const Values& x);
  Values call_outside(const Instruction& instruction, Values x);
  Value mailbox(int64_t slot);
  Values received(const Type& type, int64_t& slot);

  static constexpr auto kLong = Scalar::i64;

  Builder& b;
  Symbols& symbols_;
  Space locals_;
  Buffer* newest_array_ = nullptr;
  std::unordered_map<std::string, Values> values_;
  std::unordered_map<std::string, const Type*> allocated_;
  std::unordered_map<std::string, Buffer*> tiles_;
  std::unordered_set<Value> fresh_;  // The locals whose lives have a marked start.
};

}  // namespace ferrule::compiler::llvm
