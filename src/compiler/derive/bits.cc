// LLVM moves small structs as integers, and raw memory has no types. So each float that lies in
// such bits gets a stand-in, which moves as it does and is never computed: only its derivative is.
// The stand-ins of raw memory lie in a sparse buffer, with a cell for each place where a float may
// start.

#include <cmath>

#include "compiler/derive/derive.h"
#include "compiler/ir/access.h"
#include "compiler/ir/rewriter.h"
#include "compiler/read/symbols.h"

namespace ferrule::compiler {
namespace {

/// Each field has a bit for each byte of an integer.
struct Bytes {
  unsigned nonzero = 0;
  unsigned starts = 0;   // A float may start here.
  unsigned covered = 0;  // It is part of a float.
  unsigned mangled = 0;  // It was computed from part of a float.

  bool operator==(const Bytes&) const = default;
  Bytes operator|(const Bytes& o) const {
    return {nonzero | o.nonzero, starts | o.starts, covered | o.covered, mangled | o.mangled};
  }
  void operator|=(const Bytes& o) { *this = *this | o; }
  Bytes moved(int up, unsigned kept) const {
    const auto move = [&](unsigned bits) { return (up < 0 ? bits >> -up : bits << up) & kept; };
    return {move(nonzero), move(starts), move(covered), move(mangled)};
  }
};

unsigned all_bytes(Type type) { return (1U << bytes_of(type)) - 1; }

/// The bytes of a constant that are `byte`.
unsigned bytes_equal(Value constant, unsigned byte) {
  unsigned found = 0;
  for (int i = 0; i < bytes_of(constant->type); ++i) {
    found |= static_cast<unsigned>((constant->number >> std::min(8 * i, 63) & 255) == byte) << i;
  }
  return found;
}

/// An operation that only moves the bytes of its first operand up, and keeps some of them.
struct Move {
  int up;
  unsigned kept;
};

std::optional<Move> move_of(const Node* node) {
  const unsigned all = all_bytes(node->type);
  if (node->op == Op::trunc || node->op == Op::zext || node->op == Op::sext) return Move{0, all};
  if (node->args.size() != 2 || !node->args[1]->is_constant()) return std::nullopt;
  const auto by = static_cast<uint64_t>(node->args[1]->number);
  if (node->op == Op::mul && std::has_single_bit(by) && std::countr_zero(by) % 8 == 0) {
    return Move{std::countr_zero(by) / 8, all};
  }
  if (node->op >= Op::shl && node->op <= Op::ashr && by % 8 == 0 && by < 128) {
    return Move{static_cast<int>(by / 8) * (node->op == Op::shl ? 1 : -1), all};
  }
  const unsigned ones = bytes_equal(node->args[1], 255);
  const bool masks = node->op == Op::bit_and && (ones | bytes_equal(node->args[1], 0)) == all;
  return masks ? std::optional(Move{0, ones}) : std::nullopt;
}

class Follower : public Rewriter {
 public:
  explicit Follower(Module& module) : Rewriter(module), bytes_(module.node_count()) {
    walk(module, [&](Node* node) {
      const bool is_raw = node->is_access() && node->is_raw();
      const Access access = is_raw ? Access::of(node) : Access();
      const bool is_short =
          is_short_float(access.type) || node->op == Op::pack || node->op == Op::unpack;
      if (is_short) cell_ = std::min(cell_, 2);
      if (is_float(access.type)) cell_ = std::min<int>(cell_, access.alignment);
      // A float may be moved piece by piece.
      if (node->writes() && is_integer(access.type) && node->args[1]->op == Op::load)
        cell_ = std::min(cell_, bytes_of(access.type));
      if (is_raw || (node->op == Op::bitcast && node->type == Type::i64)) type_ = Type::f64;
    });
    cells_ = module.add(Buffer{.name = "cells", .space = Space::sparse, .type = type_});
    witness_ = module.add(Buffer{.name = "bits", .type = type_});
    walk_until_settled(module, std::bind_front(&Follower::analyse, this), bytes_, stored_);
  }

 private:
  Bytes of(Value value) const {
    if (value->is_constant()) return {all_bytes(value->type) & ~bytes_equal(value, 0)};
    return bytes_[value->id];
  }

  /// The bytes of a result that are not just those of an operand. `node` is no `Move`.
  unsigned changed(const Node* node) const {
    const unsigned all = all_bytes(node->type);
    const bool is_bitwise = node->op >= Op::bit_and && node->op <= Op::bit_xor;
    if (!is_bitwise && node->op != Op::add) return all;
    Value right = node->args[1];
    if (node->op == Op::bit_and) return right->is_constant() ? all & ~bytes_equal(right, 255) : all;
    const unsigned shared = of(node->args[0]).nonzero & of(right).nonzero;
    return is_bitwise ? shared : all & -(shared & -shared);  // A carry may reach any higher byte.
  }

