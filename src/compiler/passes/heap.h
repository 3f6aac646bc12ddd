// The blocks that a run takes from the heap, in two sparse maps. One leads from each 16 bytes to
// the start of the block that was last there. The other has that block's size, inverted once it is
// freed. A map that no check reads is dead code.

#pragma once

#include "compiler/passes/kept.h"

namespace ferrule::compiler {

class Heap {
 public:
  explicit Heap(Builder& builder) : b(builder) {
    for (std::size_t i = 1; i < b.module.functions.size(); ++i)
      calls_free_ |= any_node(b.module.functions[i].body, is_release);
  }

  /// Precedes the copy of any node. In a loop, a step follows what the one before has freed.
  void meet(Node* old) {
    const auto frees = [&](Node* each) {
      return is_release(each) || (calls_free_ && each->op == Op::call);
    };
    if (old->loop ? any_node(old->body, frees) : frees(old)) ++frees_;
  }
  void begin_function() { frees_ = 0; }

  void allocate(Object block) {
    Value start = up_to_date(block)[0];
    b.when(b.unequal(start, 0), [&] {
      b.store(sizes_, b.quotient(start, 8), block[1]);
      // From just ahead of it, where a pointer that counts from one must not find a freed block.
      Value first = b.plus(b.quotient(start, 16), -1);
      b.repeat(b.plus(b.quotient(block[1], 16), 2),
               [&](Value step) { b.store(starts_, b.plus(first, step), start); });
    });
  }

  /// In place of a call that frees.
  void release(std::string_view function, Values args, Object block) {
    Value pointer = args[0];
    args.resize(3, b.index(0));
    b.when(b.unequal(pointer, 0), [&] {
      Value has_moved = b.both(b.unequal(block[1], -1), b.unequal(block[0], pointer));
      b.fail_if(has_moved, "a pointer is freed that is not the start of its block" + b.here());
      Value size = size_at(pointer);
      b.fail_if(b.less(size, 0), "a block of the heap is freed twice" + b.here());
      b.store(sizes_, b.quotient(pointer, 8), inverted(size));
      b.external(function, Type::none, {pointer, args[1], args[2], size}, kQuarantined);
    });
  }

  void end_invocation() { b.external("release", Type::none, {}, kQuarantined); }

  /// A large frame may lie where a block was.
  void forget(Value start) { b.store(sizes_, b.quotient(start, 8), b.index(0)); }

  /// The block that holds the pointer, or else `other`. A block that was freed has no bytes.
  Object around(Value pointer, Object other) {
    Value start = b.load(starts_, b.quotient(pointer, 16)), size = size_at(start);
    Value holds = b.below(b.minus(pointer, start), b.binary(Op::smax, size, inverted(size)));
    holds = b.both(holds, b.equal(other[1], -1));
    return {b.select(holds, start, other[0]),
            b.select(holds, b.binary(Op::smax, size, 0), other[1])};
  }

  Object up_to_date(Object object) {
    seen_at_[object] = frees_;
    return object;
  }

  /// With no bytes, if it has been freed since it was up to date.
  Object now(Object object) {
    const auto [start, size] = object;
    if (seen_at_[object] == frees_ || start->op == Op::address || size->is(-1)) return object;
    return up_to_date({start, b.select(b.less(size_at(start), 0), b.index(0), size)});
  }

 private:
  Value size_at(Value start) { return b.load(sizes_, b.quotient(start, 8)); }
  Value inverted(Value size) { return b.binary(Op::bit_xor, size, -1); }

  Builder& b;
  Buffer* starts_ = b.module.sparse_integers("block starts");
  Buffer* sizes_ = b.module.sparse_integers("block sizes");
  bool calls_free_ = false;
  int frees_ = 0;  // The places so far in this function at which something may be freed.
  std::map<Object, int> seen_at_;
};

}  // namespace ferrule::compiler
