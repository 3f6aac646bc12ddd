// How each value differs between the lanes of a loop whose steps run side by side.

#pragma once

#include "compiler/cpu/cpu.h"

namespace ferrule::compiler {

struct Shape {
  enum class Kind : std::uint8_t { uniform, affine, varying };

  Kind kind = Kind::uniform;
  /// From each lane to the next, if it is a constant. Of a varying value, it is what holds away
  /// from the borders, and has to be tested.
  std::optional<int64_t> step = 0;

  bool is_uniform() const { return kind == Kind::uniform; }
  bool is_varying() const { return kind == Kind::varying; }
  bool operator==(const Shape&) const = default;
};

/// Whether an access may reach another element in each step of `loop`, at one step of those within.
bool moves_with(const Node* access, const Node* loop);

class Uniformity {
 public:
  Uniformity(const Node* loop, const Plan& plan);

  Shape operator()(const Node* value) const;
  bool is_of(const Node* loop) const { return loop == loop_; }
  /// Whether lanes leave a loop at different steps.
  bool diverges(const Node* loop) const;
  /// Whether each lane has its own copy of a buffer, with the copies' elements side by side.
  bool is_widened(const Buffer* buffer) const;
  /// Of the address of an access.
  Shape address(const Node* access) const;
  /// Whether each lane walks along a row of its own in the loop around an access, so that `Columns`
  /// can move several steps' elements at once.
  bool walks_rows(const Node* access) const;
  /// Whether it also loads the same rows again, in each step of a loop around the lanes' one.
  bool revisits_rows(const Node* access) const;
  /// The operand that says where the member's part starts, or null.
  static Value member_offset(const Node* access);

 private:
  Shape computed(const Node* node) const;
  void set(const Node* value, Shape shape);
  void visit(Node* node);

  const Node* loop_;
  const Plan& plan_;
  std::unordered_map<const Node*, Shape> shapes_;
  std::unordered_map<const Buffer*, const Node*> pushed_;
  bool changed_ = false;
};

}  // namespace ferrule::compiler
