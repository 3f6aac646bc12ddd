// The loops over batch members and over the Index are part of the IR, so that what invocations
// share is hoisted out of them, and so that they are vectorised as any loop is.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/overlap.h"

namespace ferrule::compiler {
namespace {

// So many points share a gang's staged rows, which pays for staging them.
constexpr int kSharingRows = 32;

/// For each access to a row that belongs to its point, the array as one of rows.
using Rows = std::unordered_map<const Node*, Buffer*>;

/// How many leading axes of an access are the last axes of the Index, if others follow them.
int row_axes_of(Module& module, const Site& site) {
  if (!site.in_kernel || site.axes.empty()) return 0;
  const std::vector<int>& dims = site.node->buffer->dims;
  const Axes index(site.node->buffer, site.node->args[0]);
  const auto follows = [&](int axis, int own) {
    return dims[axis] == module.grid[own] &&
           Linear::unwrapped(index.axes[axis]->args[1]) == Linear::term(coordinate_of(module, own));
  };
  const int rank = static_cast<int>(module.grid.size());
  for (int count = 1; count <= rank && count < std::ssize(dims); ++count) {
    int axis = 0;
    while (axis < count && follows(axis, rank - count + axis)) ++axis;
    if (axis == count) return count;
  }
  return 0;
}

Rows find_rows(Module& module) {
  Rows rows;
  for (const auto& [array, sites] : sites_of(module)) {
    if (array->space != Space::argument || array->parts > 1) continue;
    const auto is_own = [&](const Site& site) {
      return row_axes_of(module, site) == std::ssize(module.grid);
    };
    // A row is written back whole, so where threads share an array, no other point may touch it.
    const bool is_shared = array->is_result() || array->is_exclusive;
    if (is_shared && !all_of(sites, is_own)) continue;
    if (array->is_result() && array->starts_at_zero) continue;
    std::map<int, Buffer*> kinds;
    for (const Site& site : sites) {
      const int axes = row_axes_of(module, site);
      if (axes == 0) continue;
      if (!kinds[axes]) (kinds[axes] = module.add(*array))->row_axes = axes;
      rows[site.node] = kinds[axes];
    }
  }
  return rows;
}

bool uses(Value value, Value coordinate) { return contains(sources_of(value, 12), coordinate); }

/// Whether lanes walk down the columns of an array, along whose rows the Index's `axis` runs.
bool transposes(Module& module, int axis) {
  Value own = coordinate_of(module, axis);
  Value lane = coordinate_of(module, static_cast<int>(module.grid.size()) - 1);
  return any_node(module.kernel(), [&](Node* node) {
    if (!node->is_access() || node->scope) return false;
    const Axes index(node->buffer, node->args[0]);
    return index.is_plain && index.axes.size() > 1 && index.axes.back()->args[1] == own &&
           uses(index.axes.back()->args[0], lane);
  });
}

/// The axis of the Index along which points share the most vectors in their loops, or -1.
int axis_to_jam(Module& module, const Rows& rows) {
  const auto is_private = [](Node* node) {
    return node->op == Op::call ||
           (node->buffer && node->op != Op::check && node->buffer->space != Space::argument &&
            !node->buffer->is_read_only());
  };
  const int last = static_cast<int>(module.grid.size()) - 1;
  if (last < 1 || any_node(module.kernel(), is_private) ||
      count_nodes(module.kernel()) > kLargestJammed)
    return -1;
  int best = -1, most = 0, row_axes = 1;
  for (const auto& row : rows) row_axes = std::max(row_axes, row.second->row_axes);
  for (int axis = last - row_axes; axis >= 0; --axis) {
    const Module::Extent& extent = module.extents[module.grid[axis]];
    if (extent.op == 'c' && extent.left < (axis == last - 1 ? kJammed : 2 * kJammed)) continue;
    Value own = coordinate_of(module, axis), lane = coordinate_of(module, last);
    int shared = transposes(module, axis);
    walk(module.kernel(), [&](Node* node) {
      shared += node->is_access() && node->scope && uses(node->args[0], lane) &&
                !uses(node->args[0], own);
    });
    if (shared > most) std::tie(best, most) = std::pair(axis, shared);
  }
  return best;
}

class Launcher : public Rewriter {
 public:
  Launcher(Module& module, bool large)
      : Rewriter(module),
        current_(module.add(Buffer{.name = "member", .type = Type::i64})),
        rows_(find_rows(module)),
        jammed_axis_(large ? axis_to_jam(module, rows_) : -1) {}

  void run() {
    for (std::size_t i = 1; i < module.functions.size(); ++i) {
      member_ = b.load(current_, b.index(0));
      block(module.functions[i].body);
      module.functions[i].body = b.finish();
    }
    Value begin = b.make(Op::range, Type::i64, {}, 0);
    Value end = b.make(Op::range, Type::i64, {}, 1);
    if (module.grid.empty()) {
      count(begin, end, Schedule::invocations, [&](Value member) { invocation(member); });
    } else {  // The first of an invocation's points runs them all.
      begin = b.quotient(b.plus(begin, module.folded - 1), module.folded);
      end = b.quotient(b.plus(end, module.folded - 1), module.folded);
      b.when(b.less(begin, end), [&] { grid(begin, end); });
    }
    module.kernel() = b.finish();
  }

 private:
  /// A run is never empty.
  void count(Value from, Value to, Schedule schedule, const std::function<void(Value)>& body) {
    body(b.plus(from, b.open_loop(b.minus(to, from), schedule)->loop->counter));
    b.close_loop();
  }

