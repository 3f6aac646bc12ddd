// A derivative runs its kernel again. A variable that outlasts a call has moved on by then, so the
// derivative would be that of another computation. Such memory may only be working memory: an
// invocation must write whatever it reads of it, other than the pointers that lead there.

#include "compiler/derive/derive.h"
#include "compiler/ir/access.h"
#include "compiler/ir/rewriter.h"
#include "compiler/read/symbols.h"

namespace ferrule::compiler {
namespace {

constexpr int kDeepest = 12;
const std::string kRemedy =
    ", which differs when the derivative runs it again; make it local or const, and seed a "
    "generator from an argument";

using Globals = std::set<const Buffer*, ById>;

/// Whether it is computed from what a call gives.
bool comes_from_call(Value value, std::unordered_set<Value>& seen) {
  if (!seen.insert(value).second) return false;
  // A pointer that cannot be followed is tried on each array, less that one's made-up address.
  if (value->op == Op::load)
    return value->buffer->space == Space::argument &&
           Linear::of(value->args[0]).constant > INT32_MIN;
  if (value->op >= Op::extent && value->op <= Op::coordinate) return true;
  Values sources = value->args;
  if (value->op == Op::param || value->op == Op::result)
    sources = {carried_of(value).init, carried_of(value).next};
  return any_of(sources, [&](Value each) { return comes_from_call(each, seen); });
}

/// The flag of whether a static variable has been constructed.
bool is_guard(const Buffer* each) {
  return each->name.starts_with("_ZGV") || each->name == "__tls_guard";
}

/// Nothing marks the end of a thread's constructor, and LLVM may join what follows to it.
bool constructs(const Node* node) {
  const Values asked = node->op == Op::branch ? sources_of(node->args[0], kDeepest + 1) : Values();
  const auto guard =
      find_if(asked, [](Value each) { return each->op == Op::address && is_guard(each->buffer); });
  std::unordered_set<Value> seen;
  const auto works = [&](Node* each) {
    return each->writes() && comes_from_call(each->args[1], seen);
  };
  return guard != asked.end() && !((*guard)->buffer->per_thread && any_node(node->body, works));
}

/// Finds the globals that the kernel changes, themselves or on the heap.
class Changes {
 public:
  explicit Changes(const Module& module) : roots_(module.node_count()) {
    std::set<int64_t> constructors = {module.initialiser};
    if (module.initialiser >= 0) {
      for (const Node* call : module.functions[module.initialiser].body)
        if (call->op == Op::call) constructors.insert(call->number);
    }
    for (int i = 0; i < std::ssize(module.functions); ++i) {
      if (!constructors.contains(i)) gather(module.functions[i].body);
    }
    walk_until_settled(module, std::bind_front(&Changes::visit, this), roots_, stored_, changed);
  }

  bool may_be_changed(Value pointer) const {
    const auto is_changed = [&](const Buffer* each) { return changed.contains(each); };
    return any_of(roots_[pointer->id], is_changed);
  }

  /// Those that a library may change, as it is given a pointer that they lead to.
  Globals lent() const {
    Globals all;
    for (const Node* call : running) {
      if (call->op != Op::external || (call->number != kReachesMemory && call->text != "snprintf"))
        continue;
      for (Value arg : call->args) merge(all, roots_[arg->id]);
    }
    std::erase_if(all, [](const Buffer* each) { return each->is_external || each->is_constant; });
    return all;
  }

  std::set<const Node*, ById> running;  // All but the constructors of globals.
  Globals changed;

 private:
  void gather(const Block& block) {
    for (const Node* node : block) {
      running.insert(node);
      if (!constructs(node)) gather(node->body);
    }
  }

  static void merge(Globals& into, Globals more) { into.merge(more); }

  Globals& of(Value value) { return roots_[value->id]; }

  void visit(Node* node) {
    const Values& args = node->args;
    const bool writes = node->op == Op::store || node->op == Op::copy || node->op == Op::fill;
    visit_flows(node, [&](Value from, Value to) { merge(of(to), of(from)); });
    if (node->op == Op::address) {
      const Buffer* global = node->buffer;
      if (global->space == Space::global && global->name != kMailbox && !is_guard(global))
        merge(of(node), {global});
    } else if (node->op == Op::load) {
      const Access access = Access::of(node);
      if (node->type != Type::i64 || (node->is_raw() && !access.is_pointer && access.is_exact))
        return;
      if (node->is_raw()) merge(of(node), of(args[0]));
      if (of(args[0]).empty()) merge(of(node), stored_);
    } else if (writes && running.contains(node)) {
      if (node->is_raw()) merge(changed, of(args[0]));
      if (node->op == Op::store && args[1]->type == Type::i64 && of(args[0]).empty())
        merge(stored_, of(args[1]));
    } else if (node->type == Type::i64 && node->op != Op::exact_div && node->op != Op::external) {
      for (Value arg : args) merge(of(node), of(arg));
    }
  }

