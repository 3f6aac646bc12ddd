#include "compiler/derive/derive.h"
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

/// Which part of a rule of `layer` it marks, if any.
std::string_view part_of(const Node* node, int layer) {
  return node->op == Op::like && node->number == layer ? node->text : "";
}

bool ends_rule(const Node* node, int layer) {
  return part_of(node, layer) == "result" || part_of(node, layer) == "closure";
}

/// A pass differentiates a helper's rule by its tangents, at zero. That gives the rule itself only
/// if it is linear in them. `follows` marks what they reach.
void check_linearity(const Module& module, const std::vector<bool>& follows, int layer) {
  const auto moves = [&](Value x) { return follows[x->id] && !ends_rule(x, layer); };
  const auto fits = [&](Value x) {
    return moves(x) || !is_float(x->type) || (x->is_constant() && x->real() == 0);
  };
  const auto is_sum = [&](const Carried& each) {
    if (!moves(each.next) && !moves(each.param)) return true;
    return each.fold <= Fold::sum && fits(each.init) && fits(each.next);
  };
  const auto is_linear = [&](const Node* node) {
    const Values& x = node->args;
    if (node->loop) return all_of(node->loop->carried, is_sum);
    if (node->writes()) return !follows[module.node_count() + node->buffer->id] || fits(x[1]);
    if (node->op == Op::like)
      return ends_rule(node, layer) ? fits(x[1]) : moves(x[1]) || !moves(x[0]);
    // Beside the bits of a float, its stand-in travels.
    const Op op = node->op;
    if (op == Op::bitcast || op == Op::pack || none_of(x, moves)) return true;
    if (op == Op::fdiv) return !moves(x[1]);
    if (is_product(node))
      return !(moves(x[0]) && moves(x[1])) &&
             (x.size() == 2 || (fits(x[2]) && (fits(x[0]) || fits(x[1]))));
    constexpr Op kSums[] = {Op::fadd, Op::fsub, Op::fneg, Op::select, Op::float_cast, Op::quantize};
    return contains(kSums, op) && all_of(x, fits);
  };
  walk(module, [&](Node* node) {
    if (is_linear(node)) return;
    throw Refusal(
        "a helper's rule is not linear in its tangents; only add them and scale them, and keep "
        "them off the heap and out of arrays that hold other floats",
        node->place);
  });
}

}  // namespace

Activity::Activity(const Module& module, int layer, bool reverse) : nodes_(module.node_count()) {
  Graph onwards(nodes_ + module.buffers.size()), backwards(onwards.size());
  const auto flows = [&](int from, int to) {
    onwards[from].push_back(to);
    backwards[to].push_back(from);
  };
  walk(module, [&](Node* node) {
    visit_flows(node, [&](Value from, Value to) {
      const Fold fold = carried_of(to).fold;
      if (is_float(to->type) && fold != Fold::min && fold != Fold::max) flows(from->id, to->id);
    });
    if (node->is_access()) {
      if (!is_float(node->buffer->type)) return;
      if (node->op == Op::load) flows(nodes_ + node->buffer->id, node->id);
      if (node->writes()) flows(node->args[1]->id, nodes_ + node->buffer->id);
    } else {
      for (std::size_t i = 0; i < node->args.size(); ++i) {
        if (depends_on(node, i, layer)) flows(node->args[i]->id, node->id);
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

  bool takes_floats = false;  // From a library.
  walk(module, [&](Node* node) {
    const bool gives = node->op == Op::lost || (node->op == Op::external && is_float(node->type));
    takes_floats |= gives && matters_[node->id];
  });
  walk(module, [&](Node* node) {
    if (part_of(node, layer) == "closure" && varies_[node->args[0]->id] && matters_[node->id])
      throw Refusal(
          "a helper with a rule captures a value that has a derivative; make that an "
          "argument of with_derivative",
          node->place);
    if (node->op == Op::like && node->number > layer && (*this)(node))
      throw Refusal(
          "a helper's rule hands a tangent to a helper with a rule, which serves only a "
          "first derivative; call the plain function there",
          node->place);
    if (node->op == Op::lost && (*this)(node)) throw Refusal(std::string(node->text), node->place);
    if (node->op != Op::external) return;
    // A library may keep what it is given, for a later call.
    const bool gives_status = !is_float(node->type) && !node->text.starts_with("_ZNSo");
    const bool may_set = node->type == Type::none || (takes_floats && gives_status);
    const bool keeps = may_set && any_of(node->args, [&](Value arg) { return varies_[arg->id]; });
    if (keeps || (*this)(node)) {
      throw Refusal("the derivative passes through " + llvm::demangled(std::string(node->text)) +
                        ", whose code Ferrule cannot see; put its definition in the source, "
                        "call it by with_derivative, or wrap its arguments in stop_gradient",
                    node->place);
    }
  });
  // From here on, the graph ends where a rule does.
  std::vector<int> arguments, tangents;
  walk(module, [&](Node* node) {
    if (ends_rule(node, layer)) onwards[node->id].clear();
    if (part_of(node, layer) == "tangent") tangents.push_back(node->id);
    if (part_of(node, layer) == "argument" && varies_[node->args[0]->id])
      arguments.push_back(node->id);
  });
  check_linearity(module, reached(onwards, tangents), layer);
  for (const Buffer& each : module.buffers) {
    if (each.space >= Space::raw) onwards[nodes_ + each.id].clear();  // It joins unrelated values.
  }
  if (const auto within = reached(onwards, arguments);
      any_of(sinks, [&](int i) { return within[i]; }))
    throw Refusal(
        "a helper with a rule leaves a float in something that it captures, which would lose its "
        "derivative; return it from the helper, or wrap it in stop_gradient");
}

}  // namespace ferrule::compiler
