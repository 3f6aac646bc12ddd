// A pointer that comes out of memory has no bounds with it. If it is into a local, static or
// constant array, its address tells which.

#pragma once

#include "compiler/ir/access.h"
#include "compiler/ir/builder.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {

/// The start of an object, and its bytes. Those are -1 if the object is not known.
using Object = std::array<Value, 2>;

inline constexpr Access kAddress{Type::i64, true, 8, true};

/// The arrays into which memory may keep a pointer. A frame has one for each call that is running.
/// Those form a list: the mailbox has the newest, and the margin of each the one before.
class KeptArrays {
 public:
  KeptArrays(Builder& builder, std::vector<Buffer*> arrays)
      : b(builder), arrays_(std::move(arrays)) {
    for (Buffer* each : arrays_) {
      // A pointer that takes strides, or counts from one, lies outside its array at times.
      each->margin = each->count < 32 ? 16 : std::min<int64_t>((each->count + 127) / 128 * 64, 256);
      if (each->space == Space::frame) {
        heads_[each] = mailbox_of(b.module).count;
        mailbox_of(b.module, heads_[each] + 8);
      } else {
        each->bytes.resize(each->count + each->margin);
      }
    }
  }

  bool has(const Buffer* buffer) const { return contains(arrays_, buffer); }

  /// These begin and end the copy of a function. Nothing calls one that `is_first`.
  void enter(const Block& body, bool is_first) {
    own_.clear();
    for (Buffer* frame : arrays_) {
      if (frame->space != Space::frame) continue;
      if (is_first) store(head(frame), b.index(0));
      if (!any_node(body, [&](Node* node) { return node->buffer == frame; })) continue;
      own_.push_back(frame);
      if (is_first) single_.insert(frame);
      store(b.plus(b.address(frame), kBefore), load(head(frame)));
      store(head(frame), b.address(frame));
    }
  }
  void leave() {
    for (Buffer* frame : own_) store(head(frame), load(b.plus(b.address(frame), kBefore)));
  }

  Object around(Value pointer) {
    Object found{b.index(0), b.index(-1)};
    for (Buffer* each : arrays_) {
      Value start = each->space == Space::frame ? search(each, pointer) : b.address(each);
      Value is_it = holds(each, start, pointer);
      found = {b.select(is_it, start, found[0]), b.select(is_it, b.index(each->count), found[1])};
    }
    return found;
  }

 private:
  static constexpr int64_t kBefore = -8;

  Value holds(const Buffer* array, Value start, Value pointer) {
    const int64_t ahead = array->space == Space::frame ? array->margin : 0;
    return b.below(b.plus(b.minus(pointer, start), ahead),
                   ahead + array->count + array->margin + 1);
  }

  /// The start of the one of a frame's arrays that holds the pointer, if any does.
  Value search(Buffer* frame, Value pointer) {
    if (single_.contains(frame))
      return contains(own_, frame) ? b.address(frame) : load(head(frame));
    // A stack grows down, so the earlier ones lie higher.
    Value is_stacked = b.truth(frame->count <= kSmallFrame);
    Value newest = load(head(frame));
    Node* loop = b.open_loop(nullptr);
    Value start = b.carry(loop, newest), next = start;
    Value goes_on = b.both(b.unequal(start, 0), b.negate(holds(frame, start, pointer)));
    goes_on = b.both(goes_on, b.either(b.negate(is_stacked), b.below(start, pointer)));
    b.when(goes_on, [&] { next = load(b.plus(start, kBefore)); });
    Value found = b.carry_on(start, b.select(goes_on, next, start));
    loop->loop->again = goes_on;
    b.close_loop();
    return found;
  }

  Value head(Buffer* frame) { return b.plus(b.address(&mailbox_of(b.module)), heads_.at(frame)); }
  Value load(Value at) {
    return b.add({Op::load, Type::i64, {at}, kAddress.number(), b.module.raw()});
  }
  void store(Value at, Value address) {
    b.add({Op::store, Type::none, {at, address}, kAddress.number(), b.module.raw()});
  }

  Builder& b;
  std::vector<Buffer*> arrays_, own_;
  std::set<Buffer*> single_;
  std::map<Buffer*, int64_t, ById> heads_;
};

}  // namespace ferrule::compiler
