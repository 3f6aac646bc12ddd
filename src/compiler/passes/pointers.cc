// A pointer is an integer. This finds the objects that each may point into, whatever the order of
// the code, and branches where there are several.

#include "compiler/passes/bounds.h"
#include "compiler/passes/passes.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {
namespace {

using Targets = std::set<Buffer*, ById>;

// The functions with these in their names take a class or a container's node, and never an array.
constexpr const char* kOnObjects[] = {"__dynamic_cast", "_Rb_tree_", "St8__detail"};

bool takes_objects(const Node* call) {
  const auto is_it = [&](const char* name) { return call->text.find(name) != call->text.npos; };
  return is_release(call) || any_of(kOnObjects, is_it);
}

bool may_be_null(Value pointer) {
  while (pointer->op == Op::offset) pointer = pointer->args[0];
  return pointer->op == Op::select && any_of(pointer->args, &Node::is_zero);
}

/// Whether it uses the heap, and no library can allocate or free there unseen.
bool has_own_heap(const Module& module) {
  bool allocates = false, is_shared = false;
  walk(module, [&](Node* node) {
    allocates |= is_allocation(node);
    if (node->op != Op::external || is_allocation(node) || takes_objects(node)) return;
    is_shared |= node->number == kReachesMemory || node->type == Type::i64 ||
                 (has_op(node->args, Op::offset) && node->number == 0);
  });
  return allocates && !is_shared;
}

class Provenance {
 public:
  explicit Provenance(Module& module) : raw_(module.raw()), targets_(module.node_count()) {
    for (Buffer& buffer : module.buffers) {
      if (buffer.space == Space::argument) contents_[&buffer] = {raw_};
      for (const auto& link : buffer.links) escaped_.insert(link.second);
    }
    kept_ = escaped_;
    do {
      changed_ = false;
      walk(module, [&](Node* node) { visit(node); });
      for (Buffer* buffer : Targets(escaped_)) {
        if (buffer->space == Space::local) buffer->space = Space::frame;
        merge(escaped_, contents_[buffer]);
        merge(contents_[buffer], {raw_});
      }
    } while (changed_);
  }

  /// Raw memory is the last, if it is among them.
  std::vector<Buffer*> targets(Value pointer) const {
    Targets all = targets_[pointer->id];
    if (all.contains(raw_)) {
      for (Buffer* each : escaped_) {
        if (each->space == Space::argument) all.insert(each);
      }
    }
    std::vector<Buffer*> found(all.begin(), all.end());
    if (std::erase_if(found, std::mem_fn(&Buffer::is_in_raw_memory)) > 0) found.push_back(raw_);
    return found;
  }

  const Targets& named(Value pointer) const { return targets_[pointer->id]; }
  const Targets& escaped() const { return escaped_; }

  /// The arrays with real addresses into which memory other than the mailbox may keep a pointer.
  std::vector<Buffer*> kept() const {
    std::vector<Buffer*> found(kept_.begin(), kept_.end());
    std::erase_if(found, [&](Buffer* each) {
      const bool is_real = each->space == Space::global || each->space == Space::frame ||
                           (each->space == Space::constant && escaped_.contains(each));
      return !is_real || !each->has_array || each->is_external || describes_class(each);
    });
    return found;
  }

  /// What calls pass in the slot of the mailbox at `pointer`. Null for other memory.
  Targets* slot_at(Value pointer) {
    Value start = pointer->op == Op::offset ? pointer->args[0] : pointer;
    if (start->op != Op::address || start->buffer->name != kMailbox) return nullptr;
    return &slots_[start == pointer ? 0 : pointer->args[1]->number];
  }

 private:
  void merge(Targets& into, const Targets& more) {
    for (Buffer* each : more) changed_ |= into.insert(each).second;
  }

  Targets& of(Value value) { return targets_[value->id]; }

  Targets read(Value pointer) {
    if (const Targets* slot = slot_at(pointer)) return *slot;
    Targets found;
    for (Buffer* each : of(pointer)) {
      found.insert(contents_[each].begin(), contents_[each].end());
      if (each->is_in_raw_memory()) found.insert(raw_);
    }
    return found;
  }

