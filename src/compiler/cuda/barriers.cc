// Follows what the threads of a group have touched since they last met, and has them meet before
// one touches what another may have.

#include "compiler/cuda/steps.h"

namespace ferrule::compiler {
namespace {

/// Which thread touches which element. It is not known if `width` is zero.
struct Owner {
  Linear start;
  int width = 0;
  Value count = nullptr;  // If the width depends on it.
  bool operator==(const Owner&) const = default;
};

const Owner kFirstThread = {{}, INT32_MAX};

struct Touch {
  const Buffer* buffer;
  bool writes, is_atomic;
  Owner owner;
  bool operator==(const Touch&) const = default;

  bool races(const Touch& other) const {
    return buffer == other.buffer && (writes || other.writes) && !(is_atomic && other.is_atomic) &&
           !(owner.width != 0 && owner == other.owner);
  }
};

using Touches = std::vector<Touch>;

void add(Touches& all, const Touches& more) {
  for (const Touch& each : more) {
    if (!contains(all, each)) all.push_back(each);
  }
}

void note(const Mapping& mapping, const Node* access, const Node* loop, Touches& touches) {
  const Buffer* buffer = access->buffer;
  const Home home = mapping.homes.at(buffer);
  if (buffer->is_read_only() || home == Home::thread || home == Home::slices) return;
  if (buffer->role == Role::sum && buffer->dims.empty()) return;  // Each thread has a part.
  Owner owner = !loop && access->writes() ? kFirstThread : Owner();
  const auto start = loop ? start_of(access, loop) : std::nullopt;
  if (start && none_of(start->terms, [](const auto& term) { return term.first->scope; }))
    owner = {*start, loop->loop->width, loop->loop->width < 0 ? loop->loop->count : nullptr};
  const bool is_atomic = access->op == Op::accumulate && access->number != 0;
  add(touches, {{buffer, access->writes(), is_atomic, owner}});
}

void visit(Module& module, const Mapping& mapping, Block& block, Touches& since) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    Node* node = block[i];
    const auto meet_at = [&](std::size_t place) {
      const auto at = block.begin() + static_cast<std::ptrdiff_t>(place);
      if (at != block.end() && (*at)->op == Op::barrier) return;
      block.insert(at, module.add({.op = Op::barrier, .scope = node->scope, .depth = node->depth}));
    };
    if (node->op == Op::barrier) {
      since.clear();
    } else if (node->op == Op::branch) {
      Touches within = since;
      visit(module, mapping, node->body, within);
      add(since, within);
    } else if (node->loop && !is_shared_loop(node)) {
      visit(module, mapping, node->body, since);
      visit(module, mapping, node->body, since);
    } else if (node->loop || node->is_access()) {
      Touches own;
      for (const Node* each : nodes_where(Block{node}, &Node::is_access))
        note(mapping, each, node->loop ? node : nullptr, own);
      const auto races = [&](const Touch& one) {
        return any_of(since, [&](const Touch& other) { return one.races(other); });
      };
      if (any_of(own, races)) {
        meet_at(i++);
        since.clear();
      }
      add(since, own);
      if (!node->loop) continue;
      if (node->loop->has_folds()) {
        since.clear();
      } else if (any_node(node->body, [](Node* each) { return each->op == Op::fail; })) {
        meet_at(i + 1);  // The others may be about to use what a step has refused.
      }
    }
  }
}

}  // namespace

void add_barriers(Module& module, const Mapping& mapping) {
  for (Function& function : module.functions) {
    Touches since;
    visit(module, mapping, function.body, since);
    // The next invocation has other arguments and offsets, but the same locals.
    std::erase_if(since, [](const Touch& each) {
      return each.buffer->space == Space::argument && each.buffer->role != Role::scratch;
    });
    for (Touch& each : since) {
      if (!each.owner.start.is_constant()) each.owner = {};
    }
    visit(module, mapping, function.body, since);
  }
}

}  // namespace ferrule::compiler
