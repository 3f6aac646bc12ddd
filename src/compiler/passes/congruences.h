// What is known of each offset modulo something, which says what field it can name.

#pragma once

#include <numeric>

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

/// `remainder` plus any multiple of `modulus`, which is zero for a constant.
struct Congruence {
  int64_t modulus = 1, remainder = 0;

  Congruence operator+(int64_t more) const { return {modulus, remainder + more}; }
  bool is_multiple_of(int64_t unit) const { return modulus % unit == 0 && remainder % unit == 0; }
  bool operator==(const Congruence&) const = default;
};

/// The address of each object counts as zero.
class Congruences {
 public:
  explicit Congruences(const Module& module) : known_(module.node_count()) {
    const auto visit = [&](Node* node) {
      if (node->type == Type::i64) widen(node, computed(node));
      if (node->loop) widen(node->loop->counter, Congruence{});
      visit_flows(node, [&](Value from, Value to) {
        widen(to, carried_of(to).fold == Fold::none ? find(from) : Congruence{});
      });
    };
    walk_until_settled(module, visit, known_);
  }

  Congruence of(Value value) const { return find(value).value_or(Congruence{}); }

 private:
  using Maybe = std::optional<Congruence>;  // Nothing until a value has been seen.

  // Past this, products could overflow.
  static constexpr int64_t kLarge = int64_t{1} << 30;

  static Congruence tamed(int64_t modulus, int64_t remainder) {
    if (modulus == 0 && remainder < kLarge && remainder > -kLarge) return {0, remainder};
    if (modulus == 0 || modulus > kLarge) modulus = std::gcd(modulus, kLarge);
    return {modulus, (remainder % modulus + modulus) % modulus};
  }

  static Maybe join(const Maybe& a, const Maybe& b) {
    if (!a || !b) return a ? a : b;
    return tamed(std::gcd(std::gcd(a->modulus, b->modulus), a->remainder - b->remainder),
                 a->remainder);
  }

  Maybe find(Value value) const {
    return value->is_constant() ? tamed(0, value->number) : known_[value->id];
  }

  void widen(Value value, const Maybe& more) {
    if (value->type == Type::i64) known_[value->id] = join(known_[value->id], more);
  }

  Maybe computed(const Node* node) const {
    if (node->op == Op::address) return Congruence{0, 0};
    if (node->op == Op::select || node->is_min_or_max()) {
      return join(find(node->args.back()), find(node->args[node->args.size() - 2]));
    }
    if (node->op == Op::bit_and && node->args[1]->is_constant()) {
      const auto mask = static_cast<uint64_t>(node->args[1]->number) | kLarge;
      return Congruence{static_cast<int64_t>(mask & -mask), 0};
    }
    if (node->op < Op::add || node->op > Op::mul) return Congruence{};
    const Maybe a = find(node->args[0]), b = find(node->args[1]);
    if (!a || !b) return std::nullopt;
    if (node->op == Op::mul) {
      return tamed(std::gcd(std::gcd(a->modulus * b->modulus, a->modulus * b->remainder),
                            a->remainder * b->modulus),
                   a->remainder * b->remainder);
    }
    return tamed(std::gcd(a->modulus, b->modulus),
                 a->remainder + (node->op == Op::add ? b->remainder : -b->remainder));
  }

  std::vector<Maybe> known_;
};

}  // namespace ferrule::compiler
