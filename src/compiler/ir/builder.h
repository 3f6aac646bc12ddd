// Appends to a function. It folds constants, shares equal values, and keeps out of each loop what
// does not change in it, so every pass that copies the IR also simplifies it.

#pragma once

#include <tuple>
#include <variant>

#include "compiler/ir/ir.h"
#include "compiler/ir/linear.h"

namespace ferrule::compiler {

class Builder {
 public:
  explicit Builder(Module& module) : module(module), scopes_(1) {}

  /// Returns what was built, and starts anew.
  Block finish();

  /// A value from a loop that is closed stands for that of its last step.
  Value add(Node node);
  Value make(Op op, Type type, Values args, int64_t number = 0) {
    return add({.op = op, .type = type, .args = std::move(args), .number = number});
  }
  /// A value, or an integer that takes the type of the first operand.
  using Second = std::variant<Value, int64_t>;
  /// An operation whose result has the type of its operands.
  Value binary(Op op, Value a, Second b) { return make(op, a->type, {a, value_of(b, a)}); }
  Value compare(Op op, Value a, Second b) { return make(op, Type::boolean, {a, value_of(b, a)}); }

  Value zero(Type type) { return module.constant(type, 0); }
  Value index(int64_t number) { return module.constant(Type::i64, number); }
  Value truth(bool holds) { return module.constant(Type::boolean, holds); }
  /// A constant of the type of `like`.
  Value number(Value like, double value);

  // On integers. `quotient`, `remainder` and `below` take them as unsigned.
  Value plus(Value a, Second b) { return binary(Op::add, a, b); }
  Value minus(Value a, Second b) { return binary(Op::sub, a, b); }
  Value times(Value a, Second b) { return binary(Op::mul, a, b); }
  Value quotient(Value a, Second b) { return binary(Op::udiv, a, b); }
  Value remainder(Value a, Second b) { return binary(Op::urem, a, b); }
  Value both(Value a, Second b) { return binary(Op::bit_and, a, b); }
  Value either(Value a, Second b) { return binary(Op::bit_or, a, b); }
  Value equal(Value a, Second b) { return compare(Op::eq, a, b); }
  Value less(Value a, Second b) { return compare(Op::slt, a, b); }
  Value below(Value a, Second b) { return compare(Op::ult, a, b); }
  Value unequal(Value a, Second b) { return negate(equal(a, b)); }
  Value exact_div(Value a, int64_t by) { return make(Op::exact_div, a->type, {a}, by); }
  Value axis(Value outer, Value i, Value n) { return make(Op::axis, Type::i64, {outer, i, n}); }

  Value negate(Value a) { return make(Op::negation, Type::boolean, {a}); }
  Value select(Value test, Value yes, Value no) {
    return make(Op::select, yes->type, {test, yes, no});
  }
  Value maths(std::string_view name, Values args) {
    return add({.op = Op::maths, .type = args[0]->type, .args = args, .text = name});
  }
  /// Two terms as one. They may be for a Sum that `is_maximum`.
  Value combined(Value a, Value b, bool is_maximum = false) {
    return binary(is_maximum ? Op::umax : is_float(a->type) ? Op::fadd : Op::add, a, b);
  }
  /// Between integers, with zeros in new bits, or between floats.
  Value convert(Value value, Type type);
  /// `count` bits of an integer, from bit `first` on, as a `type`.
  Value bits(Value value, int first, Type type);
  /// From a value to the integer that holds it as a `stored`, and back.
  Value to_bits(Value value, Type stored);
  Value from_bits(Value bits, Type stored);
  Value sum(const Linear& terms, Type type = Type::i64);

  Value extent(int slot);
  Value coordinate(int axis) {
    return make(Op::coordinate, Type::i64, {extent(module.grid.at(axis))}, axis);
  }
  Value size(const Buffer* buffer);
  Value address(Buffer* buffer) {
    return add({.op = Op::address, .type = Type::i64, .buffer = buffer});
  }
  Value load(Buffer* buffer, Value index) {
    return add(
        {.op = Op::load, .type = value_type(buffer->type), .args = {index}, .buffer = buffer});
  }
  void write(Op op, Buffer* buffer, Value index, Value value) {
    add({.op = op, .args = {index, value}, .buffer = buffer});
  }
  void store(Buffer* buffer, Value index, Value value) { write(Op::store, buffer, index, value); }
  /// Gives each element that of `from`, or zero if that is null.
  void fill(Buffer* buffer, Buffer* from, Schedule schedule);
  /// Follows a copy in raw memory, in a buffer with a cell for each `width` bytes of that. With no
  /// `from`, it clears the cells.
  void copy_cells(Buffer* cells, int width, Value to, Value from, Value bytes);
  Value external(std::string_view name, Type type, Values args, int64_t number = 0) {
    return add(
        {Op::external, type, std::move(args), number, nullptr, module.intern(std::string(name))});
  }
  /// " at file:line", or nothing.
  std::string here() const { return place.empty() ? "" : " at " + std::string(place); }
  void fail(std::string message) {
    add({.op = Op::fail, .text = module.intern(std::move(message))});
  }
  void fail_if(Value test, const std::string& message) {
    when(test, [&] { fail(message); });
  }

  /// Calls `body` to build a branch, unless the test is known to fail.
  void when(Value test, const std::function<void()>& body);

  /// Between these two, nodes go into the loop. Without a count, set `again`.
  Node* open_loop(Value count, Schedule schedule = Schedule::serial, bool reversed = false);
  void close_loop();
  /// Returns the param, which stays as it is unless it is carried on.
  Value carry(Node* loop, Value init);
  /// Returns the result.
  static Value carry_on(Value param, Value next) {
    carried_of(param).next = next;
    return carried_of(param).result;
  }
  /// Returns the result.
  Value fold(Node* loop, Fold kind, Value term, Value extreme = nullptr);
  /// A loop over [0, count), which may be empty.
  void repeat(Value count, const std::function<void(Value)>& body,
              Schedule schedule = Schedule::serial);

  /// `value` as it can be used here.
  Value reach(Value value);

  Module& module;
  std::string_view place;  // Of the nodes that follow.

 private:
  using Key = std::tuple<Op, Type, Values, int64_t, const Buffer*, std::string_view>;

  struct Scope {
    Node* node = nullptr;  // A branch or a loop; none for the function.
    Node* loop = nullptr;  // The innermost.
    Block block;
    std::vector<Key> keys;
  };

  Value value_of(Second second, Value first) {
    if (const int64_t* number = std::get_if<int64_t>(&second))
      return module.constant(first->type, *number);
    return std::get<Value>(second);
  }
  Value append(Node node);
  Value insert(Node node, Scope& scope);
  Scope& scope_for(const Node& node);
  Value sunk(const Node& node);
  void close();
  std::optional<bool> known(Value test) const;

  // In fold.cc. Each gives a simpler value, or null.
  Value simplified(Node& node);
  Value simplified_integer(Node& node);
  Value simplified_logic(Node& node);
  Value simplified_float(Node& node);
  Value simplified_cast(Node& node);
  Value simplified_select(Node& node);

  std::deque<Scope> scopes_;
  std::map<Key, Value> available_;
};

}  // namespace ferrule::compiler
