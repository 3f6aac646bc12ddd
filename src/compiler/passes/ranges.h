// Bounds on integers: constant ones, and proofs in terms of other values.

#pragma once

#include "compiler/ir/linear.h"

namespace ferrule::compiler {

/// No array of a real call is longer.
inline constexpr int64_t kLongestExtent = int64_t{1} << 46;

/// What must only be proved for the sake of speed is proved for arrays up to this length, whose
/// indices fit an `int`.
inline constexpr int64_t kLongestUsual = int64_t{1} << 30;

/// Of the value as a signed number.
struct Interval {
  __int128 low, high;

  static Interval of(Type type);
  bool fits(Type type) const { return low >= of(type).low && high <= of(type).high; }
};

class Ranges {
 public:
  explicit Ranges(int64_t longest) : longest_(longest) {}

  Interval of(Value value);
  Interval of(const Linear& sum);
  /// The signed value of an integer, in arithmetic that does not wrap.
  Linear exact(Value value);
  Linear exact(const Linear& sum);
  /// Whether `sum` is at least zero, where the facts hold.
  bool proves(const Linear& sum);
  bool proves_below(Value index, const Linear& limit) {
    return proves(exact(index)) && proves(limit - exact(index) - 1);
  }

  /// Adds what follows from a test's outcome.
  void assume(Value test, bool holds);
  /// Sums that are at least zero.
  std::vector<Linear> facts;

 private:
  Interval computed(Value value);
  bool search(const Linear& sum);
  bool search_bounds(Value value, int64_t coefficient, const Linear& rest);

  int64_t longest_;
  int steps_ = 0;
  std::unordered_map<Value, Interval> known_;
};

}  // namespace ferrule::compiler