  void write(Value pointer, Targets written) {
    if (Targets* slot = slot_at(pointer)) {
      merge(*slot, written);
      std::erase_if(written, [](Buffer* each) { return each->space == Space::argument; });
    } else {
      merge(kept_, written);
    }
    for (Buffer* each : of(pointer)) {
      if (each->space == Space::local) merge(contents_[each], written);
      if (each->is_in_raw_memory()) merge(escaped_, written);
    }
  }

  void visit(Node* node) {
    const Values& args = node->args;
    if (node->touches_memory() && of(args[0]).contains(raw_)) merge(escaped_, of(args[0]));
    visit_flows(node, [&](Value from, Value to) { merge(of(to), of(from)); });
    if (node->op == Op::store) {
      write(args[0], of(args[1]));
    } else if (node->op == Op::copy) {
      write(args[0], read(args[1]));
    } else if (node->op == Op::external || node->op == Op::fail) {
      for (Value arg : args) merge(escaped_, of(arg));
      merge(of(node), {raw_});
    } else if (node->type == Type::i64 || node->type == Type::i128) {
      merge(of(node), computed(node));
    }
  }

  Targets computed(Node* node) {
    if (node->op == Op::address) return {node->buffer};
    if (node->op == Op::load) return read(node->args[0]);
    if (node->op == Op::offset) return of(node->args[0]);
    Targets all;
    for (Value arg : node->args) all.insert(of(arg).begin(), of(arg).end());
    // Arithmetic on an address can lead anywhere.
    if (node->op == Op::forge || (node->op != Op::select && !all.empty())) all.insert(raw_);
    return all;
  }

  Buffer* raw_;
  std::vector<Targets> targets_;
  std::map<Buffer*, Targets, ById> contents_;
  std::map<int64_t, Targets> slots_;
  Targets escaped_, kept_;
  bool changed_ = false;
};

class Follower : public Rewriter {
 public:
  Follower(Module& module, bool safe, bool on_cpu)
      : Rewriter(module), provenance_(module), safe_(safe) {
    module.has_quarantine = safe && on_cpu && has_own_heap(module);
    if (module.has_quarantine) heap_.emplace(b);
  }

  void run() {
    for (int number = 0; number < std::ssize(module.functions); ++number) {
      Block& body = module.functions[number].body;
      kept_.enter(body, number == 0 || number == module.initialiser);
      if (heap_) heap_->begin_function();
      block(body);
      if (heap_ && number == 0) heap_->end_invocation();
      kept_.leave();
      body = b.finish();
    }
  }

 private:
  using Use = std::function<Value(Buffer*, Value)>;

  Value bytes_into(Buffer* object, Value pointer, int depth = 0) {
    if (object->space == Space::raw) return get(pointer);
    if (pointer->op == Op::offset) {
      return b.plus(bytes_into(object, pointer->args[0], depth), get(pointer->args[1]));
    }
    if (pointer->op == Op::select && depth < 4) {
      return b.select(get(pointer->args[0]), bytes_into(object, pointer->args[1], depth + 1),
                      bytes_into(object, pointer->args[2], depth + 1));
    }
    return b.minus(get(pointer), b.address(object));
  }

  Value either(Value test, const std::function<Value()>& yes, const std::function<Value()>& no) {
    Value first = nullptr, second = nullptr;
    b.when(test, [&] { first = yes(); });
    b.when(b.negate(test), [&] { second = no(); });
    const bool has_both = first && second && first->type != Type::none;
    return has_both ? b.select(test, first, second) : first ? first : second;
  }

  /// The access is `further` bytes on. That decides, as `pointer` may be the end of its object.
  Value among(Value pointer, Value further, std::vector<Buffer*> objects, const Use& use) {
    Buffer* first = objects[0];
    if (first->space == Space::raw && module.route == Route::direct) {
      throw Refusal("it has a pointer that cannot be followed to its array", b.place);
    }
    Value offset = b.plus(bytes_into(first, pointer), further);
    if (objects.size() == 1) return use(first, offset);
    objects.erase(objects.begin());
    // Arguments have addresses that lie far apart, so an index out of range still finds its array.
    const int64_t margin = first->space == Space::argument ? int64_t{1} << 46 : 0;
    return either(
        b.below(b.plus(offset, margin), margin ? b.index(2 * margin) : b.size(first)),
        [&] { return use(first, offset); }, [&] { return among(pointer, further, objects, use); });
  }