  /// Whether the stand-in at `byte` is of a float that an operation has changed. What changes the
  /// upper half of a word but not that half's lowest byte is meant for a double's exponent.
  bool is_spoilt(const Node* node, int byte) const {
    const unsigned bytes = changed(node) >> byte;
    return bytes & ((1U << cell_) - 1) || (byte == 0 && bytes && !(bytes & 0x3f));
  }

  unsigned cell_starts() const { return 0xffff / ((1U << cell_) - 1); }

  Bytes computed(const Node* node) {
    const unsigned all = all_bytes(node->type);
    if (node->op == Op::bitcast || node->op == Op::pack) return {all, 1, all};
    if (node->op == Op::select) return of(node->args[1]) | of(node->args[2]);
    // Also a pointer may hold a float, as that is what LLVM calls a union of the two.
    if (node->op == Op::load && node->is_raw()) return {all, all & cell_starts()};
    if (node->op == Op::load) {
      const Bytes stored = stored_[node->buffer];
      return {all, stored.mangled ? 0 : stored.starts, 0, stored.mangled ? all : 0};
    }
    if (const auto move = move_of(node); move && is_integer(node->args[0]->type)) {
      Bytes moved = of(node->args[0]).moved(move->up, move->kept);
      const unsigned filled = all & ~(all_bytes(node->args[0]->type) >> std::max(-move->up, 0));
      if (node->op == Op::sext || node->op == Op::ashr) moved.nonzero |= filled;
      return moved;
    }
    Bytes used;
    for (Value arg : node->args) used |= of(arg);
    const unsigned made = changed(node);
    const bool takes_part = (used.covered | used.mangled) & (made == all ? ~0U : made);
    return used.moved(0, all & ~made) |
           Bytes{made, used.starts ? made & cell_starts() : 0, 0, takes_part ? made : 0};
  }

  void analyse(Node* node) {
    if (node->loop) {
      bytes_[node->loop->counter->id].nonzero = 255;
      for (const Carried& each : node->loop->carried) {
        if (!is_integer(each.next->type)) continue;
        Bytes next = of(each.next);
        const unsigned all = all_bytes(each.next->type);
        if (each.fold != Fold::none) next = {all, 0, 0, next.covered | next.mangled ? all : 0};
        bytes_[each.param->id] |= of(each.init) | next;
        bytes_[each.result->id] |= next;
      }
    } else if (node->op == Op::store && is_integer(node->args[1]->type)) {
      const Bytes value = of(node->args[1]);
      stored_[node->buffer] |= {0, value.starts, 0, value.covered | value.mangled};
    } else if (is_integer(node->type)) {
      bytes_[node->id] |= computed(node);
    }
  }

  Value stand_in(Value old, int byte) {
    const auto found = stand_ins_.find({old, byte});
    return found == stand_ins_.end() ? b.zero(type_) : b.reach(found->second);
  }

  Value cell(Value address, int byte = 0) {
    return b.binary(Op::lshr, b.plus(address, byte), cell_ / 2);
  }

  /// Raw memory does not say whether it held a float. If it did and its bits were changed, its
  /// derivative becomes NaN.
  Value computed_stand_in(Node* node, int byte) {
    const bool spoils = is_spoilt(node, byte);
    Value sum = nullptr;
    for (Value arg : node->args) {
      for (int at = 0; of(arg).starts >> at; ++at) {
        const bool counts = at == byte || changed(node) == all_bytes(node->type);
        if (counts && of(arg).starts >> at & 1) sum = total(b, sum, stand_in(arg, at));
      }
    }
    if (!sum) return b.zero(type_);
    return spoils ? b.binary(Op::scale, sum, b.number(sum, NAN)) : sum;
  }

  /// Where an array of integers keeps the stand-ins for one byte of each element.
  Buffer* beside(Buffer* integers, int byte) {
    Buffer*& known = beside_[{integers->id, byte}];
    if (known) return known;
    known = module.add(*integers);
    known->type = type_;
    if (known->space == Space::argument) known->space = Space::local;
    return known;
  }

  Value new_stand_in(Node* node, int byte) {
    const Values& args = node->args;
    if (node->op == Op::load) {
      return node->is_raw() ? b.load(cells_, cell(get(args[0]), byte))
                            : b.load(beside(node->buffer, byte), get(args[0]));
    }
    if (node->op == Op::select) {
      return b.select(get(args[0]), stand_in(args[1], byte), stand_in(args[2], byte));
    }
    if (const auto move = move_of(node)) return stand_in(args[0], byte - move->up);
    if (node->op != Op::bitcast && node->op != Op::pack) return computed_stand_in(node, byte);
    Value value = b.convert(get(args[0]), type_);
    b.store(witness_, b.index(0), value);
    return value;
  }

