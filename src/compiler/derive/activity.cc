#include "compiler/derive/activity.h"

#include <algorithm>

#include "compiler/derive/rules.h"
#include "compiler/read/symbols.h"

namespace ferrule::compiler {
namespace {

using Graph = std::vector<std::vector<int>>;

std::vector<bool> reached(const Graph& graph, std::vector<int> open) {
  std::vector<bool> is_reached(graph.size());
  while (!open.empty()) {
    const int vertex = open.back();
    open.pop_back();
    if (is_reached[vertex]) continue;
    is_reached[vertex] = true;
    open.insert(open.end(), graph[vertex].begin(), graph[vertex].end());
  }
  return is_reached;
}

}  // namespace

Activity::Activity(const Module& module, bool reverse) : nodes_(module.node_count()) {
  Graph onwards(nodes_ + module.buffers.size()), backwards(onwards.size());
  const auto flows = [&](int from, int to) {
    onwards[from].push_back(to);
    backwards[to].push_back(from);
  };
  walk(module, [&](Node* node) {
    if (node->loop) {
      for (const Carried& each : node->loop->carried) {
        if (!is_float(each.next->type) || each.fold == Fold::min || each.fold == Fold::max)
          continue;
        flows(each.init->id, each.param->id);
        flows(each.next->id, each.param->id);
        flows(each.next->id, each.result->id);
      }
    } else if (node->is_access()) {
      if (!is_float(node->buffer->type)) return;
      if (node->op == Op::load) flows(nodes_ + node->buffer->id, node->id);
      if (node->writes()) flows(node->args[1]->id, nodes_ + node->buffer->id);
    } else {
      for (std::size_t i = 0; i < node->args.size(); ++i) {
        if (depends_on(node, i)) flows(node->args[i]->id, node->id);
      }
    }
  });
  std::vector<int> sources, sinks;
  for (const Buffer& each : module.buffers) {
    const int vertex = nodes_ + each.id;
    const bool is_argument = each.space == Space::argument;
    if (is_argument && !each.is_active) onwards[vertex].clear();
    const bool enters = each.is_active && (each.role == Role::in || each.role == Role::inout);
    const bool leaves = each.is_active && each.role != Role::in && each.role != Role::scratch;
    if (reverse ? each.gradient != nullptr : is_argument && enters) sources.push_back(vertex);
    if (reverse ? each.cotangent != nullptr : is_argument && leaves) sinks.push_back(vertex);
  }
  varies_ = reached(onwards, sources);
  matters_ = reached(backwards, sinks);

  walk(module, [&](Node* node) {
    if (node->op == Op::lost && (*this)(node)) throw Refusal(std::string(node->text), node->place);
    if (node->op != Op::external) return;
    // A library may keep what it is given, for a later call.
    const bool keeps = node->type == Type::none &&
                       std::ranges::any_of(node->args, [&](Value arg) { return varies_[arg->id]; });
    if (keeps || (*this)(node)) {
      throw Refusal("the derivative passes through " + llvm::demangled(std::string(node->text)) +
                        ", whose code Ferrule cannot see; put its definition in the source, or "
                        "wrap its arguments in stop_gradient",
                    node->place);
    }
  });
}

}  // namespace ferrule::compiler
