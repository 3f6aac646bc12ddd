// A row that a group visits only at each thread's own steps is cut into slices, in registers. For
// an argument, that takes a local copy, which is read or written once.

#include "compiler/cuda/steps.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kLongestSlice = 32, kLongestUnrolled = 4096;
// Half of a processor's registers, for a block of at least `kUsualBlock` threads.
constexpr int64_t kRegisters = 32 << 10;

struct Copy {
  Buffer *whole, *local;
  Linear start;
  Node* loop;  // One of those that visit it.
  Node *fill_before = nullptr, *drain_after = nullptr;
};

class Holder : public Rewriter {
 public:
  Holder(Module& module, Mapping& mapping) : Rewriter(module), mapping_(mapping) {}

  void run() {
    const Sites sites = sites_of(module);
    for (const auto& [buffer, all] : sites) {
      const bool is_argument = buffer->space == Space::argument;
      const bool is_private = is_argument ? buffer->role == Role::scratch
                                          : buffer->space == Space::local && !buffer->per_step;
      const bool is_kept = mapping_.is_common(buffer) && is_added_by_others(buffer);
      if (!(is_private || is_kept) || !reserve(buffer, all, {})) continue;
      mapping_.homes[buffer] = Home::slices;
      if (is_kept) mapping_.kept.insert(buffer);
    }
    for (const auto& [buffer, all] : sites) {
      if (buffer->is_argument(Role::in) || buffer->is_result()) plan_copy(buffer, all);
    }
    for (Node* node : module.kernel()) {
      for (const auto& entry : copies_) {
        if (entry.second.fill_before == node) fill(entry.second);
      }
      block({node});
      for (const auto& entry : copies_) {
        if (entry.second.drain_after == node) move(entry.second, true);
      }
    }
    module.kernel() = b.finish();
  }

 private:
  bool reserve(const Buffer* buffer, const std::vector<Site>& sites, const Linear& start) {
    const Node* loop = common_loop(sites, start);
    if (!loop || buffer->parts > 1) return false;
    const int64_t steps = steps_per_thread(*loop->loop, mapping_.group);
    const int64_t registers = mapping_.registers + steps * std::max(bytes_of(buffer->type) / 4, 1);
    const auto is_long = [&](const Site& site) {
      return steps * count_nodes(shared_loop_of(site)->body) > kLongestUnrolled;
    };
    if (steps > kLongestSlice || registers * std::max(mapping_.group, kUsualBlock) > kRegisters ||
        any_of(sites, is_long))
      return false;
    mapping_.registers = registers;
    return true;
  }

  Node* outermost(const Site& site) const {
    const auto is_it = [&](Node* each) { return each == site.node; };
    return *find_if(module.kernel(), [&](Node* each) { return any_node(each->body, is_it); });
  }

  void plan_copy(Buffer* buffer, const std::vector<Site>& sites) {
    Node* loop = shared_loop_of(sites[0]);
    const auto start = loop ? start_of(sites[0].node, loop) : std::nullopt;
    const auto is_coordinate = [](const auto& term) { return term.first->op == Op::coordinate; };
    if (!start || !all_of(start->terms, is_coordinate) || buffer->is_contended ||
        !lies_within(module, buffer, *start, loop->loop->count)) {
      return;
    }
    const bool is_written = any_of(sites, &Site::writes);
    const bool starts_written =
        sites[0].node->op == Op::store && sites[0].tests.empty() && sites[0].loops.size() == 1;
    // Other points may own what this one does not write.
    if (is_written && !starts_written && (!module.grid.empty() || buffer->role == Role::out))
      return;
    // A group that runs many invocations need read their weights only once.
    const bool is_kept =
        buffer->is_read_only() && mapping_.is_common(buffer) && start->is_constant();
    const bool is_revisited = shared_loop_of(sites.back()) != loop || sites[0].loops[0] != loop;
    if (!(is_kept || is_revisited) || !reserve(buffer, sites, *start)) return;

    Buffer* local = module.add(
        Buffer{.name = buffer->name, .type = buffer->type, .count = loop->loop->count->number});
    mapping_.homes[local] = Home::slices;
    if (is_kept) mapping_.kept.insert(local);
    copies_[buffer] = {buffer,
                       local,
                       *start,
                       loop,
                       starts_written ? nullptr : outermost(sites[0]),
                       is_written ? outermost(sites.back()) : nullptr};
  }

  void fill(const Copy& copy) {
    if (!mapping_.kept.contains(copy.local)) return move(copy, false);
    Buffer* is_filled = module.add(Buffer{.name = "filled", .type = Type::i32});
    mapping_.kept.insert(is_filled);
    b.when(b.equal(b.load(is_filled, b.index(0)), 0), [&] {
      move(copy, false);
      b.store(is_filled, b.index(0), module.constant(Type::i32, 1));
    });
  }

  void move(const Copy& copy, bool drains) {
    const Linear start = copy.start.substituted(
        [&](Value term) { return Linear::of(b.coordinate(static_cast<int>(term->number))); });
    Loop* loop = b.open_loop(copy.loop->loop->count, Schedule::team)->loop;
    loop->width = copy.loop->loop->width;
    Value there = b.sum(start + Linear::of(loop->counter));
    if (drains) {
      b.store(copy.whole, there, b.load(copy.local, loop->counter));
    } else {
      b.store(copy.local, loop->counter, b.load(copy.whole, there));
    }
    b.close_loop();
  }

  Value rewrite(Node* node) override {
    if (is_shared_loop(node)) loop_ = node;
    const auto found = node->is_access() ? copies_.find(node->buffer) : copies_.end();
    if (found == copies_.end()) return copy(node);
    Values args = get(node->args);
    args[0] = get(loop_->loop->counter);
    return copy(node, args, found->second.local);
  }

  Mapping& mapping_;
  std::map<const Buffer*, Copy, ById> copies_;
  const Node* loop_ = nullptr;
};

}  // namespace

void hold_rows(Module& module, Mapping& mapping) { Holder(module, mapping).run(); }

}  // namespace ferrule::compiler
