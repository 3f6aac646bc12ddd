// Prints the IR as C++, in the words of ferrule/emitted/. Each platform adds a small part.

#pragma once

#include "compiler/ir/access.h"

namespace ferrule::compiler {

using Texts = std::vector<std::string>;

struct Word {
  Word(const std::convertible_to<std::string_view> auto& text) : text(std::string_view(text)) {}
  Word(std::integral auto number) : text(std::to_string(number)) {}
  std::string text;
};

/// Puts the arguments in place of `$0`, `$1` and so on, and each of `named` in that of its letter.
std::string format(std::string_view pattern, const Texts& arguments,
                   const std::map<char, std::string>& named = {});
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

/// The definition of a variable, or of a constant with addresses in it, after its qualifiers.
std::string global_bytes(const Buffer* buffer);
/// Declares the frames of a function, within `room` bytes of the stack.
std::string frames_of(const Block& body, int64_t room);

class Printer {
 public:
  explicit Printer(const Module& module) : module(module) {
    const Values parents = parents_of(module);
    walk(module, [&](Node* user) {
      for (Value value : operands_of(user)) {
        const Node *home = parents[(value->op == Op::result ? value->owner : value)->id],
                   *around = user;
        while (around && around != home) around = parents[around->id];
        if (around != home) escaping_.insert(value);
      }
    });
  }

  virtual ~Printer() = default;

 protected:
  void line(const std::string& text) {
    out_.append(2 * std::min<std::size_t>(depth_, 20), ' ').append(text).append("\n");
  }

  void open(const std::string& head) {
    line(head + (head.empty() ? "{" : " {"));
    ++depth_;
  }

  void close(const std::string& tail = "") {
    --depth_;
    line("}" + tail);
  }

  std::string take_text() { return std::exchange(out_, {}); }

  void block(const Block& nodes) {
    for (auto next = nodes.begin(); next != nodes.end();) {
      const auto end =
          std::find_if(next, nodes.end(), [](Node* each) { return each->op != Op::push; });
      if (end != next) push(Block(next, end));
      if (end == nodes.end()) break;
      statement(*end);
      next = end + 1;
    }
  }

  virtual void statement(Node* node) {
    const Texts args = names(node->args);
    if (node->is_raw() && node->is_access()) return raw_access(node);
    switch (node->op) {
      case Op::branch:
        open("if (" + args[0] + ")");
        block(node->body);
        return close();
      case Op::loop:
        return serial_loop(node);
      case Op::load:
        return define(node, decoded(node->buffer, element(node)));
      case Op::store:
      case Op::accumulate:
        return write(node);
      case Op::copy:
        return line(format("__builtin_memmove((void*)$0, (const void*)$1, $2);", args));
      case Op::fill:
        return line(format("__builtin_memset((void*)$0, $1, $2);", args));
      case Op::pop:
        return define(node, "tape.pop<" + type_of(node) + ">()");
      case Op::check:
        return line(format("if (unlikely($0 >= $1)) ", args) + leave(check_failure(node, args[0])));
      case Op::fail:
        return line(
            leave(args.empty() ? "fail(" + quoted(node->text) + ")" : unmet_requirement(args)));
      default:
        return define(node, expression(node, args, type_of(node)));
    }
  }

  void raw_access(Node* node) {
    const Buffer typed{.type = Access::of(node).type};
    const Texts words = {type_name(typed.type), name(node->args[0])};
    if (node->op == Op::load)
      return define(node, decoded(&typed, format("load_raw<$0>($1)", words)));
    line(format("store_raw<$0>($1, ", words) +
         encoded(&typed, name(node->args[1]), node->args[1]->type) + ");");
  }

  void call_external(Node* node, const std::string& function) {
    const std::string call = function + "(" + joined(names(node->args)) + ")";
    return node->type == Type::none ? line(call + ";") : define(node, call);
  }

  /// The body of a function or a loop. What a branch computes for later code is declared first.
  void scope(const Block& nodes) {
    walk(nodes, [&](Node* node) {
      if (node->scope != nodes[0]->scope) return;
      if (escapes(node)) declare(node);
      if (!node->loop) return;
      for (const Carried& each : node->loop->carried) {
        if (escapes(each.result)) declare(each.result);
      }
    });
    block(nodes);
  }

  virtual void declare(Value value) { line(type_of(value) + " " + name(value) + "{};"); }
  virtual std::string type_of(Value value) const { return type_name(value->type); }

  /// Gives a value its variable, or assigns to the one that was declared ahead.
  void define(Value value, const std::string& text) {
    line((escapes(value) ? "" : type_of(value) + " ") + name(value) + " = " + text + ";");
  }

  bool escapes(Value value) const { return escaping_.contains(value); }

