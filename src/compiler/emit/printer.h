// Prints the IR as C++, in the words of ferrule/emitted/. Each platform adds a small part.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

using Texts = std::vector<std::string>;

struct Word {
  Word(const std::convertible_to<std::string_view> auto& text) : text(std::string_view(text)) {}
  Word(std::integral auto number) : text(std::to_string(number)) {}
  std::string text;
};

/// Puts the arguments in place of `$0`, `$1` and so on.
std::string format(std::string_view pattern, const Texts& arguments);
std::string format(std::string_view pattern, std::initializer_list<Word> words);
std::string joined(const Texts& texts);
std::string quoted(std::string_view text);

/// The C++ type of a value, or of an element in memory.
std::string type_name(Type type);
/// Arguments are `a0`, `a1` and so on, by their slots.
std::string buffer_name(const Buffer* buffer);
/// An expression for the elements of a buffer, from the extents `e0`, `e1` and so on.
std::string size_of(const Module& module, const Buffer& buffer);
std::string extent_of(const Module& module, int64_t slot);

/// The definition of a constant, after `static`.
std::string constant_table(const Buffer* buffer);

class Printer {
 public:
  explicit Printer(const Module& module);
  virtual ~Printer() = default;

 protected:
  void line(const std::string& text);
  void open(const std::string& head);
  void close(const std::string& tail = "");
  std::string take_text() { return std::exchange(out_, {}); }

  void block(const Block& nodes);
  virtual void statement(Node* node);
  /// Declares what a branch computes for the code after it.
  void declare_escaping(const Block& nodes);
  virtual void declare(Value value);
  virtual std::string type_of(Value value) const { return type_name(value->type); }
  /// Gives a value its variable, or assigns to the one that was declared ahead.
  void define(Value value, const std::string& text);
  bool escapes(Value value) const { return escaping_.contains(value); }

  static std::string name(Value value);
  static Texts names(const Values& values);
  /// For any pure node. It serves for vectors too.
  static std::string expression(const Node* node, const Texts& args, const std::string& type);
  /// From an element as it is stored to its value, and back.
  static std::string decoded(const Buffer* buffer, const std::string& element);
  static std::string encoded(const Buffer* buffer, const std::string& value, Type type);
  static std::string reduction(const Carried& each) {
    return each.fold == Fold::min ? "Least" : each.fold == Fold::max ? "Most" : "Plus";
  }
  /// A fold's value after one more step, given a function that spells its terms.
  static std::string folded(const Carried& carried, const std::function<std::string(Value)>& spell);
  /// Tied sums come before the extremes whose old values they need.
  static std::vector<const Carried*> in_update_order(const Loop& loop);
  std::string check_failure(const Node* check, const std::string& index) const;
  static std::string unmet_requirement(const Texts& args);

  virtual std::string element(const Node* access) const;
  virtual void write(Node* node);
  void open_steps(const Loop& loop, const std::string& count);
  void serial_loop(Node* node);
  /// A loop's body, between the reading and the updating of what it carries.
  void step(Node* node);
  /// The statement that leaves the invocation, given a call that reports why.
  virtual std::string leave(const std::string& report) const = 0;
  virtual void push(const Block& pushes) = 0;

  const Module& module;

 private:
  void find_escaping(const Block& nodes, std::vector<const Block*>& around,
                     std::unordered_map<Value, const Block*>& homes);

  std::string out_;
  std::size_t depth_ = 0;
  std::unordered_set<Value> escaping_;
};

}  // namespace ferrule::compiler
