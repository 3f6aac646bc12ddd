// The buffers that stand for LLVM's objects, and the functions that the kernel reaches.

#pragma once

#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {

std::string demangled(const std::string& name);

class Symbols {
 public:
  Symbols(const Unit& unit, Module& module) : unit(unit), module_(module) {}

  /// Refuses, with `cause`, unless the module takes that route or a wider one.
  void need(Route route, const std::string& cause) const;

  /// An array of `count` objects.
  Buffer* object(const Type& type, int64_t count, Space space, std::string name);
  /// A global's buffer, and the offset into it; or no buffer, and what stands for a function.
  std::pair<Buffer*, int64_t> locate(const Operand& constant);
  /// The C string that a constant points to, or nothing.
  std::string text(const Operand& constant) const;
  /// Stands for the array that Clang's check of bounds describes at `constant`, if that is known.
  Buffer* bounded_array(const Operand& constant);

  Buffer* static_text(int slot);
  /// Where functions leave their arguments and results.
  Buffer* mailbox();

  /// The function of a name or an alias, or null.
  const Function* find(const std::string& name) const;
  /// The number of a function in the module. It is read later.
  int number(const Function& function);
  /// What a pointer to that function holds.
  static int64_t pointer_to(int number) { return int64_t{16} * (number + 1); }

  const Unit& unit;
  std::vector<const Function*> functions;
  bool has_function_pointers = false, has_lent_memory = false;
  bool has_variables = false;  // Globals that may need their constructors.

 private:
  Buffer* global(const Global& global);
  void write(Buffer& buffer, int64_t at, const Operand& constant);

  Module& module_;
  std::map<std::string, Buffer*> buffers_;
  int depth_ = 0;
};

}  // namespace ferrule::compiler::llvm
