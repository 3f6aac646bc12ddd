// Gives each pointer into raw memory the bounds of the object that it came from, and checks its
// accesses against them. They follow it through choices, loops and calls. For memory, see kept.h
// and heap.h.

#pragma once

#include "compiler/ir/rewriter.h"
#include "compiler/passes/heap.h"

namespace ferrule::compiler {

class Bounds {
 public:
  Bounds(Rewriter& rewriter, KeptArrays& kept, std::optional<Heap>& heap)
      : r(rewriter), b(rewriter.b), kept_(kept), heap_(heap) {}

  /// Follows the copy of a node that gives such a pointer.
  void note(Node* old, Value value) {
    const bool has_size = old->text == "realloc" || old->text == "aligned_alloc";
    if (is_allocation(old) || (old->op == Op::external && has_size)) {
      known_[old] = {value, r.get(old->args[has_size])};
      if (heap_) heap_->allocate(known_[old]);
    } else if (old->op == Op::address && !old->buffer->is_external) {
      known_[old] = {value, b.index(old->buffer->count)};
      if (heap_ && old->buffer->count > kSmallFrame) heap_->forget(value);
    } else if (old->op == Op::load && Access::of(old).is_pointer) {
      known_[old] = heap_ ? heap_->around(value, kept_.around(value)) : kept_.around(value);
      // To a survey, every such pointer would then seem to need a check.
      if (b.module.route != Route::survey)
        known_[old][1] = b.select(b.equal(value, 0), b.index(0), known_[old][1]);
      if (heap_) heap_->up_to_date(known_[old]);
    } else if (old->op == Op::offset) {
      known_[old] = of(old->args[0]);
    } else if (old->op == Op::select) {
      // An empty container has a null pointer.
      const auto side = [&](int own) {
        return of(old->args[old->args[own]->is_zero() ? 3 - own : own]);
      };
      for (const int i : {0, 1})
        known_[old][i] = b.select(r.get(old->args[0]), side(1)[i], side(2)[i]);
      known_[old] = now(old);  // Once for all the accesses that follow a container's growth.
    }
  }

  /// Follows the copy of a load or a store of one in the mailbox, whose slots have room for this.
  void pass_on(Node* access) {
    for (const int i : {0, 1}) {
      Value place = b.plus(r.get(access->args[0]), 8 + 8 * i);
      Node moved{access->op, access->type, {place}, kAddress.number(), b.module.raw()};
      if (access->op == Op::store) moved.args.push_back(now(access->args[1])[i]);
      known_[access][i] = b.add(moved);
    }
  }

  /// These follow the start of a loop's copy, and come before its end.
  void start_carrying(Node* loop, const Carried& old) {
    for (const int i : {0, 1}) known_[old.param][i] = b.carry(loop, b.reach(of(old.init)[i]));
  }
  void finish_carrying(const Carried& old) {
    for (const int i : {0, 1})
      known_[old.result][i] = b.carry_on(known_[old.param][i], b.reach(of(old.next)[i]));
  }

  void check(Value pointer, Value address, Value bytes) {
    const auto [start, size] = now(pointer);
    if (size->is(-1)) return;
    Value strays =
        b.either(b.below(size, bytes), b.below(b.minus(size, bytes), b.minus(address, start)));
    const char* const what =
        start->op == Op::address ? "its array" : "its array, or is null or freed,";
    b.fail_if(b.both(strays, b.unequal(bytes, 0)), kStrays + (what + b.here()));
  }

  /// Memory is to keep the pointer, whose array must be found again.
  void check_kept(Value pointer) {
    Value start = of(pointer)[0];
    Value is_kept = b.both(b.unequal(start, 0), b.equal(kept_.around(start)[0], start));
    b.fail_if(b.both(is_kept, b.unequal(kept_.around(r.get(pointer))[0], start)),
              kStrays + ("its array" + b.here()));
  }

  Object of(Value old) {
    return known_.contains(old) ? known_[old]
                                : Object{b.index(0), b.index(old->is_zero() ? 0 : -1)};
  }

 private:
  Object now(Value old) { return heap_ ? heap_->now(of(old)) : of(old); }

  Rewriter& r;
  Builder& b;
  KeptArrays& kept_;
  std::optional<Heap>& heap_;
  std::unordered_map<Value, Object> known_;
};

}  // namespace ferrule::compiler
