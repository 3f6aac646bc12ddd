// Proves that an element has been written, by splitting into cases: of the branches that were
// taken, and of where the element lies among the ranges that loops have filled.

#pragma once

#include <optional>

#include "compiler/passes/overlap.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {

/// An index for each axis.
using Cell = std::vector<Linear>;

/// A store that may have written an element, in a step of its loops from the `outer`th inwards.
/// The loops around those are at the step of the reader.
struct Writer {
  const Site* site;
  Cell cell;
  std::size_t outer = 0;
  bool is_running = false;  // The reader is in a later step of the first of those loops.
};

class Written {
 public:
  /// Whether one of `writers` has written `cell` wherever `tests` hold, if it lies within `shape`.
  bool proves(const Cell& cell, const Cell& shape, const Values& tests,
              const std::vector<Writer>& writers);

  Ranges ranges{kLongestUsual};

 private:
  /// The step that each loop is taken to be at.
  using Steps = std::vector<std::pair<Value, Linear>>;

  struct Claim {
    enum class Kind : std::uint8_t { all, negation, natural, test } kind;
    std::vector<Claim> parts = {};
    Linear sum = {};       // It is at least zero.
    Value test = nullptr;  // It holds, at `steps`.
    Steps steps = {};
  };

  static Claim negated(Claim claim) { return {Claim::Kind::negation, {std::move(claim)}}; }
  static Claim natural(Linear sum) { return {Claim::Kind::natural, {}, std::move(sum)}; }
  static std::optional<Linear> at_steps(const Linear& sum, const Node* loop, const Steps& steps);

  Claim claim_of(Value test, const Node* loop, const Steps& steps, int depth = 0);
  std::optional<Claim> claim_of(const Writer& writer, const Cell& cell);
  /// Where it is undecided, `open` gets a part to split on.
  std::optional<bool> decided(const Claim& claim, const Claim*& open);
  bool one_holds(const std::vector<Claim>& claims, std::size_t first);

  std::vector<std::pair<const Claim*, bool>> supposed_;
  int budget_ = 20000;  // Of proofs, for all questions together.
};

}  // namespace ferrule::compiler
