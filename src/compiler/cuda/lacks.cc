// Refuses what device code cannot do.

#include "compiler/cuda/cuda.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {
namespace {

/// The functions of the C library, other than Ferrule's maths, that device code has too.
bool is_in_cuda(std::string_view name) {
  constexpr std::string_view kNames[] = {"print", "j0", "j1", "jn", "y0", "y1", "yn"};
  return contains(kNames, name.substr(0, name.size() - name.ends_with('f')));
}

/// Device code reads no type's name, so a table of virtual functions does without that address.
bool needs_loader(const Buffer* variable) {
  if (describes_class(variable)) return false;
  return variable->is_external || !variable->links.empty() ||
         (variable->per_thread && variable->name != kMailbox);
}

}  // namespace

void refuse_what_cuda_lacks(const Module& module) {
  const bool is_general = module.route == Route::general;
  if (is_general && !module.alone.empty()) throw Refusal("on CUDA " + module.alone);
  const char* const cause =
      is_general ? "on CUDA it uses an intrinsic, a library or a variable that is not its own"
                 : "on CUDA it cannot have recursion, the heap, variables or calls of a library";
  walk(module, [&](Node* node) {
    bool is_lacking = !is_general && (node->op == Op::call || node->is_raw());
    if (node->op == Op::external && !is_in_cuda(node->text)) {
      const bool is_plain = node->text.find("St") == node->text.npos;  // Not aligned or `nothrow`.
      is_lacking = !is_general || !is_plain || !(is_allocation(node) || is_release(node));
    }
    if (node->op == Op::address && node->buffer->is_in_raw_memory())
      is_lacking = needs_loader(node->buffer) || module.initialiser >= 0;
    if (is_lacking) throw Refusal(cause, node->place);
  });
}

}  // namespace ferrule::compiler
