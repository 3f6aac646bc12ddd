// Ties the kernel's arrays to those of the call.

#pragma once

#include "compiler/pipeline.h"

namespace ferrule::compiler {

std::vector<Buffer*> declare_arrays(const Request& request, Module& module);

/// As in ferrule/abi.h, a digit for each of `count` or more arrays: the second where one passes.
std::string marks(const Module& module, int count, const char* digits, const auto& passes) {
  std::string all(count, digits[0]);
  for (const Buffer& each : module.buffers) {
    if (each.slot < 0 || each.space == Space::text) continue;
    all.resize(std::max<std::size_t>(all.size(), each.slot + 1), digits[0]);
    if (passes(each)) all[each.slot] = digits[1];
  }
  return all;
}

inline std::string self_cleared(const Module& module, int tape = -1) {
  return marks(module, tape + 1, "10",
               [](const Buffer& each) { return each.starts_at_zero && each.role == Role::out; });
}

/// After forward mode: a Sum gives only its highest derivative.
void keep_highest_sums(Module& module, const Request& request);

/// Before reverse mode: cotangents belong to the highest derivatives of the results, and gradients
/// to the values of the arguments.
void attach_cotangents(Module& module, const Request& request);

/// After it: a gradient that one invocation owns is not cleared by the runtime.
void clear_owned_gradients(Module& module);

}  // namespace ferrule::compiler
