// Prints the body of a function for the CPU, with the planned loops by lanes. Masks exist only
// here.

#pragma once

#include "compiler/cpu/uniformity.h"
#include "compiler/emit/printer.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {

inline std::string staged_name(const Buffer* array) { return "staged" + std::to_string(array->id); }

class CpuPrinter : public Printer {
 public:
  /// `call` is the list of arguments with which one function calls another.
  CpuPrinter(const Module& module, const Plan& plan, bool unrolled, std::string call)
      : Printer(module),
        plan_(plan),
        unrolled_(unrolled),
        call_(std::move(call)),
        ranges_(plan.invocations ? kLongestForLanes : kLongestExtent) {}

  std::string body(const Block& nodes);

 private:
  static std::string numbered(const char* letter, const Node* node) {
    return letter + std::to_string(node->id);
  }

  void statement(Node* node) override;
  void declare(Value value) override;
  std::string type_of(Value value) const override;
  std::string element(const Node* access) const override;
  std::string leave(const std::string& report) const override {
    return "return run." + report + ";";
  }
  void push(const Block& pushes) override;

  void call(const Node* node);

  Shape shape(const Node* value) const { return shapes_ ? (*shapes_)(value) : Shape{}; }
  /// Whether a varying i64 is kept in 32 bits.
  bool is_narrow(Value value) const {
    return value->op != Op::load && shape(value).is_varying() && fits(value);
  }
  bool fits(Value value) const;
  std::string step(Value value) const;
  std::string vector(Value value) const;
  std::string low_words(Value value) const;
  /// `value` as the variable of `like` holds it.
  std::string as(Value like, Value value) const;

  /// What a gang writes, as the array holds it.
  std::string written(const Node* write) const {
    return encoded(write->buffer, vector(write->args[1]), write->args[1]->type);
  }

  /// Finds the additions that every lane makes, to runs that overlap. Both of these return the
  /// statements that empty the windows which they declare.
  std::string group_windows(const Block& nodes, const Sites& sites);
  std::string declare_window(const Node* last);
  void add_through_window(const Node* node);
  /// Whether lanes reach into one array, at offsets of 32 bits that follow no pattern.
  bool is_scattered(const Node* access) const;
  /// Finds the gathers that are next to one of `leaders`, or to an earlier one.
  void group_gathers(const Block& nodes, std::vector<Node*> leaders);
  void load_from_run(Node* node);
  void group_additions(const Block& nodes, const Sites& sites);
  void add_to_runs(const Node* node);

  void gang_loop(Node* node);
  void masked_branch(Node* node);
  void inner_loop(Node* node);
  void affine_value(Node* node);
  void varying_value(Node* node);
  std::string against_border(Op op, Value left, Value right) const;
  /// An integer of the gang's first invocation, from what is known as the gang starts.
  std::string at_first_lane(Value value) const;
  void restage(bool is_in);
  void check(Node* node);
  /// The pointer, and what says where each lane is from there.
  std::string place(const Node* access) const;
  void access(Node* node);

  const Plan& plan_;
  bool unrolled_;
  std::string call_;
  mutable Ranges ranges_;
  const Uniformity* shapes_ = nullptr;  // Within a loop by lanes.
  std::vector<int> uses_ = count_uses(module);
  /// The last addition through a window has them all, by their distances from it; others have none.
  std::unordered_map<const Node*, std::multimap<int64_t, Node*>> windows_;
  /// The elements that a leader loads, as distances from its own.
  std::unordered_map<const Node*, std::set<int64_t>> runs_;
  std::unordered_map<const Node*, const Node*> in_runs_;          // Each load's leader.
  std::unordered_map<const Node*, std::vector<Node*>> scatters_;  // Each addition's group.
  std::string mask_;
};

}  // namespace ferrule::compiler
