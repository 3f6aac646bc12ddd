#include "compiler/arrays.h"

#include <algorithm>
#include <set>

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

Buffer in_slot(const Array& array, const Slot& slot) {
  return {.name = array.name,
          .space = Space::argument,
          .type = array.type,
          .count = array.unit,
          .dims = array.dims,
          .fields = {{0, array.type}},
          .period = bytes_of(array.type),
          .role = slot.role,
          .slot = slot.number,
          .stored = slot.stored,
          .stride = slot.stride,
          .unit = array.unit};
}

class Clearer : public Rewriter {
 public:
  using Rewriter::Rewriter;

  void run() {
    for (const Buffer& each : module.buffers) {
      if (each.gradient && each.gradient->role == Role::out) gradients_.insert(each.gradient);
    }
    for (Buffer* gradient : gradients_) {
      const auto clear = [&](Value i) { b.write(Op::store, gradient, i, b.zero(gradient->type)); };
      b.repeat(b.size(gradient), clear, Schedule::team);
    }
    block(module.kernel());
    module.kernel() = b.finish();
  }

 private:
  std::set<Buffer*, ById> gradients_;
};

}  // namespace

std::vector<Buffer*> declare_arrays(const Request& request, Module& module) {
  module.extents = request.extents;
  module.grid = request.grid;
  std::vector<Buffer*> buffers;
  for (const Array& array : request.arrays) {
    Buffer* buffer = buffers.emplace_back(module.add(in_slot(array, array.value)));
    buffer->role = array.role;
    buffer->is_active = array.is_active;
    buffer->parts = array.is_active ? 1 << request.directions : 1;
    if (array.role == Role::sum) buffer->fields[0].type = buffer->type = value_type(array.type);
    buffer->period = bytes_of(buffer->type);
    buffer->origin = static_cast<int>(buffers.size()) - 1;
  }
  return buffers;
}

void keep_highest_sums(Module& module, const Request& request) {
  for (Buffer& each : module.buffers) {
    if (each.space != Space::argument || each.role != Role::sum) continue;
    if (each.part != (1 << request.directions) - 1) each.space = Space::local;  // Nothing reads it.
    each.part = 0;
    each.parts = 1;
  }
}

void attach_cotangents(Module& module, const Request& request) {
  for (std::size_t i = 0, count = module.buffers.size(); i < count; ++i) {
    Buffer& each = module.buffers[i];
    if (each.space != Space::argument) continue;
    const Array& array = request.arrays.at(each.origin);
    const auto attach = [&](const Slot& slot) {
      if (slot.number < 0) return static_cast<Buffer*>(nullptr);
      Buffer* made = module.add(in_slot(array, slot));
      made->type = slot.stored;
      return made;
    };
    if (each.part == 0) each.gradient = attach(array.gradient);
    if (each.part == each.parts - 1) each.cotangent = attach(array.cotangent);
    // Of the kernel's other results, a gradient needs only those that it reads back.
    const auto reads = [&](Node* node) { return node->op == Op::load && node->buffer == &each; };
    const auto is_reader = [&](const Function& function) { return any_node(function.body, reads); };
    if (!each.is_active && each.role != Role::in &&
        !std::ranges::any_of(module.functions, is_reader)) {
      each.role = Role::scratch;
    }
  }
}

void clear_owned_gradients(Module& module) { Clearer(module).run(); }

}  // namespace ferrule::compiler
