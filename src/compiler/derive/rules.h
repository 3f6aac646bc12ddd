// The derivative of each operation on floats. One rule serves both modes and every order.

#pragma once

#include "compiler/ir/builder.h"

namespace ferrule::compiler {

bool is_product(const Node* node);

/// Whether a node that computes a float changes smoothly with its operand `i`.
bool depends_on(const Node* node, std::size_t i);

/// `d` times the partial derivative by operand `i`, where the operands are `x` and the result `y`.
/// A factor that is zero outweighs one that is infinite or NaN.
Value chain(Builder& b, const Node* node, std::size_t i, const Values& x, Value y, Value d);

/// The sum of two derivatives, of which either may be null.
Value total(Builder& b, Value first, Value second);

}  // namespace ferrule::compiler
