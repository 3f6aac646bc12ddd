// A gradient is not given the kernel's results. One that the kernel writes once and does not read
// back needs no memory. Any other gets a local window: the part of it that an invocation can touch.
// Where that part is not known, an invocation pays only for the elements that it writes.

#include "compiler/derive/derive.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kWidestSpan = 64;

struct Window {
  Buffer* whole;
  Buffer* local = nullptr;
  Buffer* input = nullptr;   // Of an InOut.
  Buffer* stamps = nullptr;  // If it is not filled: the invocation that wrote each element.
  /// For each axis: where the window starts along it, unless it covers the axis.
  std::vector<std::optional<Linear>> starts;
  Node* first = nullptr;  // It is filled ahead of this node.

  /// Whether its elements have values before the invocation writes them.
  bool is_filled() const { return input || whole->starts_at_zero; }

  bool is_partial() const {
    return any_of(starts, [](const auto& each) { return each.has_value(); });
  }
};

bool is_written_once(const std::vector<Site>& sites) {
  return none_of(sites, [&](const Site& write) {
    return write.node->writes() &&
           any_of(sites, [&](const Site& later) { return may_follow(write, later); });
  });
}

/// The first node that touches a buffer, in the innermost block outside loops that has all that do.
/// `ahead` gets the values that are computed before it.
Node* first_use(const Block& block, const Buffer* buffer, std::unordered_set<Value>& ahead) {
  const auto touches = [&](Node* node) { return node->is_access() && node->buffer == buffer; };
  const auto holds = [&](Node* node) { return touches(node) || any_node(node->body, touches); };
  const auto first = find_if(block, holds);
  walk(Block(block.begin(), first), [&](Node* node) { ahead.insert(node); });
  const bool is_alone = (*first)->op == Op::branch && count_if(block, holds) == 1;
  return is_alone ? first_use((*first)->body, buffer, ahead) : *first;
}

class Privatiser : public Rewriter {
 public:
  Privatiser(Module& module, Runner runner) : Rewriter(module), runner_(runner) {
    Sites sites = sites_of(module);
    for (int i = 0, count = static_cast<int>(module.buffers.size()); i < count; ++i) {
      Buffer* buffer = &module.buffers[i];
      if (buffer->space != Space::argument || !buffer->is_active) continue;
      const bool is_only_added_to = buffer->role == Role::sum || buffer->is_contended;
      if (buffer->role != Role::in && !is_only_added_to) plan(buffer, sites[buffer]);
    }
    if (!invocations_) return;
    b.store(invocations_, b.index(0), b.plus(b.load(invocations_, b.index(0)), 1));
  }

 private:
  /// Whether the windows of all the points together may be far larger than their array.
  bool is_wasteful(const Window& window) const {
    const auto moves = [](const auto& start) { return start && !start->is_constant(); };
    const auto is_short = [&](int slot) {
      return module.extents[slot].op == 'c' && module.extents[slot].left <= kWidestSpan;
    };
    return count_if(window.starts, moves) < std::ssize(module.grid) &&
           !all_of(window.local->dims, is_short);
  }

  void write_sparsely(Window& window) {
    window.starts.clear();
    window.local->dims = window.whole->dims;
    if (runner_ == Runner::thread) window.local->space = Space::sparse;
    if (!window.is_filled()) return;
    window.stamps = module.sparse_integers("stamps");
    if (!invocations_) invocations_ = module.sparse_integers("invocations");
  }

  void plan(Buffer* buffer, const std::vector<Site>& sites) {
    Window& window = windows_[buffer] = {buffer};
    const bool has_index = !module.grid.empty();
    if (buffer->role == Role::inout) {
      window.input = module.add(*buffer);
      window.input->role = Role::in;
      window.input->cotangent = nullptr;
      buffer->gradient = nullptr;
    }
    // With an Index, what is not written passes its cotangent on outside the kernel.
    const bool passes_all = buffer->role == Role::inout && !has_index;
    if (buffer->role != Role::scratch && !passes_all && is_written_once(sites)) return;

    window.local = module.add(Buffer{.name = buffer->name,
                                     .type = buffer->type,
                                     .count = buffer->count,
                                     .dims = buffer->dims,
                                     .unit = buffer->unit,
                                     .cotangent = buffer->cotangent});
    window.first = module.kernel().empty() ? nullptr : module.kernel().front();
    const auto is_plain = [](const Site& site) { return site.in_kernel && !site.axes.empty(); };
    const bool is_result = has_index && buffer->role != Role::scratch;
    // A point that runs them all can afford the whole array.
    const bool is_whole = module.in_turn && !sites.empty() && all_of(sites, &Site::in_kernel);
    if (std::unordered_set<Value> ahead; is_whole)
      window.first = first_use(module.kernel(), buffer, ahead);
    if (is_result && all_of(sites, is_plain)) narrow(window, sites);
    // On the CPU, an Out's window costs nothing until it is written.
    const bool costs = runner_ == Runner::thread || (runner_ == Runner::cpu && window.is_filled());
    if (is_result && costs && !is_whole && is_wasteful(window)) write_sparsely(window);
    window.local->is_common = is_result && (!window.is_filled() || window.stamps) &&
                              !window.is_partial() && !buffer->dims.empty();
    if (window.is_filled() && !window.first) fill(window);
  }

