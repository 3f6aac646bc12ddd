// Reverse mode. Each step of a loop, and each call of a function, pushes what cannot be computed
// again: its carried values, the results of its inner loops, and loads from memory that is later
// overwritten. On the way back it pops those, computes the rest again, and passes on the adjoints.
// Whatever is pushed but not needed is dead code.

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kLongestRecord = 1 << 26, kLongestChunk = 32, kLightStep = 40;

/// The adjoint of each value, as the code goes backwards through branches and loops.
class Adjoints {
 public:
  explicit Adjoints(Builder& builder) : b(builder) {}

  Value take(Value old) { return std::exchange(adjoints_[old], nullptr); }

  void add(Value old, Value term) {
    Value& adjoint = adjoints_[old];
    for (Scope& scope : scopes_) {
      if (scope.loop && is_inside(old, scope.loop)) continue;
      // In a loop, what a step adds to a value from outside starts from nothing.
      if (scope.before.try_emplace(old, adjoint).second && scope.loop) adjoint = nullptr;
    }
    adjoint = total(b, adjoint, term);
  }

  /// `loop` is the old one; none for a branch.
  void enter(const Node* loop) { scopes_.push_back({loop}); }

  /// What the branch added counts only if it was taken.
  void leave_branch(Value test) {
    for (const auto& [old, before] : scopes_.back().before) {
      if (Value& now = adjoints_[old])
        now = b.select(test, now, before ? before : b.zero(now->type));
    }
    scopes_.pop_back();
  }

  /// Closes `loop`, which adds up what its steps added to the values from outside.
  void leave_loop(Node* loop) {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    for (const auto& entry : scope.before) {
      if (Value& now = adjoints_[entry.first]) now = b.fold(loop, Fold::sum, now);
    }
    b.close_loop();
    for (const auto& [old, before] : scope.before)
      adjoints_[old] = total(b, before, adjoints_[old]);
  }

 private:
  struct Scope {
    const Node* loop;
    std::map<Value, Value, ById> before;
  };

  Builder& b;
  std::unordered_map<Value, Value> adjoints_;
  std::vector<Scope> scopes_;
};

/// A light recurrence waits for memory. It is cut into chunks, and records only where each starts.
/// On the way back a chunk runs again, with a record that fits in registers.
std::set<const Node*> cut_into_chunks(Module& module) {
  std::set<const Node*> chunks;
  Rewriter cut(module);
  cut.run([&](Node* node) -> Value {
    const Loop* loop = node->loop;
    if (!loop || loop->fixed_count() == 0) return cut.copy(node);
    // A running total needs no record.
    const auto is_total = [](const Carried& each) {
      const Node* next = each.next;
      const bool adds = next->op == Op::fadd || next->op == Op::fsub;
      return adds ? std::ranges::count(next->args, each.param) == 1
                  : next->op == Op::mul_add && next->args[2] == each.param;
    };
    const auto can_repeat = [](Node* each) {
      const Buffer* buffer = each->buffer;
      if (each->writes()) return buffer->space == Space::argument && buffer->is_active;
      return !each->loop && (each->op != Op::load || buffer->is_read_only());
    };
    const int64_t count = loop->count->number, chunk = std::min(count & -count, kLongestChunk);
    if (count < 8 * kLongestChunk || chunk < kLongestChunk / 4 ||
        count_nodes(node->body) > kLightStep || loop->has_folds() ||
        all_of(loop->carried, is_total) || any_node(node->body, std::not_fn(can_repeat))) {
      return cut.copy(node);
    }
    chunks.insert(cut.copy_in_chunks(node, chunk, [](Value) {}));
    return nullptr;
  });
  return chunks;
}

class Reverser : public Rewriter {
 public:
  Reverser(Module& module, int layer, bool wide, bool to_arrays)
      : Rewriter(module),
        chunks_(to_arrays ? cut_into_chunks(module) : std::set<const Node*>()),
        is_active_(module, layer, true),
        adjoints_(b),
        layer_(layer),
        wide_(wide),
        to_arrays_(to_arrays) {
    for (const auto& [buffer, sites] : sites_of(module)) {
      if (buffer->snapshot_of) continue;
      for (const Site& site : sites) {
        const bool is_changed = !buffer->is_read_only() && is_overwritten(site, sites);
        if (is_changed || buffer->space == Space::raw || chunks_.contains(site.node->scope))
          fleeting_.insert(site.node);
      }
      if (buffer->space == Space::argument || !is_active_(buffer)) continue;
      Buffer* adjoint = buffers_[buffer] = module.add(*buffer);
      adjoint->name += ".adjoint";
      adjoint->type = derivative_type(buffer->type, wide);
    }
  }

