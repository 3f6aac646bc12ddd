// The tape is part of the workspace, which XLA allocates ahead of the call. Its size follows from
// the extents and static values where those bound the loops. Where they do not, a thread that runs
// out of tape keeps only a part of its record, and makes the others again when it needs them.

#include "compiler/cuda/steps.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

// A constant bound up to this is taken without looking for a lower one.
constexpr int64_t kShortLoop = 4096;

using Bound = std::optional<Polynomial>;

Polynomial number(double value) { return {{{}, value}}; }
Polynomial variable(char kind, int64_t slot) { return {{{kind + std::to_string(slot)}, 1}}; }

Bound operator+(Bound a, const Bound& b) {
  if (!a || !b) return std::nullopt;
  for (const auto& [factors, coefficient] : *b) (*a)[factors] += coefficient;
  return a;
}

Bound operator*(const Bound& a, const Bound& b) {
  if (!a || !b) return std::nullopt;
  Polynomial all;
  for (const auto& [left, x] : *a) {
    for (const auto& [right, y] : *b) {
      std::vector<std::string> factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      all[factors] += x * y;
    }
  }
  return all;
}

class Measurer {
 public:
  Measurer(Module& module, const Mapping& mapping) : module(module), mapping_(mapping) {}

  Room run() {
    Builder b(module);
    for (const Buffer* each : buffers_used(module)) {
      room_.is_open |= each->space == Space::sparse;
      if (each->space == Space::local && mapping_.homes.at(each) == Home::workspace)
        add(above(b.size(each)) * number(bytes_of(each->type)) + number(16));
    }
    visit(module.kernel(), threads());
    return room_;
  }

 private:
  Bound threads() const {
    return mapping_.group > 0 ? number(mapping_.group) : Polynomial{{{"g"}, 1}};
  }

  void add(const Bound& bytes) {
    room_.is_open |= !bytes;
    if (bytes) room_.bytes = *(room_.bytes + bytes);
  }

  /// `runs` counts the runs of a block, and `times` those on all threads.
  void visit(const Block& block, const Bound& times, const Bound& runs = number(1)) {
    for (const Node* node : block) {
      if (node->op == Op::push) add(times * number(std::max(bytes_of(node->args[0]->type), 4)));
      if (node->op == Op::branch) visit(node->body, times, runs);
      if (!node->loop) continue;
      const Bound count = node->loop->count ? above(node->loop->count) : std::nullopt;
      // Each thread has the room of the one with most steps.
      visit(node->body, is_shared_loop(node) ? runs * (count + threads()) : times * count,
            runs * count);
    }
  }

  /// At least the size of a value, if nothing wraps.
  Bound above(Value value) {
    const auto [known, is_new] = known_.try_emplace(value);
    return is_new ? known->second = computed(value) : known->second;
  }

  Bound computed(Value value) {
    const Interval range = ranges_.of(value);
    const auto size = static_cast<double>(std::max(range.high, -range.low));
    if (size <= kShortLoop || value->is_constant()) return number(size);
    // The difference of two offsets may be far smaller than either.
    for (const auto& [term, factor] : Linear::of(value).terms) {
      if (factor < 0 && term->op != Op::counter && term->op != Op::extent) return std::nullopt;
    }
    const Values& args = value->args;
    switch (value->op) {
      case Op::extent:
        return variable('e', value->number);
      case Op::static_value:
        return variable('t', value->number);
      case Op::counter:
        return value->owner->loop->count ? above(value->owner->loop->count) : std::nullopt;
      case Op::coordinate:
      case Op::sext:
      case Op::zext:
      case Op::trunc:
      case Op::exact_div:
      case Op::ashr:
      case Op::lshr:
      case Op::sdiv:
      case Op::udiv:
        return above(args[0]);
      case Op::srem:
      case Op::urem:
        return above(args[1]);
      case Op::mul:
        return above(args[0]) * above(args[1]);
      case Op::add:
      case Op::sub:
      case Op::smax:
      case Op::umax:
        return above(args[0]) + above(args[1]);
      case Op::bit_and:
        return args[1]->is_constant() ? above(args[0]) : std::nullopt;
      case Op::select:
        return above(args[1]) + above(args[2]);
      case Op::smin:
      case Op::umin: {
        // A constant or a static value is more likely a generous limit.
        const bool is_limit = args[0]->is_constant() || args[0]->op == Op::static_value;
        return above(args[is_limit]);
      }
      default:
        return std::nullopt;
    }
  }

  Module& module;
  const Mapping& mapping_;
  Ranges ranges_{kLongestExtent};
  std::map<Value, Bound> known_;
  Room room_;
};

}  // namespace

Room room_for(Module& module, const Mapping& mapping) { return Measurer(module, mapping).run(); }

void add_replay(Module& module, Mapping& mapping) {
  Rewriter again(module);
  std::map<const Buffer*, Buffer*> copies;  // The way back still needs the kernel's arrays.
  const Function kernel = module.functions.front();
  again.run([&](Node* node) -> Value {
    if (node->can_fail()) return nullptr;  // They have passed.
    // With a tape of its own, it stays only if a push needs it.
    if (node->op == Op::pop) return again.copy(node, {}, module.add(*node->buffer));
    if (!node->is_access()) return again.copy(node);
    Buffer* buffer = node->buffer;
    const bool is_own = buffer->space == Space::local && !mapping.kept.contains(buffer);
    if (!is_own && !buffer->is_argument(Role::scratch))
      return node->writes() && buffer->space == Space::argument ? nullptr : again.copy(node);
    Buffer*& own = copies[buffer];
    if (!own) {
      own = module.add(*buffer);
      own->space = Space::local;
      const Home home = mapping.homes.at(buffer);
      mapping.homes[own] = home == Home::call || home == Home::block ? Home::workspace : home;
    }
    return again.copy(node, again.get(node->args), own);
  });
  module.functions.push_front(kernel);
  remove_dead_code(module);
  const auto is_stale = [](Node* each) {
    return each->op == Op::pop || (each->op == Op::load && each->buffer->is_result()) ||
           (each->buffer && each->buffer->space == Space::sparse);
  };
  if (any_node(module.functions[1].body, is_stale)) module.functions.pop_back();
}

}  // namespace ferrule::compiler
