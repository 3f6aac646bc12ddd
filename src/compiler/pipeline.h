// The compiler's one entry: from LLVM's text for a kernel to the C++ of it or of a derivative.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// An array of the call that the code is for.
struct Slot {
  int number = -1;  // Negative if the call has no such array.
  Type stored = Type::none;
  Role role = Role::in;
  Stride stride = Stride::any;
};

/// An array parameter of the kernel.
struct Array {
  std::string name;
  Role role;
  Type type;  // Of a number, or of each part of a complex one.
  int unit;   // Two if it is complex.
  std::vector<int> dims;
  bool is_active;  // With `k` directions, each element lies beside its `2^k - 1` derivatives.
  bool is_maximum;
  Slot value, cotangent, gradient;
};

enum class Lanes : std::uint8_t { never, chosen, always };

struct Request {
  std::vector<Array> arrays;
  std::vector<Module::Extent> extents;
  std::vector<int> grid;
  std::vector<Type> statics;  // `none` for a string.

  int directions = 0;
  bool reverse = false;
  int later = 0;  // How many of the directions differentiate the gradient, and not the reverse.
  bool safe = true;
  bool catches = false;  // The source may catch an exception.
  bool general = false;  // Its values take the general route, where built as written is unsafe.
  bool fuses = true;
  bool traced = false;

  // For the CPU.
  int register_bytes = 16;
  Lanes lanes = Lanes::chosen;
  bool large = false;

  // For CUDA, as in cuda/cuda.h. There are no params for the CPU.
  std::vector<std::string> params;
  int tape = -1;
  bool single = false;

  // Of the one call that `explain` asks about: its batch's size, and each extent's value.
  int64_t members = -1;
  std::vector<int64_t> lengths;
};

struct Output {
  std::string code;
  std::string self_cleared;  // As in ferrule/abi.h.
  int lanes = 0;             // Of the loop that does most of the work.
  int grain = 1;             // The number of invocations that cost no more than one.
  bool is_general = false, is_long = false;
  std::vector<std::string> notes;                          // For `explain`.
  std::vector<std::pair<std::string, std::string>> trace;  // Each pass, and the IR after it.

  // For CUDA, as in cuda/cuda.h.
  std::vector<int64_t> grid;  // If the code has an Index of its own.
  std::vector<int> idle;
  std::vector<std::pair<std::vector<std::string>, double>> tape_bytes;
  bool is_open = false;
  bool scatters = false;  // It has the stages of passes/scatters.h.
};

/// What may go wrong in a kernel that is built as written.
struct Hazards {
  std::string alone;         // As in a `Module`.
  std::string among_points;  // Why they must take turns, if they must.
  std::string team_race;     // This and the next are places, or empty.
  std::string pointer;       // It may be out of range.
  std::string undefined;     // A failure that a host's compiler finds, and nvcc not.
  bool recurses = false;     // nvcc's code would not notice the end of its stack.
};

/// Throws a `Refusal` if it cannot tell.
Hazards survey(std::string_view llvm, const Request& request);

Output compile(std::string_view llvm, const Request& request);

}  // namespace ferrule::compiler
