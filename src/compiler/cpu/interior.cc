// Most gangs of a stencil lie away from its borders. They get a copy of the code in which each
// clamp, wrap and test of the last coordinate is decided, behind one scalar test.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

constexpr int kLargestCopied = 600;
// Terms below this add up without wrapping.
constexpr __int128 kModest = __int128{1} << 48;
constexpr __int128 kWidestWindow = 256;

/// Finds where the interior is, and what holds there.
class Interior {
 public:
  explicit Interior(Node* loop) : loop_(loop) {
    offsets[loop->loop->counter] = Linear();
    survey(loop->body, false);
  }

  /// In the interior each of these values is the loop's counter plus its offset, modulo its type.
  std::unordered_map<Value, Linear> offsets;
  std::unordered_map<Value, bool> outcomes;
  /// There the counter is at least each of `lows`, and below each of `highs`.
  std::vector<Linear> lows, highs;
  bool has_border = false;

 private:
  /// As a sum of modest terms, of which those that change in the loop do so little.
  std::optional<Linear> term(Value value) {
    if (offsets.contains(value)) return std::nullopt;
    const Interval range = ranges_.of(value);
    if (range.low < -kModest || range.high > kModest) return std::nullopt;
    if (value->is_constant()) return Linear(value->number);
    if (is_inside(value, loop_) && range.high - range.low > kWidestWindow) return std::nullopt;
    return Linear::term(value);
  }

  /// The counter must be at least `limit`, or else below it, whatever the loop's own terms are.
  void require(Linear limit, bool is_low) {
    Linear own;
    for (const auto& [each, coefficient] : std::map(limit.terms)) {
      if (is_inside(each, loop_)) own.terms[each] = limit.take(each);
    }
    const Interval range = ranges_.of(own);
    limit.constant += static_cast<int64_t>(is_low ? range.high : range.low);
    std::vector<Linear>& limits = is_low ? lows : highs;
    if (!contains(limits, limit)) limits.push_back(limit);
  }

  void at_least(Value value, const Linear& bound) { require(bound - offsets[value], true); }
  void below(Value value, const Linear& bound) { require(bound - offsets[value], false); }

  void unwrapped(Value value) {
    if (value->type == Type::i64) return;
    at_least(value, INT32_MIN);
    below(value, int64_t{INT32_MAX} + 1);
  }

  /// In a branch that `moves` with the counter, an index may be meant only for the border.
  void survey(const Block& nodes, bool moves) {
    for (Node* node : nodes) {
      if (node->op == Op::check && !moves) pass_check(node);
      visit(node);
      if (!node->body.empty())
        survey(node->body, moves || contains(sources_of(node), loop_->loop->counter));
    }
  }

  void pass_check(Node* check) {
    const auto extent = term(check->args[1]);
    if (!extent || !offsets.contains(check->args[0])) return;
    at_least(check->args[0], 0);
    below(check->args[0], *extent);
    outcomes[check] = true;
  }

  void visit(Node* node) {
    const bool is_index = node->type == Type::i32 || node->type == Type::i64;
    if (node->args.empty() || (!is_index && node->type != Type::boolean)) return;
    Value first = node->args[0];
    if (node->op == Op::select && outcomes.contains(first)) {
      if (Value chosen = node->args[outcomes[first] ? 1 : 2]; offsets.contains(chosen))
        offsets[node] = Linear(offsets[chosen]);
    } else if (node->op == Op::negation && outcomes.contains(first)) {
      outcomes[node] = !outcomes[first];
    } else if (node->changes_width()) {
      if (!is_index || !offsets.contains(first)) return;
      if (node->op != Op::trunc) unwrapped(first);
      if (node->op == Op::zext) at_least(first, 0);
      offsets[node] = Linear(offsets[first]);
    } else if (node->args.size() == 2) {
      const bool is_first = offsets.contains(first);
      Value moving = node->args[!is_first], other = node->args[is_first];
      if (!offsets.contains(moving) || offsets[moving].terms.size() > 8) return;
      if (const auto bound = term(other)) binary(node, moving, other, *bound);
    }
  }

  void binary(Node* node, Value moving, Value other, const Linear& bound) {
    const Op op = node->op;
    const bool is_first = moving == node->args[0];
    if (op == Op::add || (op == Op::sub && is_first)) {
      offsets[node] = op == Op::add ? offsets[moving] + bound : offsets[moving] - bound;
      return;
    }
    const bool wraps = (op == Op::srem || op == Op::urem) && is_first;
    const bool clamps = op >= Op::smin && op <= Op::umax;
    if (!wraps && !clamps && !(op >= Op::eq && op <= Op::ult)) return;
    // A bound that comes from a dim is taken to be the far border, and any other the near one.
    const bool is_far = clamps ? op == Op::smin || op == Op::umin : wraps || follows_a_dim(other);
    has_border = true;
    unwrapped(moving);
    if (wraps) {
      const int64_t turns = ranges_.exact(moving).take(other) == 1 ? 1 : 0;
      at_least(moving, bound * turns);
      below(moving, bound * (turns + 1));
      offsets[node] = offsets[moving] - bound * turns;
      return;
    }
    const bool is_unsigned = op == Op::ult || op == Op::umin || op == Op::umax;
    if (is_unsigned && !is_far && ranges_.of(other).low < 0) return;
    if (is_unsigned) at_least(moving, 0);
    is_far ? below(moving, bound) : at_least(moving, bound + 1);
    if (clamps) {
      offsets[node] = Linear(offsets[moving]);
    } else {
      outcomes[node] = op != Op::eq && is_far == is_first;
    }
  }

  Node* loop_;
  Ranges ranges_{kLongestForLanes};
};

void split(Module& module, Node* whole, const Interior& interior) {
  Rewriter r(module);
  Builder& b = r.b;
  const auto wide = [&](Value x) { return Linear::of(b.make(Op::sext, Type::i64, {r.get(x)})); };
  const auto built = [&](const Linear& old) { return b.sum(old.substituted(wide)); };
  bool is_inside = false;
  r.run([&](Node* node) -> Value {
    if (node == whole) {
      Node* loop = r.open_copy(node);
      Value low = b.index(0), high = loop->loop->count;
      for (const Linear& each : interior.lows) low = b.binary(Op::smax, low, built(each));
      for (const Linear& each : interior.highs) high = b.binary(Op::smin, high, built(each));
      Value inside = b.make(Op::gang_within, Type::boolean, {loop->loop->counter, low, high});
      // The interior comes first, so that no value of the other copy stands for one that it lacks.
      for (const bool side : {true, false}) {
        is_inside = side;
        b.when(side ? inside : b.negate(inside), [&] { r.block(node->body); });
      }
      r.close_copy(node, loop);
      return nullptr;
    }
    if (is_inside && interior.outcomes.contains(node))
      return node->op == Op::check ? nullptr : b.truth(interior.outcomes.at(node));
    if (!is_inside || !interior.offsets.contains(node)) return r.copy(node);
    Value offset = built(interior.offsets.at(node));
    return b.convert(b.plus(offset, r.get(whole->loop->counter)), node->type);
  });
}

}  // namespace

void split_interior(Module& module) {
  Node* loop = find_node(module.kernel(), &Node::is_invocations_loop);
  if (!loop || module.grid.empty() || !loop->loop->carried.empty()) return;
  if (count_nodes(loop->body) > kLargestCopied || any_node(loop->body, &Node::uses_tape)) return;
  if (const Interior interior(loop); interior.has_border) split(module, loop, interior);
}

}  // namespace ferrule::compiler
