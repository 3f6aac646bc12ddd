// Spells the declarations of device code's arrays, each in its home.

#pragma once

#include "compiler/cuda/steps.h"
#include "compiler/emit/printer.h"

namespace ferrule::compiler {

struct Arrays {
  Arrays(const Module& module, const Mapping& mapping) : module(module), mapping(mapping) {
    for (const auto& [buffer, sites] : sites_of(module)) {
      if (home_of(buffer) == Home::slices) slices[buffer] = shared_loop_of(sites[0])->loop;
    }
  }

  Home home_of(const Buffer* buffer) const {
    return mapping.homes.contains(buffer) ? mapping.homes.at(buffer) : Home::thread;
  }

  bool has_any(Space space) const { return std::ranges::count(used, space, &Buffer::space) > 0; }

  bool uses_tape() const {
    const auto is_on_it = [&](const Buffer* each) { return home_of(each) == Home::workspace; };
    return has_any(Space::tape) || has_any(Space::sparse) || any_of(used, is_on_it);
  }

  std::string name(const Buffer* buffer) const {
    return (mapping.kept.contains(buffer) ? "kept_" : "") + buffer_name(buffer);
  }

  std::string block_sum(const Buffer* buffer) const {
    return format("BlockSum<$0, $1, $2, $3>", {buffer->is_maximum, type_name(stored_type(buffer)),
                                               *fixed_size(module, *buffer), buffer->id});
  }

  static std::string argument(const Buffer* buffer) {
    return format(
        "reinterpret_cast<$0$1*>(data_of(p$2))",
        {buffer->role == Role::in ? "const " : "", type_name(stored_type(buffer)), buffer->slot});
  }

  /// One that a thread has to itself.
  std::string declare_own(const Buffer* buffer) const {
    const bool is_sliced = slices.contains(buffer);
    const int64_t count = is_sliced ? steps_per_thread(*slices.at(buffer), mapping.group)
                                    : std::max<int64_t>(*fixed_size(module, *buffer), 1);
    const bool fits = count * bytes_of(buffer->type) <= kLargestLocal;
    return format(
        "$0 $1[$2]$3;$4",
        {type_name(stored_type(buffer)), name(buffer), fits ? count : 1,
         is_sliced || mapping.kept.contains(buffer) ? " = {}" : "",
         fits ? ""
              : " fail(\"a local array is too large for a GPU's thread; make it a Scratch\");"});
  }

  /// Any other. It is empty for one of those.
  std::string declare(const Buffer* buffer) const {
    const std::string type = type_name(stored_type(buffer));
    const bool is_long_scratch = buffer->is_argument(Role::scratch) && !buffer->dims.empty();
    std::string value;
    if (mapping.added_in_block.contains(buffer)) {
      value = block_sum(buffer) + "::data()";
    } else if (mapping.group == 1 && is_long_scratch) {
      value = format("interleaved($0, $1 * $2, worker)",
                     {argument(buffer), size_of(module, *buffer), buffer->parts});
    } else if (buffer->space == Space::argument) {
      value = argument(buffer);
    } else if (buffer->space == Space::sparse) {
      return format("Sparse<$0, decltype(tape)> $1(tape);", {type, buffer_name(buffer)});
    } else if (home_of(buffer) == Home::block) {
      value = format("of_group<$0, $1, $2, $3>()", {type, *fixed_size(module, *buffer), buffer->id,
                                                    mapping.group > 1 ? "kGroup, kBlock" : "1, 1"});
    } else if (home_of(buffer) == Home::workspace) {
      value = format("tape.template take<$0>($1)", {type, size_of(module, *buffer)});
    }
    return value.empty() ? "" : "const auto " + buffer_name(buffer) + " = " + value + ";";
  }

  /// The statements that add to the call's sums what a thread, and then its block, has kept.
  std::string hand_over() const {
    std::string text;
    for (const Buffer* each : used) {
      if (!mapping.kept.contains(each) || each->space != Space::argument) continue;
      const bool is_in_block = mapping.added_in_block.contains(each);
      text +=
          format("add_slice<$4, $0>(group, $1, $2, $3);\n",
                 {slices.at(each)->width, name(each), slices.at(each)->fixed_count(),
                  is_in_block ? block_sum(each) + "::data()" : argument(each), each->is_maximum});
    }
    if (!mapping.added_in_block.empty()) text += "cuda::barrier();\n";
    for (const Buffer* each : mapping.added_in_block)
      text += block_sum(each) + "::add_to(" + argument(each) + ");\n";
    return text;
  }

  const Module& module;
  const Mapping& mapping;
  const std::set<Buffer*, ById> used = buffers_used(module);
  std::map<const Buffer*, const Loop*> slices;  // With a loop that visits each.
};

}  // namespace ferrule::compiler
