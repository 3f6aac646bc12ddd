// Says what a plan does, in terms of the user's code.

#include "compiler/cpu/uniformity.h"
#include "compiler/emit/printer.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

void note(Texts& notes, const std::string& text) {
  if (!contains(notes, text)) notes.push_back(text);
}

void explain_lanes(const Node* loop, const Plan& plan, Texts& notes) {
  const Uniformity shapes(loop, plan);
  walk(loop->body, [&](Node* node) {
    if (node->loop && shapes.diverges(node))
      note(notes, "the loop" + at(node) + " runs until its last lane is done");
    if (!node->is_access()) return;
    const Shape address = shapes.address(node);
    if (shapes.walks_rows(node)) {
      note(notes, node->buffer->name + at(node) + " is transposed in pieces");
    } else if (address.step != 0 && address.step != 1 &&
               (address.step != -1 || address.is_varying())) {
      note(notes, node->buffer->name + at(node) + " is reached one element at a time");
    }
  });
}

void explain_check(const Node* node, Texts& notes) {
  if (node->op == Op::fail && node->text.starts_with("an integer"))
    note(notes, "the division" + at(node) + " is checked");
  if (node->op == Op::fail && checks_pointer(node))
    note(notes, "the pointer" + at(node) + " is checked");
  if (node->op != Op::check) return;
  const bool names_axis = node->number >= 0 && node->buffer->dims.size() > 1;
  const std::string axis = names_axis ? "axis " + std::to_string(node->number) + " of " : "";
  note(notes, "the index into " + axis + node->buffer->name + at(node) + " is checked");
}

std::string why_serial(const Node* node) {
  const Loop& loop = *node->loop;
  if (!loop.count) return "it exits on data";
  if (loop.schedule != Schedule::serial) return "lanes would not pay";
  if (loop.chained() > 0) return "each step needs a value from the one before";
  return any_node(node->body, &Node::uses_tape) ? "it uses the tape"
                                                : "its steps may touch the same element";
}

void explain_loops(const Block& block, const Plan& plan, Texts& notes) {
  for (Node* node : block) {
    if (plan.loops.contains(node)) {
      if (node != plan.invocations && !node->place.empty())
        note(notes, "the loop" + at(node) + ": by lanes");
      explain_lanes(node, plan, notes);
      continue;
    }
    const bool is_once = node->loop && node->loop->fixed_count() == 1;  // `team.once`
    if (node->loop && !node->place.empty() && !is_once && !any_node(node->body, &Node::loop)) {
      note(notes, "the loop" + at(node) + ": a step at a time, as " + why_serial(node));
    }
    explain_loops(node->body, plan, notes);
  }
}

}  // namespace

// It mirrors `suitability` of library.cc, which decides for each call.
std::string why_unsuited(const Module& module, const Plan& ganged, const Limits& limits,
                         int64_t members, const std::vector<int64_t>& lengths) {
  const int64_t width = module.grid.empty() ? members : lengths.at(module.grid.back());
  if (width < limits.narrowest && !ganged.is_long)
    return "only " + std::to_string(width) + " lie side by side";
  const auto size = [&](const Buffer& buffer) {
    int64_t count = buffer.count;
    for (const int slot : buffer.dims)  // The extents that passes have added are constants.
      count *= slot < std::ssize(lengths) ? lengths[slot] : module.extents[slot].left;
    return count;
  };
  const Uniformity shapes(ganged.invocations, ganged);
  int64_t copied = 0;
  for (const auto& [buffer, sites] : sites_of(ganged.invocations->body)) {
    if (size(*buffer) >= kLongestForLanes / (module.grid.empty() ? ganged.lanes : 1))
      return buffer->name + " is too long for lanes";
    if (shapes.is_widened(buffer))
      copied += size(buffer->row()) * ganged.lanes * bytes_of(stored_type(buffer));
  }
  const int64_t most = limits.most_copied;
  return copied > most ? format("a gang's rows would take over $0 MiB", {most >> 20}) : "";
}

Texts explain(const Module& module, const Version& version, const std::string& why_not) {
  const Plan& plan = version.plan;
  const std::string lanes = std::to_string(plan.lanes);
  Texts notes;
  if (plan.invocations) {
    notes.push_back("vectorised by lanes, " + lanes +
                    (module.grid.empty() ? " batch members"
                     : module.folded > 1 ? " points along the last long axis of its Index"
                                         : " points along the last axis of its Index") +
                    " at a time");
  } else {
    notes.push_back(plan.loops.empty()
                        ? "not vectorised"
                        : "vectorised by lanes, " + lanes + " steps of its loops at a time");
    notes.push_back("invocations run in turn, because " + why_not);
  }
  Texts staged;
  for (const Buffer* each : plan.staged) note(staged, each->name);
  if (!staged.empty())
    notes.push_back("staged, with the rows of a gang side by side: " + joined(staged));
  for (const Function& function : version.functions) {
    explain_loops(function.body, plan, notes);
    walk(function.body, [&](Node* node) {
      const bool is_raw = node->buffer && node->buffer->space == Space::sparse;
      if (is_raw || node->op == Op::call)
        note(notes, "it takes the general route, for recursion, the heap or virtual calls");
      explain_check(node, notes);
      if (node->op == Op::push && node->scope)
        note(notes, "each step of the loop" + at(node->scope) + " is recorded on the tape");
    });
  }
  return notes;
}

}  // namespace ferrule::compiler
