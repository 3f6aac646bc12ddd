// LLVM's text, as far as Ferrule reads it.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler::llvm {

using Scalar = compiler::Type;

struct Type {
  enum class Kind : std::uint8_t { nothing, scalar, array, vector, structure, unknown };

  Kind kind = Kind::unknown;
  Scalar scalar = Scalar::none;  // What holds it. A pointer is an i64.
  int bits = 0;
  bool is_pointer = false, is_packed = false;
  int64_t count = 0;
  std::vector<const Type*> elements;
  std::string name;

  /// These refuse a type that has no layout.
  int64_t size() const { return laid_out().size_; }
  int64_t alignment() const { return laid_out().alignment_; }
  int64_t offset(int64_t element) const;
  const Type& element(int64_t index) const;
  int64_t length() const { return kind == Kind::structure ? std::ssize(elements) : count; }

  /// The scalars in it, each with its offset.
  std::vector<std::pair<int64_t, const Type*>> leaves() const;

 private:
  const Type& laid_out() const;

  mutable int64_t size_ = -1, alignment_ = 0;
  mutable std::vector<int64_t> offsets_;
};

struct Operand {
  enum class Kind : std::uint8_t { local, global, number, zero, aggregate, bytes, address, cast };

  Kind kind = Kind::zero;
  const Type* type = nullptr;
  std::string name;            // Or the bytes.
  uint64_t low = 0, high = 0;  // The bits of an integer; of a float, those of a double.
  std::vector<Operand> parts;
  const Type* source = nullptr;  // The type that an address counts in.
  int64_t alignment = 1;
  int64_t copied = 0;    // The bytes that a call copies from where this points.
  int64_t returned = 0;  // The bytes of the struct that it returns there.
};

struct Instruction {
  std::string name, opcode;
  std::vector<std::string> words;  // Flags, and a comparison's predicate.
  const Type* type = nullptr;      // What it loads, allocates, casts to, returns or counts in.
  std::vector<Operand> operands;   // Of a call, the callee is the last.
  std::vector<std::string> labels;
  std::vector<int64_t> indices;
  int64_t alignment = 1;
  Scalar accessed = Scalar::none;  // In C++, if known. Any integer is an i64.
  std::string place;
  std::string fault;  // Why it could not be read, which matters only if it is reached.

  bool has(std::string_view word) const { return contains(words, word); }
};

struct BasicBlock {
  std::string name;
  std::vector<Instruction> instructions;
};

struct Function {
  std::string name;
  std::vector<Operand> params;     // A declaration has them only if it takes and gives floats.
  std::vector<BasicBlock> blocks;  // None for a declaration.
};

struct Global {
  std::string name;
  const Type* type = nullptr;
  Operand value;
  bool is_constant = false, is_external = false, per_thread = false, is_alias = false;
  std::string fault;
};

struct Unit {
  std::deque<Type> types;
  std::map<std::string, Function> functions;
  std::map<std::string, Global> globals;
};

/// Any text gives a unit or a `Refusal`.
void parse(std::string_view text, Unit& unit);

}  // namespace ferrule::compiler::llvm