  /// What stands for the float at `byte` of an integer. `size` is zero if it is not known.
  Value found_in(Value old, int byte, int size) {
    const Bytes known = of(old).moved(-byte, (1U << (size ? size : cell_)) - 1);
    const bool is_cut =
        size && known.covered && (!(known.starts & 1) || known.covered + 1 != 1U << size);
    if (!known.mangled && !is_cut) return stand_in(old, byte);
    return b.add({.op = Op::lost,
                  .type = type_,
                  .args = {b.load(witness_, b.index(0))},
                  .text = "the bits of a float are changed as an integer's; use ldexp, copysign or "
                          "their kin, or wrap the float in stop_gradient"});
  }

  void write_raw(Node* node) {
    const Values args = get(node->args);
    if (node->op == Op::store) {
      Value old = node->args[1];
      if (is_float(old->type)) b.store(cells_, cell(args[0]), b.convert(args[1], type_));
      for (int byte = 0; is_integer(old->type) && byte < bytes_of(old->type); byte += cell_) {
        const int size = bytes_of(old->type) < cell_ ? cell_ : 0;
        b.store(cells_, cell(args[0], byte), found_in(old, byte, size));
      }
      return;
    }
    b.copy_cells(cells_, cell_, args[0], node->op == Op::copy ? args[1] : nullptr, args[2]);
  }

  /// What a library returns or leaves in memory may come from any float that it can reach.
  Value after_library(Node* node, Value result) {
    Values reached = {b.load(cells_, b.index(0))};
    for (Value arg : get(node->args)) {
      if (is_float(arg->type)) reached.push_back(b.convert(arg, type_));
    }
    const std::string cause =
        "it calls " + llvm::demangled(std::string(node->text)) +
        ", whose code Ferrule cannot see, and which may reach a float that has a "
        "derivative; put its definition in the source";
    Value lost =
        b.add({.op = Op::lost, .type = type_, .args = reached, .text = module.intern(cause)});
    b.store(cells_, b.index(0), lost);
    if (!is_float(node->type)) return result;
    return b.binary(Op::like, result, b.binary(Op::fadd, result, b.convert(lost, node->type)));
  }

  void copy_loop(Node* node) override {
    Node* loop = open_copy(node);
    std::vector<std::tuple<const Carried*, int, Value>> added;
    for (const Carried& each : node->loop->carried) {
      for (int byte = 0; of(each.param).starts >> byte; ++byte) {
        if (!(of(each.param).starts >> byte & 1)) continue;
        Value param = stand_ins_[{each.param, byte}] = b.carry(loop, stand_in(each.init, byte));
        added.emplace_back(&each, byte, param);
      }
    }
    block(node->body);
    for (const auto& [each, byte, param] : added)
      stand_ins_[{each->result, byte}] = b.carry_on(param, stand_in(each->next, byte));
    close_copy(node, loop);
  }

  Value rewrite(Node* node) override {
    Value value = copy(node);
    if (node->op == Op::external && node->number == kReachesMemory)
      return after_library(node, value);
    const auto like = [&](Value other) {
      return b.binary(Op::like, value, b.convert(other, node->type));
    };
    if (node->is_raw() && node->op != Op::load && node->op != Op::atomic) write_raw(node);
    if (!node->is_raw() && node->op == Op::store && !stored_[node->buffer].mangled) {
      const unsigned starts = stored_[node->buffer].starts;
      for (int byte = 0; starts >> byte; ++byte) {
        if (starts >> byte & 1)
          b.store(beside(node->buffer, byte), get(node->args[0]), stand_in(node->args[1], byte));
      }
    }
    if (node->is_raw() && is_float(node->type))
      return like(b.load(cells_, cell(get(node->args[0]))));
    if (is_float(node->type) && (node->op == Op::bitcast || node->op == Op::unpack)) {
      return like(found_in(node->args[0], 0, bytes_of(node->args[0]->type)));
    }
    for (int byte = 0; of(node).starts >> byte; ++byte) {
      if (of(node).starts >> byte & 1) stand_ins_[{node, byte}] = new_stand_in(node, byte);
    }
    return value;
  }

  std::vector<Bytes> bytes_;
  std::unordered_map<Buffer*, Bytes> stored_;
  std::map<std::pair<Value, int>, Value> stand_ins_;
  std::map<std::pair<int, int>, Buffer*> beside_;
  Type type_ = Type::f32;
  int cell_ = 4;
  Buffer* cells_;
  Buffer* witness_;  // Takes every float that becomes bits, so it is active if any is.
};

}  // namespace

void follow_float_bits(Module& module) { Follower(module).run(); }

}  // namespace ferrule::compiler