  static std::string name(Value value);
  static Texts names(const Values& values) { return mapped(values, &Printer::name); }
  /// For any pure node. It serves for vectors too.
  static std::string expression(const Node* node, const Texts& args, const std::string& type);
  /// From an element as it is stored to its value, and back.
  static std::string decoded(const Buffer* buffer, const std::string& element);
  static std::string encoded(const Buffer* buffer, const std::string& value, Type type);
  static std::string reduction(const Carried& each) {
    return each.fold == Fold::min ? "Least" : each.fold == Fold::max ? "Most" : "Plus";
  }

  /// A fold's value after one more step, given a function that spells its terms. A tied sum needs
  /// the old value of its extreme, which comes before it, so a loop's values are updated backwards.
  static std::string folded(const Carried& carried,
                            const std::function<std::string(Value)>& spell) {
    const Texts both = {name(carried.result), spell(carried.next)};
    if (carried.fold == Fold::sum) return format("$0 + $1", both);
    if (carried.fold != Fold::tied) return reduction(carried) + format("::combine($0, $1)", both);
    const Carried& extreme = carried_of(carried.extreme);
    return format("tie<$4>($0, $1, $2, $3)", {both[0], both[1], name(extreme.result),
                                              spell(extreme.next), reduction(extreme)});
  }

  std::string check_failure(const Node* check, const std::string& index) const {
    const Buffer* buffer = check->buffer;
    Texts shape = mapped(buffer->dims, [&](int slot) { return extent_of(module, slot); });
    if (shape.empty()) {
      shape = {buffer->space == Space::text ? format("t$0.size()", {buffer->slot})
                                            : std::to_string(buffer->count / buffer->unit)};
    }
    std::string holes, lengths, length = "1LL";
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      holes += axis > 0 ? ", %lld" : shape.size() > 1 ? "%lld" : "%lld,";
      lengths += ", (long long)" + shape[axis];
      if (check->number < 0 || check->number == axis) length += " * " + shape[axis];
    }
    // Through a pointer, the parts of complex numbers are counted.
    const bool counts_parts = check->number < 0 && buffer->unit == 2;
    return format(
        R"x(fail("index %lld is out of range for $0%s, which has length %lld (shape ($1)%s)", )x"
        "(long long)sign($2)$3, $4, $5$6, $7)",
        {check->number < 0 ? "" : "axis " + std::to_string(check->number) + " of ", holes, index,
         counts_parts ? " >> 1" : "", quoted(buffer->name), length, lengths,
         quoted(check->place.empty() ? "" : "," + at(check))});
  }

  static std::string unmet_requirement(const Texts& args) {
    return format(
        R"x(fail("%s (a require failed at %s:%d)", (const char*)$0, (const char*)$1, int($2)))x",
        args);
  }

  virtual void write(Node* node) {
    const char* adds = node->buffer->is_maximum ? "$0 = most($0, $1);" : "$0 += $1;";
    line(format(node->op == Op::store ? "$0 = $1;" : adds,
                {element(node), encoded(node->buffer, name(node->args[1]), node->args[1]->type)}));
  }

  void open_steps(const Loop& loop, const std::string& count) {
    if (loop.count) line("assume(sign(" + count + ") > 0);");
    open(format(!loop.count     ? "for (u64 $0 = 0;; ++$0)"
                : loop.reversed ? "for (u64 $0 = $1; $0-- != 0;)"
                                : "for (u64 $0 = 0; $0 != $1; ++$0)",
                {name(loop.counter), count}));
  }

  void serial_loop(Node* node) {
    const Loop& loop = *node->loop;
    for (const Carried& each : loop.carried) define(each.result, name(each.init));
    open_steps(loop, loop.count ? name(loop.count) : "");
    step(node);
    if (loop.again) line("if (!" + name(loop.again) + ") break;");
    close();
  }

  /// A loop's body, between the reading and the updating of what it carries.
  void step(Node* node) {
    const Loop& loop = *node->loop;
    for (const Carried& each : loop.carried) {
      if (each.fold == Fold::none) define(each.param, name(each.result));
    }
    scope(node->body);
    for (auto each = loop.carried.rbegin(); each != loop.carried.rend(); ++each) {
      line(name(each->result) + " = " +
           (each->fold == Fold::none ? name(each->next) : folded(*each, name)) + ";");
    }
  }

  /// The statement that leaves the invocation, given a call that reports why.
  virtual std::string leave(const std::string& report) const = 0;
  virtual std::string element(const Node* access) const = 0;
  virtual void push(const Block& pushes) = 0;

  const Module& module;

 private:
  std::string out_;
  std::size_t depth_ = 0;
  std::unordered_set<Value> escaping_;
};

}  // namespace ferrule::compiler
