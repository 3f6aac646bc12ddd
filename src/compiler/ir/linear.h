// An integer as a constant plus multiples of other values, in the arithmetic of its type.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// Values from outside a loop come before those in it.
struct OutermostFirst {
  bool operator()(const Node* a, const Node* b) const {
    return std::pair(a->depth, a->id) < std::pair(b->depth, b->id);
  }
};

struct Linear {
  std::map<Value, int64_t, OutermostFirst> terms;
  int64_t constant = 0;

  Linear(int64_t number = 0) : constant(number) {}
  /// Looks through sums, and products with constants, up to a few terms.
  static Linear of(Value value);

  /// Also looks through conversions between the types that indices have, as if nothing wrapped.
  static Linear unwrapped(Value value);

  static Linear term(Value value) {
    Linear alone;
    alone.terms[value] = 1;
    return alone;
  }

  /// Adds `factor` times `other`.
  Linear& add(const Linear& other, int64_t factor = 1);
  /// With a sum in place of each term.
  Linear substituted(const std::function<Linear(Value)>& sum_for) const;
  /// Removes a term, and returns its coefficient.
  int64_t take(Value value);

  bool is_constant() const { return terms.empty(); }
  bool is_invariant_in(const Node* loop) const;
  bool operator==(const Linear&) const = default;
};

inline Linear operator+(Linear a, const Linear& b) { return a.add(b); }
inline Linear operator-(Linear a, const Linear& b) { return a.add(b, -1); }
inline Linear operator*(const Linear& a, int64_t factor) { return Linear().add(a, factor); }

}  // namespace ferrule::compiler
