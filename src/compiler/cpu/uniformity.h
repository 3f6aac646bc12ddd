// How each value differs between the lanes of a loop whose steps run side by side.

#pragma once

#include "compiler/cpu/cpu.h"
#include "compiler/passes/overlap.h"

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

class Uniformity {
 public:
  Uniformity(const Node* loop, const Plan& plan) : loop_(loop), plan_(plan) {
    shapes_[loop->loop->counter] = {affine, 1};
    walk_until_settled(loop->body, std::bind_front(&Uniformity::visit, this), shapes_);
  }

  Shape operator()(const Node* value) const {
    const auto found = shapes_.find(value);
    return found == shapes_.end() ? Shape{} : found->second;
  }

  bool is_of(const Node* loop) const { return loop == loop_; }

  /// Whether lanes leave a loop at different steps.
  bool diverges(const Node* loop) const {
    return !(*this)(loop->loop->count ? loop->loop->count : loop->loop->again).is_uniform();
  }

  /// Whether each lane has its own copy of a buffer, with the copies' elements side by side.
  bool is_widened(const Buffer* buffer) const {
    if (loop_->loop->schedule == Schedule::team) return buffer->per_step;
    return loop_->loop->schedule == Schedule::invocations &&
           ((buffer->space == Space::local && !buffer->is_common) || plan_.staged.contains(buffer));
  }

  /// Of the address of an access.
  Shape address(const Node* access) const {
    const Shape index = (*this)(access->args[0]);
    if (is_widened(access->buffer)) return index.is_uniform() ? Shape{affine, 1} : kVarying;
    Value offset = member_offset(access);
    return offset ? sum(index, (*this)(offset), 1) : index;
  }

  /// Whether each lane walks along a row of its own in the loop around an access, so that `Columns`
  /// can move several steps' elements at once.
  bool walks_rows(const Node* access) const {
    const Node* loop = access->scope;
    const Shape shape = address(access);
    Value count = loop->loop->count, offset = member_offset(access);
    if (loop == loop_ || !count || loop->loop->reversed || diverges(loop) ||
        (shape.is_varying() && (access->writes() || shape.step || is_widened(access->buffer))) ||
        shape.step.value_or(kShortestRow) < kShortestRow ||
        (count->is_constant() && count->number < kShortestRow)) {
      return false;
    }
    const auto prevents = [&](Node* other) {
      if (access->op == Op::load) return other->can_fail();
      const bool both_add = access->op == Op::accumulate && other->op == Op::accumulate;
      return other != access && other->is_access() && !both_add &&
             other->buffer->slot == access->buffer->slot;
    };
    return access->buffer->space == Space::argument &&
           (access->writes() || access->buffer->is_read_only()) && start_of(access, loop) &&
           !(offset && is_inside(offset, loop)) && contains(loop->body, access) &&
           !any_node(loop->body, prevents);
  }

  /// Whether it also loads the same rows again, in each step of a loop around the lanes' one.
  bool revisits_rows(const Node* access) const {
    if (plan_.invocations || access->writes() || address(access).is_varying() ||
        !walks_rows(access))
      return false;
    const Node* outer = loop_->scope;
    while (outer && moves_with(access, outer)) outer = outer->scope;
    return outer != nullptr;
  }

  /// The operand that says where the member's part starts, or null.
  static Value member_offset(const Node* access) {
    const Buffer* array = access->buffer;
    const bool has_one =
        array->space == Space::argument && (array->stride != Stride::shared || array->row_axes > 0);
    return has_one ? access->args.back() : nullptr;
  }

  /// Whether an access may reach another element in each step of `loop`, at one step of those
  /// within.
  static bool moves_with(const Node* access, const Node* loop) {
    const auto changes = [&](Value each) {
      return each->op == Op::counter ? each->owner == loop
                                     : each->args.empty() && is_inside(each, loop);
    };
    Value offset = member_offset(access);
    return any_of(sources_of(access->args[0]), changes) ||
           (offset && any_of(sources_of(offset), changes));
  }