  /// Calls `use` with each object, and the offset into it, in a branch of its own.
  Value through(Value pointer, Value further, const Use& use, int depth = 0) {
    const std::vector<Buffer*> objects = provenance_.targets(pointer);
    if (objects.empty()) {
      b.fail("a pointer that points to nothing is used" + b.here());
      return nullptr;
    }
    const bool splits = objects.size() > 1 || (objects[0] != module.raw() && may_be_null(pointer));
    if (splits && pointer->op == Op::offset) {
      further = b.plus(further, get(pointer->args[1]));
      return through(pointer->args[0], further, use, depth);
    }
    if (splits && pointer->op == Op::select && depth < 3) {
      return either(
          get(pointer->args[0]), [&] { return through(pointer->args[1], further, use, depth + 1); },
          [&] { return through(pointer->args[2], further, use, depth + 1); });
    }
    return among(pointer, further, objects, use);
  }

  bool mentions_pointer(Value value) const {
    return !provenance_.targets(value).empty() ||
           (value->op == Op::trunc && mentions_pointer(value->args[0]));
  }

  /// Whether it is a function of one address, and not of a distance between two.
  bool shows_address(Value value) const {
    while (value->op != Op::address) {
      if (value->is_access() || value->type == Type::boolean) return false;
      Values pointers = value->args;
      std::erase_if(pointers, [&](Value each) { return !mentions_pointer(each); });
      if (pointers.size() != 1) return false;
      value = pointers[0];
    }
    return true;
  }

  /// An element of a view that came through memory or a loop has axes that `add_checks` cannot see.
  void check_axes(Value pointer, Buffer* array) {
    Linear bytes;
    for (; pointer->op == Op::offset; pointer = pointer->args[0])
      bytes.add(Linear::of(pointer->args[1]));
    if (pointer->op == Op::address || pointer->op == Op::select || bytes.terms.size() != 1) return;
    auto [each, size] = std::pair<Value, int64_t>(*bytes.terms.begin());
    if (bytes.constant < 0 || bytes.constant >= size || array->dims.size() < 2) return;
    for (int64_t axis = std::ssize(array->dims); each->op == Op::axis; each = each->args[0])
      b.add({Op::check, Type::none, {get(each->args[1]), get(each->args[2])}, --axis, array});
  }

  void check(Node* node, int operand, Buffer* object, Value address) {
    if (safe_ && object->role != Role::sum) check_axes(node->args[operand], object);
    if (object->space != Space::raw || node->op == Op::atomic) return;
    if (node->text == kAtomic) throw Refusal("it updates a variable atomically", b.place);
    Value bytes = node->is_access() ? b.index(bytes_of(Access::of(node).type)) : get(node->args[2]);
    if (safe_) bounds_.check(node->args[operand], address, bytes);
  }

  Value access(Node* node) {
    Value value = through(node->args[0], b.index(0), [&](Buffer* object, Value offset) -> Value {
      // Only a Sum is added to, and nothing else is done to one.
      if (object->is_argument(Role::sum) != (node->op == Op::accumulate)) return nullptr;
      // A pointer that cannot be followed is tried on each array, and most such tries never run.
      const bool is_sure =
          module.route < Route::general || !provenance_.named(node->args[0]).contains(module.raw());
      if (module.route <= Route::general && is_sure && object->space == Space::argument) {
        // The addresses here are made up.
        if (node->op == Op::store && shows_address(node->args[1]))
          throw Refusal("it returns an address", b.place);
        if (cuts_element(node, object))
          throw Refusal("it takes the bytes of " + object->name + " as other types", b.place);
      }
      check(node, 0, object, offset);
      Values args = get(node->args);
      args[0] = offset;
      if (node->op != Op::copy) return copy(node, args, object);
      return through(node->args[1], b.index(0), [&](Buffer* source, Value from) -> Value {
        if (source->is_argument(Role::sum)) return nullptr;
        check(node, 1, source, from);
        return copy(node, {offset, from, args[2], b.address(source)}, object);
      });
    });
    return value || node->type == Type::none ? value : b.zero(node->type);
  }

