// An invocation owns the elements of an Out whose indices along some axes are its point, if the
// kernel touches no others. It clears those itself, while they are in the cache.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/written.h"

namespace ferrule::compiler {
namespace {

/// For each axis of an array, the axis of the Index that it follows, or -1.
using Ownership = std::vector<int>;

/// Which of one buffer's elements may be unwritten.
class Survey {
 public:
  /// `starts` are the nodes at which it comes to life.
  Survey(Module& module, const Values& extents, const Buffer* buffer,
         const std::vector<Site>& sites, const Values& starts)
      : module_(module), buffer_(buffer), sites_(sites), starts_(starts) {
    for (const int slot : buffer->dims) shape_.push_back(Linear::of(extents[slot]));
    if (buffer->dims.empty() || buffer->count > 1) shape_.emplace_back(buffer->count);
  }

  std::optional<Ownership> ownership() {
    Ownership axes(shape_.size(), -1);
    for (int own = 0; own < std::ssize(module_.grid) && buffer_->is_result(); ++own) {
      const Linear point = Linear::term(coordinate_of(module_, own));
      const auto follows = [&](std::size_t axis) {
        const auto is_at_point = [&](const Site& site) {
          const auto cell = cell_of(site);
          return cell && (*cell)[axis] == point;
        };
        return axes[axis] < 0 && buffer_->dims[axis] == module_.grid[own] &&
               all_of(sites_, is_at_point);
      };
      std::size_t axis = 0;
      while (axis < buffer_->dims.size() && !follows(axis)) ++axis;
      if (axis == buffer_->dims.size()) return std::nullopt;
      axes[axis] = own;
    }
    return axes;
  }

  /// A load that may come before the element's first store, or null.
  const Node* early_load() {
    for (const Site& site : sites_) {
      if (site.node->op != Op::load) continue;
      const Cell cell = cell_of(site).value_or(any_cell());
      if (!site.in_kernel || !written_.proves(cell, shape_, site.tests, writers_before(&site)))
        return site.node;
    }
    return nullptr;
  }

  bool is_all_written(const Ownership& axes) {
    Cell cell = any_cell();
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] >= 0) cell[axis] = Linear::term(coordinate_of(module_, axes[axis]));
    }
    return written_.proves(cell, shape_, {}, writers_before(nullptr));
  }

 private:
  /// Nothing is known of its indices. Proofs eliminate them first.
  Cell any_cell() {
    const Node unknown{.op = Op::param, .type = Type::i64, .depth = INT32_MAX};
    return mapped(shape_, [&](const Linear&) { return Linear::term(module_.add(unknown)); });
  }

  std::optional<Cell> cell_of(const Site& site) {
    if (!site.in_kernel) return std::nullopt;
    Cell cell = site.axes;
    if (cell.size() > shape_.size()) cell.pop_back();  // A real number has one part.
    if (cell.empty()) cell = {site.flat};
    if (cell.size() != shape_.size()) return std::nullopt;
    for (Linear& index : cell) index = written_.ranges.exact(index);
    return cell;
  }

  /// The stores that may come before `reader`, or before the end.
  std::vector<Writer> writers_before(const Site* reader) {
    int first = 0;
    std::size_t outside = 0;  // The loops whose earlier steps had another object.
    for (const Node* start : starts_) {
      if (reader && start->id < reader->node->id)
        std::tie(first, outside) = std::pair(start->id, start->depth);
    }
    std::vector<Writer> writers;
    for (const Site& site : sites_) {
      const auto cell = site.node->op == Op::store ? cell_of(site) : std::nullopt;
      if (!cell || site.node->id < first) continue;
      std::size_t shared = 0;
      for (; reader && shared < std::min(site.loops.size(), reader->loops.size()); ++shared) {
        if (site.loops[shared] != reader->loops[shared]) break;
        if (shared >= outside) writers.push_back({&site, *cell, shared, true});
      }
      if (!reader || site.node->id < reader->node->id) writers.push_back({&site, *cell, shared});
    }
    // A store that is done is the likeliest to settle the question.
    std::stable_partition(writers.begin(), writers.end(),
                          [](const Writer& each) { return !each.is_running; });
    return writers;
  }

  Module& module_;
  const Buffer* buffer_;
  const std::vector<Site>& sites_;
  const Values& starts_;
  Cell shape_;
  Written written_;
};