  void run() {
    functions_ = static_cast<int>(module.functions.size());
    for (int i = 0; i < functions_; ++i) {
      const Block body = module.functions[i].body;
      block(body);
      if (i > 0) {
        push(body, nullptr);
        module.functions[i].body = b.finish();
        restore(body, nullptr);
      }
      backwards(body);
      if (i > 0) module.functions.push_back({module.functions[i].name + " backwards"});
      (i > 0 ? module.functions.back() : module.functions.front()).body = b.finish();
    }
  }

 private:
  Type type_of(Value old) const { return derivative_type(old->type, wide_); }

  /// What a step or a call saves. A loop stands for its number of steps.
  Values saved_by(const Block& block, const Node* loop, Values saved = {}) const {
    for (const Carried& each : loop ? loop->loop->carried : std::vector<Carried>()) {
      if (each.fold == Fold::none) saved.push_back(each.param);
    }
    for (Node* node : block) {
      if (node->op == Op::branch) saved = saved_by(node->body, nullptr, std::move(saved));
      const bool is_fleeting = node->op == Op::external ||
                               (node->op == Op::load && fleeting_.contains(node)) ||
                               (node->op == Op::address && node->buffer->space == Space::frame);
      if (is_fleeting && node->type != Type::none) saved.push_back(node);
      if (!node->loop || chunks_.contains(node)) continue;
      if (!node->loop->count) saved.push_back(node);
      for (const Carried& each : node->loop->carried) saved.push_back(each.result);
    }
    return saved;
  }

  Value value_of(Value old) {
    Value value = get(old);
    return value->type == Type::none ? b.index(0) : value;  // A loop that never runs.
  }

  /// The next loop whose steps a record must tell apart.
  const Node* around(const Node* loop) const {
    return chunks_.contains(loop) ? nullptr : loop->scope;
  }

  /// An axis for each loop around a step, the outermost last. None if it must use the tape.
  std::vector<int> dims_of_record(const Node* loop) {
    std::vector<int> dims;
    for (int64_t room = kLongestRecord; to_arrays_ && loop; loop = around(loop)) {
      const int64_t count = loop->loop->fixed_count();
      if (count < 1 || count > room) return {};
      room /= count;
      dims.push_back(module.fixed_extent(count));
    }
    return dims;
  }

  Value place_in_record(const Node* loop) {
    Value index = b.index(0);
    for (; loop; loop = around(loop))
      index = b.axis(index, get(loop->loop->counter), loop->loop->count);
    return index;
  }

  void push(const Block& block, const Node* loop) {
    const std::vector<int> dims = dims_of_record(loop);
    // A chunk's record has no axis for the steps of a Team.
    const bool per_step = chunks_.contains(loop) && loop->is_in_team();
    for (Value old : saved_by(block, loop)) {
      Value value = value_of(old);
      Buffer* tape = tapes_[old] =
          module.add(Buffer{.name = "tape" + std::to_string(tapes_.size()),
                            .space = dims.empty() ? Space::tape : Space::local,
                            .type = value->type,
                            .dims = dims});
      tape->per_step = per_step;
      if (dims.empty()) {
        b.add({.op = Op::push, .args = {value}, .buffer = tape});
      } else {
        b.store(tape, place_in_record(loop), value);
      }
    }
  }

  /// Gives the values of a block what they had on the way forwards.
  void restore(const Block& body, const Node* loop) {
    const Values saved = saved_by(body, loop);
    for (Value old : Values(saved.rbegin(), saved.rend())) {
      Buffer* tape = tapes_.at(old);
      Value value = tape->space == Space::local
                        ? b.load(tape, place_in_record(loop))
                        : b.add({.op = Op::pop, .type = tape->type, .buffer = tape});
      set(old, value);
    }
    recomputes_ = true;
    block(body);
    recomputes_ = false;
  }

  Value rewrite(Node* node) override {
    if (recomputes_ && node->op != Op::branch && !chunks_.contains(node)) {
      if (tapes_.contains(node) && !node->loop) return get(node);
      return info(node->op).purity == Purity::effect ? nullptr : copy(node);
    }
    if (node->loop) {
      Node* loop = open_copy(node);
      const bool is_again = std::exchange(recomputes_, false);
      block(node->body);
      if (is_again || !chunks_.contains(node)) push(node->body, node);
      recomputes_ = is_again;
      set(node, b.plus(loop->loop->counter, 1));
      close_copy(node, loop);
      return nullptr;
    }
    if (Buffer* array = node->buffer ? node->buffer->snapshot_of : nullptr)
      return node->writes() ? nullptr : copy(node, get(node->args), array);
    if (!node->writes()) return copy(node);
    Buffer* buffer = node->buffer;
    if (buffer->space == Space::argument && buffer->is_active) return nullptr;
    const Values args = get(node->args);
    if (Buffer* adjoint = buffers_[buffer]) {
      // The adjoint of an element starts when it is written, so no array has to be cleared.
      const bool is_result = args.size() > 2 && buffer->cotangent;
      Value start = is_result ? b.load(buffer->cotangent, args[2]) : b.zero(adjoint->type);
      b.store(adjoint, args[0], start);
    }
    return copy(node, {args[0], args[1]}, buffer);
  }

