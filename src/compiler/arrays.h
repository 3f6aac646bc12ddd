// Ties the kernel's arrays to those of the call.

#pragma once

#include "compiler/pipeline.h"

namespace ferrule::compiler {

std::vector<Buffer*> declare_arrays(const Request& request, Module& module);

/// As in ferrule/abi.h.
inline std::string self_cleared(const Module& module, int tape = -1) {
  std::string marks(tape + 1, '1');
  for (const Buffer& each : module.buffers) {
    if (each.slot < 0 || each.space == Space::text) continue;
    marks.resize(std::max<std::size_t>(marks.size(), each.slot + 1), '1');
    if (each.starts_at_zero && each.role == Role::out) marks[each.slot] = '0';
  }
  return marks;
}

inline std::string exclusive_sums(const Module& module) {
  std::string marks;
  for (const Buffer& each : module.buffers) {
    if (!each.is_exclusive) continue;
    marks.resize(std::max<std::size_t>(marks.size(), each.slot + 1), '0');
    marks[each.slot] = '1';
  }
  return marks;
}

/// After forward mode: a Sum gives only its highest derivative.
void keep_highest_sums(Module& module, const Request& request);

/// Before reverse mode: cotangents belong to the highest derivatives of the results, and gradients
/// to the values of the arguments.
void attach_cotangents(Module& module, const Request& request);

/// After it: a gradient that one invocation owns is not cleared by the runtime.
void clear_owned_gradients(Module& module);

}  // namespace ferrule::compiler