 private:
  using enum Shape::Kind;
  static constexpr int64_t kShortestRow = 8;
  static constexpr Shape kVarying{varying, std::nullopt};

  static Shape sum(const Shape& a, const Shape& b, int64_t factor) {
    const bool has_step = a.step && b.step && std::abs(*a.step) + std::abs(*b.step) < 1 << 24;
    return {std::max(a.kind, b.kind),
            has_step ? std::optional(*a.step + factor * *b.step) : std::nullopt};
  }

  static Shape plain(const Shape& shape) { return shape.is_uniform() ? shape : kVarying; }

  Shape computed(const Node* node) const {
    if (node->op == Op::load) return plain(address(node));
    if (node->op == Op::gang_within) return {};
    if (node->op == Op::pop) {
      const auto push = pushed_.find(node->buffer);
      return push == pushed_.end() ? kVarying : plain((*this)(push->second));
    }
    if (all_of(node->args, [&](Value arg) { return (*this)(arg).is_uniform(); })) return {};
    if (!is_integer(node->type) || !is_integer(node->args.back()->type)) return kVarying;
    const Shape a = (*this)(node->args[0]), b = (*this)(node->args.back());
    Shape shape = kVarying;
    if (node->op == Op::add || node->op == Op::sub) {
      shape = sum(a, b, node->op == Op::add ? 1 : -1);
    } else if (node->op == Op::mul && (a.is_uniform() || b.is_uniform())) {
      const int64_t factor = node->args[1]->number;
      const bool has_step = node->args[1]->is_constant() && factor > -4096 && factor < 4096;
      shape = has_step ? sum({}, a, factor) : Shape{std::max(a.kind, b.kind), std::nullopt};
    } else if (node->op == Op::select) {
      const Shape yes = (*this)(node->args[1]);
      shape.kind = a.is_uniform() ? std::max(yes.kind, b.kind) : varying;
      const bool guesses = shape.is_varying() && (yes.is_uniform() != b.is_uniform());
      shape.step = guesses              ? (yes.is_uniform() ? b : yes).step
                   : yes.step == b.step ? b.step
                                        : std::nullopt;
    } else if (node->changes_width()) {
      shape.step = a.step;
    } else if (node->is_min_or_max()) {
      shape.step = a.is_uniform() ? b.step : b.is_uniform() ? a.step : std::nullopt;
    } else if (node->op == Op::srem || node->op == Op::urem || node->op == Op::bit_and) {
      shape.step = b.is_uniform() ? a.step : std::nullopt;
    }
    if (node->type != Type::i64) shape.kind = varying;
    return shape;
  }

  void visit(Node* node) {
    if (node->op == Op::push) pushed_[node->buffer] = node->args[0];
    if (node->type != Type::none) shapes_[node] = computed(node);
    if (!node->loop) return;
    const bool parts = diverges(node);
    for (const Carried& each : node->loop->carried) {
      const bool differs = !(*this)(each.init).is_uniform() || !(*this)(each.next).is_uniform() ||
                           (each.extreme && !(*this)(each.extreme).is_uniform());
      // Backwards, lanes start at different steps.
      if (differs || (parts && node->loop->reversed)) shapes_[each.param] = kVarying;
      if (differs || parts) shapes_[each.result] = kVarying;
      if (each.extreme && differs) shapes_[each.extreme] = kVarying;
    }
  }

  const Node* loop_;
  const Plan& plan_;
  std::unordered_map<const Node*, Shape> shapes_;
  std::unordered_map<const Buffer*, const Node*> pushed_;
};

/// How far the element of one access lies past another's. An index that has wrapped is out of
/// range.
inline std::optional<int64_t> gap_between(const Node* access, const Node* other,
                                          Linear (*as_sum)(Value) = Linear::unwrapped) {
  const Linear gap = as_sum(access->args[0]) - as_sum(other->args[0]);
  const bool are_alike = access->buffer == other->buffer &&
                         Uniformity::member_offset(access) == Uniformity::member_offset(other);
  return are_alike && gap.is_constant() ? std::optional(gap.constant) : std::nullopt;
}

}  // namespace ferrule::compiler
