// Derivatives, as functions from IR to IR. `wide` computes every derivative as a double.
//
// A helper's rule comes in layers, one for each of JAX's transformations, the first being layer 1.
// A pass takes its derivative from the rules of its `layer`, and differentiates the others as any
// code. So the passes commute, and reverse mode can come last whichever layer it has.

#pragma once

#include "compiler/ir/builder.h"

namespace ferrule::compiler {

/// Refuses a kernel that depends on what earlier invocations left in a variable, or has its call
/// fail when it turns out to.
void guard_lasting_state(Module& module);

/// Why no two invocations may run at once, if they change a variable that threads share.
std::string changed_variable(const Module& module);

/// Lets derivatives follow floats that travel as integers, or through raw memory.
void follow_float_bits(Module& module);

/// Shares the derivative of a Team's extreme among the terms that tie, and drops the counting of
/// atomics.
void prepare_to_differentiate(Module& module);

/// Gives each value a tangent. That of an argument is its part `part` further on.
void forward(Module& module, int part, int layer, bool wide);

/// What runs an invocation: the CPU, or a thread or a block on CUDA.
enum class Runner : std::uint8_t { cpu, thread, block };

/// Gives a private copy to each result that the kernel reads back or overwrites, as a gradient has
/// only their cotangents.
void make_results_private(Module& module, Runner runner);

/// A step of `reverse`. Has a nest of loops read a snapshot of an array, which is written after the
/// nest: the way back takes the code in that order, and the way forwards reads the array itself.
void take_snapshots(Module& module);

/// Runs the kernel without its results, and then backwards, from each buffer's `cotangent` to each
/// buffer's `gradient`. With `to_arrays`, loops of constant lengths record in local arrays and not
/// on the tape, so that their steps need no order.
void reverse(Module& module, int layer, bool wide, bool to_arrays);

inline Type derivative_type(Type type, bool wide) { return wide ? Type::f64 : value_type(type); }

/// Which values and buffers carry a derivative: those that depend on an active argument, and on
/// which an active result depends.
class Activity {
 public:
  /// Refuses a kernel whose derivative passes through what has none. In `reverse`, what counts is
  /// whether a buffer has a gradient or a cotangent.
  Activity(const Module& module, int layer, bool reverse);

  bool operator()(const Node* value) const { return is_active(value->id); }
  bool operator()(const Buffer* buffer) const { return is_active(nodes_ + buffer->id); }

 private:
  bool is_active(int vertex) const { return varies_[vertex] && matters_[vertex]; }

  int nodes_;
  std::vector<bool> varies_, matters_;
};

// The derivative of each operation on floats. One rule serves both modes and every order.

bool is_product(const Node* node);

/// Whether a node that computes a float changes smoothly with its operand `i`.
bool depends_on(const Node* node, std::size_t i, int layer);

/// `d` times the partial derivative by operand `i`, where the operands are `x` and the result `y`.
/// A factor that is zero outweighs one that is infinite or NaN.
Value chain(Builder& b, const Node* node, std::size_t i, const Values& x, Value y, Value d);

/// The sum of two derivatives, of which either may be null.
Value total(Builder& b, Value first, Value second);

}  // namespace ferrule::compiler