  void narrow(Window& window, const std::vector<Site>& sites) {
    std::unordered_set<Value> ahead;
    window.first = first_use(module.kernel(), window.whole, ahead);
    for (std::size_t axis = 0; axis < window.whole->dims.size(); ++axis) {
      Linear start = sites[0].axes[axis];
      int64_t last = start.constant;
      bool is_fixed = all_of(start.terms, [&](const auto& term) {
        Value value = term.first;
        return !value->scope &&
               (!window.is_filled() || ahead.contains(value->owner ? value->owner : value));
      });
      for (const Site& site : sites) {
        is_fixed = is_fixed && site.axes[axis].terms == start.terms;
        start.constant = std::min(start.constant, site.axes[axis].constant);
        last = std::max(last, site.axes[axis].constant);
      }
      is_fixed = is_fixed && static_cast<uint64_t>(last) - start.constant < kWidestSpan;
      window.starts.push_back(is_fixed ? std::optional(start) : std::nullopt);
      if (is_fixed) window.local->dims[axis] = module.fixed_extent(last - start.constant + 1);
    }
  }

  Value along(const Buffer* buffer, std::size_t axis, Value outer, Value index) {
    return b.axis(outer, index, b.extent(buffer->dims[axis]));
  }

  Value initial(const Window& window, Value index) {
    return window.input ? b.load(window.input, index) : b.zero(value_type(window.whole->type));
  }

  /// Copies an InOut, or zeros, into a window, from the axis `axis` on.
  void fill(const Window& window, std::size_t axis = 0, Value to = nullptr, Value from = nullptr) {
    if (window.stamps) return;
    const auto move = [&](Value local, Value whole) {
      Values args = {local, initial(window, whole)};
      if (module.grid.empty()) args.push_back(whole);
      b.add({.op = Op::store, .args = args, .buffer = window.local});
    };
    if (!window.is_partial()) {
      return b.repeat(
          b.size(window.local), [&](Value i) { move(i, i); }, Schedule::team);
    }
    if (axis == window.starts.size()) {
      const int unit = window.local->unit;
      for (int i = 0; i < unit; ++i)
        move(b.plus(b.times(to, unit), i), b.plus(b.times(from, unit), i));
      return;
    }
    b.repeat(b.extent(window.local->dims[axis]), [&](Value i) {
      Value there = b.plus(b.sum(renewed(window.starts[axis].value_or(Linear()))), i);
      b.when(b.below(there, b.extent(window.whole->dims[axis])), [&] {
        fill(window, axis + 1, along(window.local, axis, to ? to : b.index(0), i),
             along(window.whole, axis, from ? from : b.index(0), there));
      });
    });
  }

  Value index_in(const Window& window, Value old) {
    if (!window.is_partial()) return get(old);
    const Axes whole(window.whole, old);
    Value index = b.index(0);
    for (std::size_t axis = 0; axis < whole.axes.size(); ++axis) {
      Linear own = Linear::of(whole.axes[axis]->args[1]) - window.starts[axis].value_or(Linear());
      index = along(window.local, axis, index,
                    window.starts[axis] ? b.index(own.constant) : get(whole.axes[axis]->args[1]));
    }
    return b.plus(b.times(index, window.local->unit), whole.rest.constant);
  }

  Value rewrite(Node* node) override {
    for (const auto& [buffer, window] : windows_) {
      if (window.is_filled() && window.first == node) fill(window);
    }
    const auto found = node->is_access() ? windows_.find(node->buffer) : windows_.end();
    if (found == windows_.end()) return copy(node);
    const Window& window = found->second;
    Values args = get(node->args);
    if (!window.local) return node->writes() ? copy(node) : initial(window, args[0]);
    if (window.stamps) {
      Value stamp = b.load(invocations_, b.index(0));
      if (!node->writes()) {
        Value is_own = b.equal(b.load(window.stamps, args[0]), stamp);
        return b.select(is_own, copy(node, args, window.local), initial(window, args[0]));
      }
      b.store(window.stamps, args[0], stamp);
    }
    // A store also names the element of the result, where its cotangent lies.
    if (node->writes()) args.push_back(args[0]);
    args[0] = index_in(window, node->args[0]);
    return copy(node, args, window.local);
  }

  std::map<Buffer*, Window, ById> windows_;
  Runner runner_;
  Buffer* invocations_ = nullptr;  // Its first element counts them.
};

}  // namespace

void make_results_private(Module& module, Runner runner) { Privatiser(module, runner).run(); }

}  // namespace ferrule::compiler