  /// Cuts [from, to) into parts of `size`. `body` gets each one's number, and its own range.
  void cut(Value from, Value to, Value size, const std::function<void(Value, Value, Value)>& body) {
    Value first = b.quotient(from, size), last = b.quotient(b.plus(to, -1), size);
    count(first, b.plus(last, 1), Schedule::serial, [&](Value part) {
      Value start = b.times(part, size);
      const auto within = [&](Value place) {
        return b.binary(Op::smin, b.binary(Op::smax, b.minus(place, start), 0), size);
      };
      body(part, within(from), within(to));
    });
  }

  void grid(Value begin, Value end) {
    Value points = b.index(1), width = b.extent(module.grid.back());
    for (const int slot : module.grid) points = b.times(points, b.extent(slot));
    coordinates.resize(module.grid.size());
    cut(begin, end, points, [&](Value member, Value first, Value last) {
      if (module.grid.size() == 1) return row(member, first, last);
      cut(first, last, width, [&](Value number, Value from, Value to) {
        for (std::size_t axis = module.grid.size() - 2; axis > 0; --axis) {
          coordinates[axis] = b.remainder(number, b.extent(module.grid[axis]));
          number = b.quotient(number, b.extent(module.grid[axis]));
        }
        coordinates[0] = number;
        row(member, from, to);
      });
    });
  }

  void row(Value member, Value from, Value to) {
    const auto columns = [&](const std::function<void()>& body) {
      count(from, to, Schedule::invocations, [&](Value column) {
        coordinates.back() = column;
        body();
      });
    };
    if (jammed_axis_ < 0) return columns([&] { invocation(member); });
    // The first of a few points along that axis runs them all.
    Value first = coordinates[jammed_axis_],
          most =
              b.index(rows_.empty() && !transposes(module, jammed_axis_) ? kJammed : kSharingRows);
    Value left = b.minus(b.extent(module.grid[jammed_axis_]), first);
    b.when(b.equal(b.remainder(first, most), 0), [&] {
      columns([&] {
        Node* loop = b.open_loop(b.binary(Op::smin, b.binary(Op::smax, left, 1), most));
        coordinates[jammed_axis_] = b.plus(first, loop->loop->counter);
        invocation(member);
        b.close_loop();
      });
    });
  }

  /// Counts the index from the start of the point's row, and returns where that is.
  Value split_off_row(const Node* access, const Buffer* row, Value& index) {
    const Axes whole(row, access->args[0]);
    Value number = b.index(0);
    index = number;
    for (int axis = 0; axis < std::ssize(row->dims); ++axis) {
      Value extent = b.extent(row->dims[axis]);
      if (axis < row->row_axes) {
        number = b.plus(b.times(number, extent), coordinates.end()[axis - row->row_axes]);
      } else {
        index = b.axis(index, get(whole.axes[axis]->args[1]), extent);
      }
    }
    index = b.plus(b.times(index, row->unit), whole.rest.constant);
    const Buffer one = row->row();
    return b.times(number, b.size(&one));
  }

  void invocation(Value member) {
    member_ = member;
    b.store(current_, b.index(0), member);
    block(module.kernel());
  }

  Value rewrite(Node* node) override {
    Buffer* array = node->buffer;
    if (!node->is_access() || array->space != Space::argument) return copy(node);
    const auto row = rows_.find(node);
    if (array->stride == Stride::shared && row == rows_.end()) return copy(node);
    Value pitch = array->stride == Stride::shared ? b.index(0)
                  : array->stride == Stride::dense
                      ? b.times(b.size(array), array->parts)
                      : b.times(b.make(Op::stride, Type::i64, {}, array->slot), array->unit);
    Values args = get(node->args);
    Value offset = b.times(member_, pitch);
    if (row != rows_.end()) {
      array = row->second;
      offset = b.plus(offset, split_off_row(node, array, args[0]));
    }
    args.push_back(offset);
    return copy(node, args, array);
  }

  Buffer* current_;  // Tells the functions that the kernel calls which member it is.
  Rows rows_;
  int jammed_axis_;
  Value member_ = nullptr;
};

}  // namespace

void fold_short_axes(Module& module) {
  constexpr int kLargest = 1200;  // In nodes.
  // Copies of a push could differ in whether lanes share the value, and a pop must know that.
  if (module.functions.size() > 1 || any_node(module.kernel(), &Node::uses_tape)) return;
  while (module.grid.size() > 1) {
    const auto [op, count, unused] = module.extents[module.grid.back()];
    if (op != 'c' || count < 1 || count >= Limits().narrowest ||
        count * count_nodes(module.kernel()) > kLargest)
      return;
    Rewriter r(module);
    for (int64_t point = 0; point < count; ++point) {
      r.forget();
      r.block(module.kernel(), [&](Node* node) {
        const bool is_last =
            node->op == Op::coordinate && node->number + 1 == std::ssize(module.grid);
        return is_last ? r.b.index(point) : r.copy(node);
      });
    }
    module.kernel() = r.b.finish();
    module.grid.pop_back();
    module.folded *= static_cast<int>(count);
  }
}

void add_launch(Module& module, bool large) {
  for (Buffer& buffer : module.buffers) {
    if (buffer.space != Space::argument || buffer.role != Role::scratch) continue;
    buffer.space = Space::local;
    buffer.parts = 1;
  }
  Launcher(module, large).run();
}

}  // namespace ferrule::compiler
