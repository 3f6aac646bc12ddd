// Forward mode. A higher order is this pass again.

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

class Forward : public Rewriter {
 public:
  Forward(Module& module, int part, int layer, bool wide)
      : Rewriter(module), is_active_(module, layer, false), layer_(layer), wide_(wide) {
    for (int i = 0, count = static_cast<int>(module.buffers.size()); i < count; ++i) {
      const Buffer& buffer = module.buffers[i];
      // A result has a tangent even where that is zero.
      if (buffer.space == Space::argument ? !buffer.is_active : !is_active_(&buffer)) continue;
      Buffer* tangent = buffers_[&buffer] = module.add(buffer);
      tangent->name += "'";
      tangent->type = derivative_type(buffer.type, wide);
      if (buffer.space == Space::argument) tangent->part += part;
    }
  }

 private:
  Value tangent(Value old) {
    Value known = tangents_[old];
    return known ? b.reach(known) : b.zero(derivative_type(old->type, wide_));
  }

  void copy_loop(Node* node) override {
    Node* loop = open_copy(node);
    std::vector<const Carried*> active;
    for (const Carried& each : node->loop->carried) {
      if (!is_active_(each.param) && !is_active_(each.result)) continue;
      active.push_back(&each);
      if (each.fold == Fold::none) tangents_[each.param] = b.carry(loop, tangent(each.init));
    }
    block(node->body);
    for (const Carried* each : active) {
      Value next = tangent(each->next);
      if (each->fold == Fold::none) {
        tangents_[each->result] = b.carry_on(tangents_[each->param], next);
      } else {
        Value extreme = each->extreme ? loop->loop->carried[each->extreme->number].result : nullptr;
        tangents_[each->result] = b.fold(loop, each->fold, next, extreme);
      }
    }
    close_copy(node, loop);
  }

  Value rewrite(Node* node) override {
    Value value = node->op == Op::like && node->number == layer_ ? get(node->args[0]) : copy(node);
    if (node->is_access()) {
      const auto found = buffers_.find(node->buffer);
      if (found == buffers_.end()) return value;
      Value index = get(node->args[0]);
      if (node->writes()) b.write(node->op, found->second, index, tangent(node->args[1]));
      if (is_active_(node)) tangents_[node] = b.load(found->second, index);
    } else if (is_active_(node) && node->op == Op::like && node->number > 0 &&
               node->number < layer_) {
      // A tangent comes from a rule, which may capture what its function may not.
      const std::string_view part = node->text == "closure" ? "result" : node->text;
      const Values both = {tangent(node->args[0]), tangent(node->args[1])};
      tangents_[node] = b.add({Op::like, both[0]->type, both, node->number, nullptr, part});
    } else if (is_active_(node)) {
      const Values x = get(node->args);
      Value sum = nullptr;
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (!depends_on(node, i, layer_) || !is_active_(node->args[i])) continue;
        Value d = b.convert(tangent(node->args[i]), derivative_type(node->type, wide_));
        sum = total(b, sum, chain(b, node, i, x, value, d));
      }
      tangents_[node] = sum;
    }
    return value;
  }

  Activity is_active_;
  int layer_;
  bool wide_;
  std::unordered_map<const Buffer*, Buffer*> buffers_;
  std::unordered_map<Value, Value> tangents_;
};

}  // namespace

void forward(Module& module, int part, int layer, bool wide) {
  Forward(module, part, layer, wide).run();
}

}  // namespace ferrule::compiler