/// Returns the kernel's value for each extent, which it gains if it has none.
Values add_extents(Module& module) {
  Rewriter r(module);
  r.block(module.kernel());
  Values extents;
  for (int slot = 0; slot < std::ssize(module.extents); ++slot) extents.push_back(r.b.extent(slot));
  module.kernel() = r.b.finish();
  return extents;
}

class Zeroer : public Rewriter {
 public:
  using Rewriter::Rewriter;

  std::vector<std::string> notes;

  void plan(bool gives_results) {
    const Values extents = add_extents(module);
    walk(module, [&](Node* node) {
      if (node->op == Op::begin_life) starts_[node->buffer].push_back(node);
    });
    Sites sites = sites_of(module);
    for (Buffer& buffer : module.buffers) {
      const bool is_out = buffer.is_argument(Role::out);
      if (!is_out && !buffer.is_argument(Role::scratch) && buffer.space != Space::local) continue;
      const std::vector<Site>& own = sites[&buffer];
      Survey survey(module, extents, &buffer, own, starts_[&buffer]);
      const auto axes = survey.ownership();
      const Node* load = survey.early_load();
      const bool is_given = is_out && gives_results;
      if (!load && (!is_given || (axes && survey.is_all_written(*axes)))) continue;
      if (axes) cleared_[&buffer] = *axes;
      buffer.starts_at_zero = !axes;
      notes.push_back(buffer.name + " is cleared first, as " +
                      (load ? "it may be read" + at(load) + " before it is written"
                            : "the stores" + (own.empty() ? "" : at(own[0].node)) +
                                  " may leave some of it out"));
    }
  }

  void run() {
    const bool has_team = any_node(module.kernel(), &Node::is_teams_loop);
    for (int axis = 0; axis < std::ssize(module.grid); ++axis) b.coordinate(axis);
    for (const auto& [buffer, axes] : cleared_) {
      const bool is_shared = has_team && buffer->space == Space::argument;
      if (starts_[buffer].empty()) clear(buffer, is_shared ? Schedule::team : Schedule::serial);
    }
    Rewriter::run();
  }

 private:
  /// `schedule` is a Team's if that shares the array, whose threads then clear it together.
  void clear(Buffer* buffer, Schedule schedule) {
    if (!buffer->is_result() || module.grid.empty()) return b.fill(buffer, nullptr, schedule);
    clear_from(buffer, schedule, 0, b.index(0));
  }

  void clear_from(Buffer* buffer, Schedule schedule, std::size_t axis, Value outer) {
    const Ownership& axes = cleared_.at(buffer);
    if (axis == buffer->dims.size()) {
      for (int part = 0; part < buffer->unit; ++part) {
        b.store(buffer, b.plus(b.times(outer, buffer->unit), part),
                b.zero(value_type(buffer->type)));
      }
      return;
    }
    Value extent = b.extent(buffer->dims[axis]);
    const auto inner = [&](Value i) {
      clear_from(buffer, schedule, axis + 1, b.axis(outer, i, extent));
    };
    if (axes[axis] >= 0) return inner(b.coordinate(axes[axis]));
    const auto rest = axes.begin() + static_cast<int64_t>(axis) + 1,
               end = axes.begin() + std::ssize(buffer->dims);
    b.repeat(extent, inner, std::count(rest, end, -1) == 0 ? schedule : Schedule::serial);
  }

  Value rewrite(Node* node) override {
    if (node->op != Op::begin_life) return copy(node);
    const bool is_shared = node->buffer->is_tile && !node->is_in_team();
    if (cleared_.contains(node->buffer))
      clear(node->buffer, is_shared ? Schedule::team : Schedule::serial);
    return nullptr;
  }

  std::map<Buffer*, Ownership, ById> cleared_;
  std::map<Buffer*, Values, ById> starts_;
};

}  // namespace

std::vector<std::string> clear_unwritten(Module& module, bool safe, bool gives_results) {
  Zeroer zeroer(module);
  if (safe) zeroer.plan(gives_results);
  zeroer.run();
  return zeroer.notes;
}

}  // namespace ferrule::compiler
