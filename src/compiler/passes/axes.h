// Reads an index as the indices of a view's axes.

#pragma once

#include "compiler/ir/linear.h"

namespace ferrule::compiler {

/// An index as `unit * axes.back() + rest`, where `unit` is two for complex numbers.
struct Axes {
  Values axes;  // `axis` nodes, the outermost first. None if a pointer has moved freely.
  Linear rest;

  Axes(const Buffer* buffer, Value index) : Axes(buffer, Linear::of(index)) {}
  Axes(const Buffer* buffer, Linear index) : rest(std::move(index)) {
    const auto is_axis = [](const auto& term) { return term.first->op == Op::axis; };
    const auto found = find_if(rest.terms, is_axis);
    if (count_if(rest.terms, is_axis) != 1 || found->second != buffer->unit) return;
    for (Value each = found->first; !each->is_zero(); each = each->args[0]) {
      if (each->op != Op::axis) {
        axes.clear();
        return;
      }
      axes.insert(axes.begin(), each);
    }
    rest.take(axes.back());
    is_plain = rest.is_constant() && rest.constant >= 0 && rest.constant < buffer->unit &&
               axes.size() == std::max<std::size_t>(buffer->dims.size() - buffer->row_axes, 1);
  }

  bool is_plain = false;  // It is an element that the axes name.
};

}  // namespace ferrule::compiler
