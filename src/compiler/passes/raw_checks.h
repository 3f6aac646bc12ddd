// Checks each access to raw memory against the object that its pointer was derived from.
//
// That is known where the pointer's root is a variable or an allocation. Any other root is looked
// up in ferrule/emitted/raw.h, which is slow, and so only for code that moves pointers itself.

#pragma once

#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {

class RawChecks {
 public:
  RawChecks(Rewriter& rewriter, bool may_look_up)
      : r(rewriter), b(rewriter.b), may_look_up_(may_look_up) {}

  /// Ahead of the copy, for each pointer that may reach raw memory.
  void expect(Value pointer) {
    Value root = root_of(pointer);
    if (may_look_up_ && root->op != Op::address && !is_allocation(root)) unknown_.insert(root);
  }

  /// Follows the copy of each node, and of each value that a loop carries.
  void note(Node* old, Value value) {
    if (is_allocation(old)) {
      objects_[old] = {value, r.get(old->args[0])};
      if (!unknown_.empty()) b.external("objects.add", Type::none, {value, objects_[old].bytes});
    } else if (unknown_.contains(old)) {
      objects_[old] = look_up(value);
    }
    if (old->op != Op::external || unknown_.empty()) return;
    if (is_release(old)) b.external("objects.drop", Type::none, {r.get(old->args[0])});
    // A library may free any block.
    if (old->number == kReachesMemory) b.external("objects.drop", Type::none, {});
  }

  void check(Value pointer, Value address, Value bytes) {
    Value root = root_of(pointer);
    Object object;
    if (root->op == Op::address && !root->buffer->is_external) {
      object = {r.get(root), b.index(root->buffer->count)};
    } else if (objects_.contains(root)) {
      object = objects_[root];
    } else {
      return;
    }
    Value offset = b.minus(address, object.start);
    Value strays =
        b.either(b.below(object.bytes, bytes), b.below(b.minus(object.bytes, bytes), offset));
    b.fail_if(b.both(strays, b.unequal(bytes, 0)), std::string(kStrays) + "its array" + b.here());
  }

 private:
  struct Object {
    Value start, bytes;
  };

  Object look_up(Value root) {
    Value start = b.external("objects.start", Type::i64, {root});
    return {start, b.external("objects.bytes", Type::i64, {})};
  }

  /// What is left of a pointer without its offsets, those of a loop's steps included.
  Value root_of(Value pointer) {
    if (pointer->op == Op::offset) return root_of(pointer->args[0]);
    if (const auto [known, is_new] = roots_.try_emplace(pointer, pointer); !is_new)
      return known->second;
    if (pointer->op == Op::select) {  // An empty container has a null pointer.
      Value yes = root_of(pointer->args[1]), no = root_of(pointer->args[2]);
      return roots_[pointer] = yes == no || no->is_zero() ? yes : yes->is_zero() ? no : pointer;
    }
    if (pointer->op != Op::param && pointer->op != Op::result) return pointer;
    // Take it that the steps keep the first root, and forget what followed from that if they do
    // not.
    const Carried& carried = carried_of(pointer);
    Value first = root_of(pointer->op == Op::param ? carried.init : carried.next);
    const auto before = roots_;
    roots_[pointer] = first;
    const bool is_kept = pointer->op == Op::param ? root_of(carried.next) == first
                                                  : !is_inside(first, pointer->owner);
    if (!is_kept) roots_ = before;
    return roots_[pointer];
  }

  Rewriter& r;
  Builder& b;
  bool may_look_up_;
  std::unordered_map<Value, Value> roots_;
  std::unordered_map<Value, Object> objects_;
  std::unordered_set<Value> unknown_;
};

}  // namespace ferrule::compiler