  bool needs_bounds(const Targets& targets) const {
    return safe_ && any_of(targets, [&](Buffer* each) {
             return each->is_in_raw_memory() || kept_.has(each);
           });
  }

  bool may_be_kept(Value pointer) const {
    return any_of(provenance_.named(pointer), std::bind_front(&KeptArrays::has, &kept_));
  }

  Value rewrite(Node* node) override {
    if (heap_) heap_->meet(node);
    if (heap_ && is_release(node)) {
      heap_->release(node->text, get(node->args), bounds_.of(node->args[0]));
      return nullptr;
    }
    Value value = follow(node);
    const Targets* slot = node->is_access() ? provenance_.slot_at(node->args[0]) : nullptr;
    if (slot && needs_bounds(*slot) && Access::of(node).type == Type::i64) {
      bounds_.pass_on(node);
    } else if (needs_bounds(provenance_.named(node))) {
      bounds_.note(node, value);
    } else if (node->op == Op::store && !slot && may_be_kept(node->args[1])) {
      bounds_.check_kept(node->args[1]);
    }
    return value;
  }

  void copy_loop(Node* loop) override {
    std::vector<Carried> pointers = loop->loop->carried;
    std::erase_if(pointers,
                  [&](auto& each) { return !needs_bounds(provenance_.named(each.param)); });
    Node* copy = open_copy(loop);
    for (const Carried& each : pointers) bounds_.start_carrying(copy, each);
    block(loop->body);
    for (const Carried& each : pointers) bounds_.finish_carrying(each);
    close_copy(loop, copy);
  }

  /// Whether the call would be given one of the addresses that are made up here.
  bool is_handed(const Node* call, Value arg) const {
    // A survey asks only what may be written.
    const auto matters = [&](const Buffer* each) {
      return module.route == Route::survey ? each->is_result() : each->space == Space::argument;
    };
    if (call->number == kReachesMemory) return any_of(provenance_.escaped(), matters);
    if ((arg->op != Op::offset && arg->op != Op::address) || takes_objects(call)) return false;
    // A pointer from raw memory may be into any array, and the other calls are mostly on text.
    const auto may_be = [&](const Buffer* each) {
      return matters(each) && (module.route == Route::general || each->type == Type::i8);
    };
    return any_of(provenance_.named(arg), matters) ||
           (call->op == Op::external && any_of(provenance_.targets(arg), may_be));
  }

  Value follow(Node* node) {
    switch (node->op) {
      case Op::offset:
        return b.make(Op::add, Type::i64, get(node->args));
      case Op::forge:
        return get(node->args[0]);
      case Op::check: {
        if (node->buffer) return copy(node);
        const std::vector<Buffer*> arrays = provenance_.targets(node->args[2]);
        if (arrays.empty()) throw Refusal("it has a Sum that points to nothing", b.place);
        return copy(node, {get(node->args[0]), get(node->args[1])}, arrays[0]);
      }
      case Op::begin_life:
        for (Buffer* object : provenance_.named(node->args[0])) copy(node, {b.index(0)}, object);
        return nullptr;
      case Op::external:
      case Op::fail:
        for (Value arg : node->args) {
          if (is_handed(node, arg)) {
            const std::string cause = "it hands one of its arrays to a library";
            if (module.route != Route::survey) throw Refusal(cause, b.place);
            module.unseen_writes = cause + b.here() + ", so its writes are not known";
          }
          if (module.route == Route::direct && contains(provenance_.targets(arg), module.raw())) {
            throw Refusal("a message is put together while it runs", b.place);
          }
        }
        return copy(node);
      default:
        return node->touches_memory() || node->op == Op::atomic ? access(node) : copy(node);
    }
  }

  Provenance provenance_;
  bool safe_;
  KeptArrays kept_{b, safe_ ? provenance_.kept() : std::vector<Buffer*>()};
  std::optional<Heap> heap_;
  Bounds bounds_{*this, kept_, heap_};
};

}  // namespace

void follow_pointers(Module& module, bool safe, bool on_cpu) {
  Follower(module, safe, on_cpu).run();
}

}  // namespace ferrule::compiler
