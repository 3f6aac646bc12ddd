// A derivative runs its kernel again. A generator or a counter that outlasts a call has moved on by
// then, so the derivative would be that of another computation.

#include <algorithm>

#include "compiler/derive/derive.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {
namespace {

constexpr int kDeepest = 12;

/// The global that holds what `pointer` points to, itself or on the heap.
const Buffer* global_behind(Value pointer) {
  while (pointer->op == Op::offset || pointer->op == Op::load) pointer = pointer->args[0];
  const bool is_global = pointer->op == Op::address && pointer->buffer->space == Space::global &&
                         pointer->buffer->name != kMailbox;
  return is_global ? pointer->buffer : nullptr;
}

/// Whether it is arithmetic on what `global` held, other than on a pointer.
bool comes_from(Value value, const Buffer* global, int depth = 0) {
  if (value->op == Op::load) return depth > 0 && global_behind(value->args[0]) == global;
  const bool is_pointer = value->op == Op::offset || value->op == Op::external;
  if (is_pointer || value->type == Type::boolean || depth > kDeepest) return false;
  if (value->op == Op::param || value->op == Op::result) {
    const Carried& each = carried_of(value);
    return comes_from(value->op == Op::param ? each.init : each.next, global, depth + 1);
  }
  return std::ranges::any_of(value->args, [&](Value arg) {
    return (value->op != Op::select || arg->op != Op::load) && comes_from(arg, global, depth + 1);
  });
}

/// Whether it asks if a static variable has been constructed.
bool reads_guard(Value value, int depth = 0) {
  if (value->op == Op::address)
    return value->buffer->name.starts_with("_ZGV") || value->buffer->name == "__tls_guard";
  return depth <= kDeepest &&
         std::ranges::any_of(value->args, [&](Value arg) { return reads_guard(arg, depth + 1); });
}

void refuse_updates(const Block& block) {
  for (Node* node : block) {
    const Buffer* global = node->op == Op::store ? global_behind(node->args[0]) : nullptr;
    // An array of floats is taken to be working memory.
    const bool may_be_state = global && (is_integer(node->args[1]->type) ||
                                         (node->args[0]->op == Op::address && global->count <= 8));
    if (may_be_state && comes_from(node->args[1], global)) {
      throw Refusal(
          "it updates a static or global variable, which differs when the derivative runs it "
          "again; make it local, and seed a generator from an argument",
          node->place);
    }
    if (node->op != Op::branch || !reads_guard(node->args[0])) refuse_updates(node->body);
  }
}

}  // namespace

void refuse_lasting_state(Module& module) {
  for (int i = 0; i < std::ssize(module.functions); ++i) {
    if (i != module.initialiser) refuse_updates(module.functions[i].body);
  }
}

}  // namespace ferrule::compiler