  std::vector<Globals> roots_;
  Globals stored_;  // Those that a pointer in other memory may lead to.
};

/// Whether it is what `address` held, moved on by constants.
bool advances(Value value, Value address, bool has_moved = false, int depth = 0) {
  const auto from = [&](Value earlier) { return advances(earlier, address, has_moved, depth + 1); };
  if (value->op == Op::load) return has_moved && value->args[0] == address;
  if (depth > kDeepest) return false;
  if (value->op == Op::param) return from(carried_of(value).init);
  if (value->op == Op::result) return from(carried_of(value).next);
  if (value->op == Op::select) {
    // `clear` sets an end to the start only if they differ.
    const Values& test = value->args[0]->args;
    const bool is_reset = value->args[0]->op == Op::eq &&
                          std::is_permutation(test.begin(), test.end(), value->args.begin() + 1);
    return is_reset ? from(value->args[2]) : from(value->args[1]) || from(value->args[2]);
  }
  const bool steps = value->op == Op::add && value->args[1]->is_constant();
  return steps && advances(value->args[0], address, true, depth + 1);
}

/// A static variable that is constructed from an argument keeps that of the first call. An integer
/// as wide as a pointer is let through, as it may be the size of working memory.
void refuse_first_calls_values(Module& module, const Changes& changes) {
  std::unordered_set<Value> seen;
  walk(module.kernel(), [&](Node* node) {
    if (node->op != Op::store || !node->is_raw() || changes.running.contains(node)) return;
    if (node->args[1]->type != Type::i64 && comes_from_call(node->args[1], seen))
      throw Refusal("a static variable keeps a value from the first call; make it local",
                    node->place);
  });
}

/// Stamps each byte of raw memory with the invocation that wrote it.
void stamp_writes(Module& module, const Changes& changes) {
  Buffer *stamps = module.sparse_integers("stamps"), *turn = module.sparse_integers("stamps");
  Rewriter r(module);
  Builder& b = r.b;
  const auto own = [&] { return b.load(turn, b.index(0)); };
  b.store(turn, b.index(0), b.plus(own(), 1));
  r.run([&](Node* node) {
    if (!node->is_raw() || node->op == Op::atomic || !changes.running.contains(node))
      return r.copy(node);
    const Values args = r.get(node->args);
    if (node->op != Op::load) {
      Value count = node->op == Op::store ? b.index(bytes_of(Access::of(node).type)) : args[2];
      Value backwards = node->op == Op::copy ? b.below(args[1], args[0]) : b.truth(false);
      b.repeat(count, [&](Value step) {
        step = b.select(backwards, b.minus(b.plus(count, -1), step), step);
        const bool inherits = node->op == Op::copy && changes.may_be_changed(node->args[1]);
        b.store(stamps, b.plus(args[0], step),
                inherits ? b.load(stamps, b.plus(args[1], step)) : own());
      });
    } else if (changes.may_be_changed(node->args[0]) && !Access::of(node).is_pointer) {
      b.fail_if(
          b.unequal(b.load(stamps, args[0]), own()),
          "the kernel reads what it keeps in a static or global variable" + at(node) + kRemedy);
    }
    return r.copy(node);
  });
}

}  // namespace

std::string changed_variable(const Module& module) {
  const Changes changes(module);
  for (const auto& [all, how] : {std::pair(changes.changed, "it changes the variable "),
                                 {changes.lent(), "a library may change the variable "}}) {
    for (const Buffer* each : all) {
      if (!each->per_thread && !describes_class(each)) return how + llvm::demangled(each->name);
    }
  }
  return "";
}

void guard_lasting_state(Module& module) {
  const Changes changes(module);
  refuse_first_calls_values(module, changes);
  if (changes.changed.empty()) return;
  // What is read ahead of every store and call is plainly state. So is a container that only grows.
  const auto writes = [&](const Node* node) {
    return changes.running.contains(node) &&
           (node->op == Op::call ||
            (node->is_raw() && node->op != Op::load && changes.may_be_changed(node->args[0])));
  };
  bool has_written = false;
  walk(module.kernel(), [&](Node* node) {
    // A load in a branch of a loop may wait for the stores of an earlier step.
    has_written = has_written || writes(node) ||
                  (node->op == Op::branch && node->scope && any_node(node->scope->body, writes));
    if (!changes.running.contains(node) || !node->is_raw() ||
        !changes.may_be_changed(node->args[0]))
      return;
    const bool is_pointer = Access::of(node).is_pointer;
    const bool is_state = node->op == Op::load ? !has_written && !is_pointer
                                               : node->op == Op::store && is_pointer &&
                                                     advances(node->args[1], node->args[0]);
    if (is_state) throw Refusal("it updates a static or global variable" + kRemedy, node->place);
  });
  stamp_writes(module, changes);
}

}  // namespace ferrule::compiler
