// Proves that an element has been written, by splitting into cases: of the branches that were
// taken, and of where the element lies among the ranges that loops have filled.

#pragma once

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
              const std::vector<Writer>& writers) {
    ranges.facts.clear();
    for (std::size_t axis = 0; axis < cell.size(); ++axis)
      ranges.facts.insert(ranges.facts.end(),
                          {cell[axis], shape[axis] - cell[axis] - 1, shape[axis] - 1});
    auto claims = mapped(tests, [&](Value test) { return negated(claim_of(test, nullptr, {})); });
    for (const Writer& writer : writers) {
      if (budget_ <= 0) return false;
      if (auto claim = claim_of(writer, cell)) claims.push_back(std::move(*claim));
    }
    return one_holds(claims, 0);
  }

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

  /// Nothing, if the sum has more from inside `loop` than the counters of `steps`.
  static std::optional<Linear> at_steps(const Linear& sum, const Node* loop, const Steps& steps) {
    Linear rest = sum, moved;
    for (const auto& [counter, step] : steps) moved.add(step, rest.take(counter));
    if (loop && !rest.is_invariant_in(loop)) return std::nullopt;
    return rest + moved;
  }

  Claim claim_of(Value test, const Node* loop, const Steps& steps, int depth = 0) {
    constexpr auto all = Claim::Kind::all;
    const auto part = [&](int i) { return claim_of(test->args[i], loop, steps, depth + 1); };
    if (test->op == Op::negation) return negated(part(0));
    if (test->op == Op::bit_and && depth < kDeepestTest) return {all, {part(0), part(1)}};
    if (test->op == Op::bit_or && depth < kDeepestTest)
      return negated({all, {negated(part(0)), negated(part(1))}});
    if (test->compares_integers() && test->args[0]->type != Type::i128) {
      const auto a = at_steps(ranges.exact(test->args[0]), loop, steps);
      const auto b = at_steps(ranges.exact(test->args[1]), loop, steps);
      if (a && b && test->op == Op::eq) return {all, {natural(*a - *b), natural(*b - *a)}};
      if (a && b && test->op == Op::slt) return natural(*b - *a - 1);
      if (a && b && ranges.of(test->args[1]).low >= 0)
        return {all, {natural(*a), natural(*b - *a - 1)}};
    }
    Claim opaque{.kind = Claim::Kind::test, .test = test};
    for (const auto& step : steps) {
      if (is_inside(test, step.first->owner)) opaque.steps.push_back(step);
    }
    return opaque;
  }

  /// Finds the step of each loop at which the store would be to `cell`, and says that it came.
  std::optional<Claim> claim_of(const Writer& writer, const Cell& cell) {
    const std::vector<Node*>& loops = writer.site->loops;
    const Node* outermost = writer.outer < loops.size() ? loops[writer.outer] : nullptr;
    Claim claim{Claim::Kind::all};
    Steps steps;
    for (std::size_t i = writer.outer; i < loops.size(); ++i) {
      const Loop& loop = *loops[i]->loop;
      Linear step;
      for (std::size_t axis = 0; axis < cell.size(); ++axis) {
        Linear start = writer.cell[axis];
        const int64_t direction = start.take(loop.counter);
        const auto known = at_steps(start, outermost, steps);
        if (known && (direction == 1 || direction == -1)) step = (cell[axis] - *known) * direction;
      }
      std::optional<Linear> end = Linear::term(loop.counter);
      if (i > writer.outer || !writer.is_running)
        end = loop.count ? at_steps(ranges.exact(loop.count), outermost, steps) : Linear(1);
      if (!end) return std::nullopt;
      claim.parts.push_back(natural(step));
      claim.parts.push_back(natural(*end - step - 1));
      steps.emplace_back(loop.counter, step);
    }
    for (std::size_t axis = 0; axis < cell.size(); ++axis) {
      const auto index = at_steps(writer.cell[axis], outermost, steps);
      if (!index) return std::nullopt;
      const Linear gap = *index - cell[axis];
      if (gap.is_constant() && gap.constant != 0) return std::nullopt;
      claim.parts.push_back(natural(gap));
      claim.parts.push_back(natural(gap * -1));
    }
    for (Value test : writer.site->tests) claim.parts.push_back(claim_of(test, outermost, steps));
    return claim;
  }

  /// Where it is undecided, `open` gets a part to split on.
  std::optional<bool> decided(const Claim& claim, const Claim*& open) {
    if (claim.kind == Claim::Kind::negation) {
      const auto inner = decided(claim.parts[0], open);
      return inner ? std::optional(!*inner) : std::nullopt;
    }
    if (claim.kind == Claim::Kind::all) {
      const Claim* first_open = nullptr;
      for (const Claim& part : claim.parts) {
        if (decided(part, first_open) == false) return false;
      }
      if (!first_open) return true;
      if (!open) open = first_open;
      return std::nullopt;
    }
    for (const auto& [other, holds] : supposed_) {
      if (other->test == claim.test && other->sum == claim.sum && other->steps == claim.steps)
        return holds;
    }
    if (claim.kind == Claim::Kind::natural) {
      budget_ -= !claim.sum.is_constant();
      if (ranges.proves(claim.sum)) return true;
      if (ranges.proves(claim.sum * -1 - 1)) return false;
    }
    if (!open) open = &claim;
    return std::nullopt;
  }

  bool one_holds(const std::vector<Claim>& claims, std::size_t first) {
    for (; first < claims.size() && budget_ > 0; ++first) {
      const Claim* open = nullptr;
      const auto outcome = decided(claims[first], open);
      if (outcome == true) return true;
      if (outcome == false) continue;
      const auto holds_if = [&](bool holds) {
        const std::size_t facts = ranges.facts.size();
        if (!open->test) ranges.facts.push_back(holds ? open->sum : open->sum * -1 - 1);
        supposed_.emplace_back(open, holds);
        --budget_;
        const bool found = one_holds(claims, first);
        supposed_.pop_back();
        ranges.facts.resize(facts);
        return found;
      };
      return holds_if(false) && holds_if(true);
    }
    // This case may be one that cannot arise.
    const auto is_denied = [&](const Linear& fact) { return ranges.proves(fact * -1 - 1); };
    return any_of(ranges.facts, is_denied);
  }

  static constexpr int kDeepestTest = 8;
  std::vector<std::pair<const Claim*, bool>> supposed_;
  int budget_ = 20000;  // Of proofs, for all questions together.
};

}  // namespace ferrule::compiler
