// Removes what no result of the call depends on: values, whole loops, stores to memory that is not
// read, and pushes that are not popped.

#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

/// Before pointers are followed, a write has no buffer.
bool is_seen_outside(const Buffer* buffer) {
  return !buffer || (buffer->space == Space::argument && buffer->role != Role::scratch) ||
         buffer->is_in_raw_memory();
}

class Liveness {
 public:
  explicit Liveness(Module& module) : is_live_(module.node_count()), parents_(parents_of(module)) {
    walk(module, [&](Node* node) { survey(node); });
    for (Node* node : effects_) mark(node);
  }

  void sweep(Block& block) const {
    std::erase_if(block, [&](const Node* node) { return !is_live_[node->id]; });
    for (Node* node : block) {
      sweep(node->body);
      if (!node->loop) continue;
      std::vector<Carried>& carried = node->loop->carried;
      std::erase_if(carried, [&](const Carried& each) { return !is_live_[each.result->id]; });
      for (int64_t i = 0; i < std::ssize(carried); ++i) {
        carried[i].param->number = carried[i].result->number = i;
      }
    }
  }

 private:
  void survey(Node* node) {
    const bool writes = (node->touches_memory() && node->op != Op::load) || node->uses_tape() ||
                        node->op == Op::begin_life;
    if (writes && !is_seen_outside(node->buffer)) {
      writers_[node->buffer].push_back(node);
    } else if (info(node->op).purity == Purity::effect && node->op != Op::branch && !node->loop) {
      effects_.push_back(node);
    }
  }

  void read(Buffer* buffer) {
    for (Node* writer : std::exchange(writers_[buffer], {})) mark(writer);
  }

  void mark(Node* node) {
    if (!node || is_live_[node->id]) return;
    is_live_[node->id] = true;
    mark(parents_[node->id]);
    mark(node->owner);
    for (Value arg : node->args) mark(arg);
    if (node->loop) mark(node->loop->count ? node->loop->count : node->loop->again);
    if (node->op == Op::load || node->op == Op::pop) read(node->buffer);
    if (node->op == Op::copy && node->args.size() > 3) read(node->args[3]->buffer);
    if (node->op == Op::param || node->op == Op::result) {
      const Carried& carried = carried_of(node);
      for (Value each : {carried.init, carried.next, carried.result, carried.extreme}) mark(each);
    }
  }

  std::vector<bool> is_live_;
  std::vector<Node*> parents_, effects_;
  std::unordered_map<Buffer*, std::vector<Node*>> writers_;
};

}  // namespace

void remove_dead_code(Module& module) {
  const Liveness liveness(module);
  for (Function& function : module.functions) liveness.sweep(function.body);
}

}  // namespace ferrule::compiler