  void add(Value old, Value term) {
    if (term && is_active_(old)) adjoints_.add(old, b.convert(term, type_of(old)));
  }

  void backwards(const Block& block) {
    for (Node* node : Block(block.rbegin(), block.rend())) {
      b.place = node->place;
      if (node->op == Op::branch) {
        branch_backwards(node);
      } else if (node->loop) {
        loop_backwards(node);
      } else if (node->op == Op::call) {
        b.make(Op::call, Type::none, {}, functions_ + node->number - 1);
      } else if (node->writes()) {
        write_backwards(node);
      } else if (Value adjoint = adjoints_.take(node); adjoint && node->op == Op::load) {
        Buffer* buffer = node->buffer->snapshot_of ? node->buffer->snapshot_of : node->buffer;
        Buffer* into = buffer->space == Space::argument ? buffer->gradient : buffers_.at(buffer);
        b.write(Op::accumulate, into, get(node->args[0]), adjoint);
      } else if (adjoint) {
        const Values x = get(node->args);
        for (std::size_t i = 0; i < x.size(); ++i) {
          if (!depends_on(node, i, layer_) || !is_active_(node->args[i])) continue;
          add(node->args[i], chain(b, node, i, x, get(node), adjoint));
        }
      }
    }
  }

  void write_backwards(Node* node) {
    Buffer *buffer = node->buffer, *cotangent = buffer->cotangent;
    const bool is_argument = buffer->space == Space::argument;
    Buffer* from = is_argument ? cotangent : buffers_[buffer];
    Value index = get(node->args[0]);
    if (buffer->snapshot_of) return b.store(buffer, index, get(node->args[1]));
    if (from) add(node->args[1], b.load(from, index));
    if (from && !is_argument) b.store(from, index, b.zero(from->type));
    // What is left of this cotangent is that of the elements which no invocation wrote.
    if (cotangent && cotangent->role == Role::inout && !buffer->is_contended &&
        (is_argument || node->args.size() > 2)) {
      b.store(cotangent, is_argument ? index : get(node->args[2]), b.zero(cotangent->type));
    }
  }

  void branch_backwards(Node* node) {
    Value test = get(node->args[0]);
    adjoints_.enter(nullptr);
    b.when(test, [&] { backwards(node->body); });
    adjoints_.leave_branch(test);
  }

  void loop_backwards(Node* node) {
    const Loop& old = *node->loop;
    std::map<Value, Value> adjoints;  // Of each result.
    for (const Carried& each : old.carried) adjoints[each.result] = adjoints_.take(each.result);

    Node* loop = b.open_loop(old.count ? get(old.count) : value_of(node), old.schedule, true);
    set(old.counter, loop->loop->counter);
    adjoints_.enter(node);
    restore(node->body, node);
    std::vector<std::pair<const Carried*, Value>> carried;
    for (const Carried& each : old.carried) {
      Value adjoint = adjoints[each.result];
      if (each.fold == Fold::none && (is_active_(each.param) || adjoint)) {
        adjoint = b.carry(loop, adjoint ? adjoint : b.zero(type_of(each.param)));
        carried.emplace_back(&each, adjoint);
      } else if (each.fold == Fold::tied && adjoint) {
        Value ties = b.compare(Op::feq, get(carried_of(each.extreme).next), get(each.extreme));
        adjoint = b.select(ties, adjoint, b.zero(adjoint->type));
      }
      add(each.next, adjoint);
    }
    backwards(node->body);
    for (const auto& [each, param] : carried) {
      Value next = adjoints_.take(each->param);
      b.carry_on(param, next ? next : b.zero(param->type));
    }
    adjoints_.leave_loop(loop);
    for (const auto& [each, param] : carried) add(each->init, carried_of(param).result);
  }

  std::set<const Node*> chunks_;  // First, as the others look at the code that it leaves.
  Activity is_active_;
  Adjoints adjoints_;
  int layer_;
  bool wide_, to_arrays_, recomputes_ = false;
  int functions_ = 0;
  std::unordered_set<Value> fleeting_;  // Loads of what may later be overwritten.
  std::unordered_map<const Buffer*, Buffer*> buffers_;
  std::unordered_map<Value, Buffer*> tapes_;
};

}  // namespace

void reverse(Module& module, int layer, bool wide, bool to_arrays) {
  take_snapshots(module);
  Reverser(module, layer, wide, to_arrays).run();
}

}  // namespace ferrule::compiler
