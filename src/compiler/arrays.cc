#include "compiler/arrays.h"

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

Buffer in_slot(const Array& array, const Slot& slot) {
  return {.name = array.name,
          .space = Space::argument,
          .type = array.type,
          .count = array.unit,
          .dims = array.dims,
          .role = slot.role,
          .slot = slot.number,
          .stored = slot.stored,
          .stride = slot.stride,
          .unit = array.unit};
}

/// Whether the first addition is sure to reach each element once, before any other does.
bool covers(Builder& b, const std::vector<Site>& sites) {
  const Site& first = sites[0];
  const Buffer* buffer = first.node->buffer;
  if (!sites.back().in_kernel || !first.tests.empty() || buffer->count > 1) return false;
  if (buffer->dims.empty()) return first.loops.empty();
  if (first.loops.empty() || first.axes.size() != 2) return false;
  Linear own;
  int64_t steps = 1;
  for (const Node* each : first.loops) {
    const int64_t count = each->loop->fixed_count();
    if (count == 0) return false;
    own = own * count + Linear::term(each->loop->counter);
    steps *= count;
  }
  return b.size(buffer)->is(steps) && all_of(sites, [&](const Site& each) {
           return !is_inside(each.node, first.loops[0]) ||
                  (!each.axes.empty() && each.axes[0] == own);
         });
}

}  // namespace

std::vector<Buffer*> declare_arrays(const Request& request, Module& module) {
  module.extents = request.extents;
  module.grid = request.grid;
  std::vector<Buffer*> buffers;
  for (const Array& array : request.arrays) {
    Buffer* buffer = buffers.emplace_back(module.add(in_slot(array, array.value)));
    buffer->role = array.role;
    buffer->is_active = array.is_active;
    buffer->is_maximum = array.is_maximum;
    buffer->parts = array.is_active ? 1 << request.directions : 1;
    if (array.role == Role::sum) buffer->type = value_type(array.type);
    buffer->fields = {{0, buffer->type}};
    buffer->period = bytes_of(buffer->type);
    buffer->origin = static_cast<int>(buffers.size()) - 1;
  }
  return buffers;
}

void keep_highest_sums(Module& module, const Request& request) {
  for (Buffer& each : module.buffers) {
    if (!each.is_argument(Role::sum)) continue;
    if (each.part != (1 << request.directions) - 1) each.space = Space::local;  // Nothing reads it.
    each.part = 0;
    each.parts = 1;
  }
}

void attach_cotangents(Module& module, const Request& request) {
  Sites sites = sites_of(module);
  for (std::size_t i = 0, count = module.buffers.size(); i < count; ++i) {
    Buffer& each = module.buffers[i];
    if (each.space != Space::argument) continue;
    const Array& array = request.arrays.at(each.origin);
    const auto attach = [&](const Slot& slot) {
      Buffer made = in_slot(array, slot);
      made.type = slot.stored;
      return slot.number < 0 ? nullptr : module.add(made);
    };
    if (each.part == 0) each.gradient = attach(array.gradient);
    if (each.part == each.parts - 1) each.cotangent = attach(array.cotangent);
    // Of the kernel's other results, a gradient needs only those that it reads back.
    if (!each.is_active && each.role != Role::in && all_of(sites[&each], &Site::writes))
      each.role = Role::scratch;
  }
}

/// One of 16 bits is added up in a local array, and rounded once.
void clear_owned_gradients(Module& module) {
  Rewriter r(module);
  Builder& b = r.b;
  Sites sites = sites_of(module);
  std::map<Buffer*, Buffer*, ById> totals;
  std::set<const Node*> firsts;
  for (const Buffer& each : module.buffers) {
    if (each.gradient && each.gradient->role == Role::out) totals[each.gradient] = each.gradient;
  }
  for (auto& [gradient, total] : totals) {
    if (is_short_float(gradient->type))
      total = module.add(Buffer{.name = gradient->name, .type = Type::f32, .dims = gradient->dims});
    if (!sites[gradient].empty() && covers(b, sites[gradient])) {
      firsts.insert(sites[gradient][0].node);
    } else {
      b.fill(total, nullptr, Schedule::team);
    }
  }
  r.block(module.kernel(), [&](Node* node) {
    if (!node->writes() || !totals.contains(node->buffer)) return r.copy(node);
    Values args = r.get(node->args);
    const bool is_first = firsts.contains(node);
    // As a sum that starts at zero, it is never a negative zero.
    if (is_first) args[1] = b.binary(Op::fadd, args[1], b.zero(args[1]->type));
    return b.add(
        {.op = is_first ? Op::store : node->op, .args = args, .buffer = totals[node->buffer]});
  });
  for (const auto& [gradient, total] : totals) {
    if (gradient != total) b.fill(gradient, total, Schedule::team);
  }
  module.kernel() = b.finish();
}

}  // namespace ferrule::compiler
