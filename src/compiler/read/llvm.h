// LLVM's text, as far as Ferrule reads it.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler::llvm {

using Scalar = compiler::Type;

struct Type {
  enum class Kind : std::uint8_t { nothing, scalar, array, vector, structure, unknown };
  using Leaves = std::vector<std::pair<int64_t, const Type*>>;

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
  int64_t length() const { return kind == Kind::structure ? std::ssize(elements) : count; }
  const Type& lane() const { return kind == Kind::vector ? element(0) : *this; }

  /// Other than a struct's padding.
  bool has_array() const {
    return kind == Kind::array || any_of(elements, [](const Type* each) {
             return each->has_array() && (each->size() >= 8 || each->alignment() > 1);
           });
  }

  bool is_punned() const {
    const bool is_bytes = count >= 8 && element(0).bits == 8;
    return is_bytes || name.starts_with("union.") || any_of(elements, &Type::is_punned);
  }

  const Type& element(int64_t index) const {
    laid_out();
    if (kind != Kind::structure) index = 0;
    if (index < 0 || index >= std::ssize(elements)) throw Refusal("LLVM's text has a bad index");
    return *elements[index];
  }

  int64_t offset(int64_t index) const {
    const int64_t each = element(index).size();
    return kind == Kind::structure ? offsets_[index] : index * each;
  }

  /// The scalars in it, each with its offset.
  Leaves leaves(int64_t start = 0) const {
    if (kind == Kind::scalar) return {{start, this}};
    if (size() > kMostLeaves) throw Refusal("it has an object of over 4 MiB");
    Leaves found;
    for (int64_t i = 0; size() > 0 && i < length(); ++i)
      std::ranges::copy(element(i).leaves(start + offset(i)), std::back_inserter(found));
    return found;
  }

 private:
  static constexpr int64_t kLargest = int64_t{1} << 40, kMostLeaves = 1 << 22;

  static int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

  /// As on a 64-bit machine.
  const Type& laid_out() const {
    if (size_ >= 0) return *this;
    if (kind == Kind::unknown || alignment_ < 0) {
      throw Refusal("it uses " + (name == "x86_fp80" || name == "fp128" ? "long double"
                                                                        : "LLVM's type " + name));
    }
    alignment_ = -1;  // A type that holds itself comes back here.
    int64_t size = 0, alignment = 1;
    if (kind == Kind::scalar) {
      size = alignment = bytes_of(scalar);
    } else if (kind == Kind::structure) {
      offsets_.clear();
      for (const Type* each : elements) {
        const int64_t unit = is_packed ? 1 : each->alignment();
        offsets_.push_back(round_up(size, unit));
        size = offsets_.back() + each->size();
        alignment = std::max(alignment, unit);
      }
    } else if (kind != Kind::nothing) {
      if (__builtin_mul_overflow(count, elements[0]->size(), &size)) size = kLargest + 1;
      alignment = elements[0]->alignment();
    }
    if (size > kLargest) throw Refusal("it has an object of over a terabyte");
    if (kind == Kind::vector) alignment = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
    size_ = round_up(size, alignment);
    alignment_ = alignment;
    return *this;
  }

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
  bool is_signed = false;        // A call extends its sign to 32 bits.
  int64_t alignment = 1;
  int64_t copied = 0;    // The bytes that a call copies from where this points.
  int64_t returned = 0;  // The bytes of the struct that it returns there.
};

inline constexpr const char* kHasAssembly = "it has inline assembly";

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
