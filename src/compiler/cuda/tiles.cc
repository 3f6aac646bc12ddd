// Gives each block a tile of the Index, so that it can read into shared memory what its points have
// in common. The Index becomes one of tiles, whose last axis has the threads of a block. They all
// run, also past the end of the old Index, and so can meet at barriers.

#include "compiler/cuda/steps.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kMostStagedBytes = 32 << 10;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Tiler : public Rewriter {
 public:
  Tiler(Module& module, Mapping& mapping) : Rewriter(module), mapping(mapping) {}

 protected:
  /// A thread with memory in the workspace may have to wait for another's.
  bool can_tile() const {
    const auto takes_workspace = [&](const Buffer* each) {
      const bool is_long = each->space == Space::local &&
                           *fixed_size(module, *each) * bytes_of(each->type) > kLargestOwnIfLarge;
      return each->is_argument(Role::scratch) || is_long || each->space == Space::tape ||
             each->space == Space::sparse;
    };
    return !points.empty() && none_of(buffers_used(module), takes_workspace);
  }

  /// Null if there is no room.
  Buffer* stage(const Buffer* source, int64_t count) {
    const int64_t bytes = count * bytes_of(value_type(source->type));
    if (mapping.staged_bytes + bytes > kMostStagedBytes) return nullptr;
    mapping.staged_bytes += bytes + 16;
    Buffer* tile =
        module.add(Buffer{.name = source->name, .type = value_type(source->type), .count = count});
    mapping.homes[tile] = Home::block;
    return tile;
  }

  /// Returns the thread's place in its block.
  Value use_tiles(const std::vector<int64_t>& tiles) {
    mapping.block = kUsualBlock;
    module.grid.clear();
    for (const int64_t each : tiles) module.grid.push_back(module.fixed_extent(each));
    module.grid.push_back(module.fixed_extent(kUsualBlock));
    return b.coordinate(static_cast<int>(tiles.size()));
  }

  /// Has the threads of a block share `count` steps.
  void together(Value thread, int64_t count, const std::function<void(Value)>& step) {
    b.repeat(b.index(divide_up(count, kUsualBlock)), [&](Value turn) {
      Value own = b.plus(b.times(turn, kUsualBlock), thread);
      b.when(b.below(own, count), [&] { step(own); });
    });
  }

  void barrier() { b.add({.op = Op::barrier}); }

  Mapping& mapping;
  std::vector<int64_t> points = module.lengths(module.grid);  // The old Index.
};

/// For stencils over the last two axes. A thread runs several points, each some rows below the
/// last.
class WindowStager : public Tiler {
 public:
  using Tiler::Tiler;

  void run() {
    const std::size_t rank = points.size();
    if (rank < 2 || rank > 4 || points[rank - 1] < kNarrowest || !can_tile()) return;
    // Of two widths, the one that leaves fewer threads idle.
    const int64_t columns = points[rank - 1];
    tile_[1] =
        divide_up(columns, kNarrowest) % 2 == 0 || columns > 512 ? 2 * kNarrowest : kNarrowest;
    tile_[0] = kPointsOfThread * kUsualBlock / tile_[1];
    if (points[rank - 2] < tile_[0] || count_nodes(module.kernel()) > kLongestKernel) return;
    for (const auto& [buffer, sites] : sites_of(module)) plan(buffer, sites);
    if (windows_.empty()) return;

    std::vector<int64_t> tiles = points;
    for (const int i : {0, 1}) tiles[rank - 2 + i] = divide_up(points[rank - 2 + i], tile_[i]);
    Value thread = use_tiles(tiles);
    for (int axis = 0; axis < std::ssize(points); ++axis) coordinates.push_back(b.coordinate(axis));
    for (const int i : {0, 1}) corner_[i] = b.times(coordinates[rank - 2 + i], tile_[i]);
    barrier();
    for (const auto& [buffer, window] : windows_) fill(buffer, window, thread);
    barrier();
    b.repeat(b.index(kPointsOfThread), [&](Value turn) {
      Value row = b.plus(b.times(turn, kUsualBlock / tile_[1]), b.quotient(thread, tile_[1]));
      Value y = coordinates[rank - 2] = b.plus(corner_[0], row);
      Value x = coordinates[rank - 1] = b.plus(corner_[1], b.remainder(thread, tile_[1]));
      b.when(b.both(b.below(y, points[rank - 2]), b.below(x, columns)),
             [&] { block(module.kernel()); });
    });
    module.kernel() = b.finish();
  }

 private:
  static constexpr int64_t kNarrowest = 64, kPointsOfThread = 8, kWidestHalo = 16;
  static constexpr int kLongestKernel = 1000;

  struct Window {
    int64_t low[2], size[2];
    Buffer* tile;
  };

  void plan(Buffer* buffer, const std::vector<Site>& sites) {
    const int rank = static_cast<int>(points.size());
    if (buffer->space != Space::argument || !buffer->is_read_only() || buffer->unit > 1 ||
        buffer->parts > 1 || std::ssize(buffer->dims) != rank) {
      return;
    }
    Interval reach[2] = {{INT64_MAX, INT64_MIN}, {INT64_MAX, INT64_MIN}};
    for (const Site& site : sites) {
      if (site.axes.empty()) return;
      for (int axis = 0; axis < rank; ++axis) {
        const Interval offset =
            ranges_.of(ranges_.exact(site.axes[axis]) - Linear::term(coordinate_of(module, axis)));
        if (axis < rank - 2 && (offset.low != 0 || offset.high != 0)) return;
        if (axis < rank - 2) continue;
        Interval& all = reach[axis - (rank - 2)];
        all = {std::min(all.low, offset.low), std::max(all.high, offset.high)};
      }
    }
    Window window{};
    for (const int i : {0, 1}) {
      if (reach[i].high - reach[i].low > kWidestHalo) return;
      window.low[i] = static_cast<int64_t>(reach[i].low);
      window.size[i] = tile_[i] + static_cast<int64_t>(reach[i].high - reach[i].low);
    }
    // The cache serves a few neighbours along a row as well.
    if (window.size[0] == tile_[0]) return;
    window.tile = stage(buffer, window.size[0] * window.size[1]);
    if (window.tile) windows_[buffer] = window;
  }

  void fill(Buffer* buffer, const Window& window, Value thread) {
    together(thread, window.tile->count, [&](Value place) {
      Values at = coordinates;
      at[at.size() - 2] =
          b.plus(b.plus(corner_[0], b.quotient(place, window.size[1])), window.low[0]);
      at.back() = b.plus(b.plus(corner_[1], b.remainder(place, window.size[1])), window.low[1]);
      Value index = b.index(0), exists = b.truth(true);
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        const int64_t length = module.extents[buffer->dims[axis]].left;
        index = b.plus(b.times(index, length), at[axis]);
        exists = b.both(exists, b.below(at[axis], length));
      }
      b.when(exists, [&] { b.store(window.tile, place, b.load(buffer, index)); });
    });
  }

  Value rewrite(Node* node) override {
    const auto found = node->op == Op::load ? windows_.find(node->buffer) : windows_.end();
    if (found == windows_.end()) return copy(node);
    const Window& window = found->second;
    const Values axes = Axes(node->buffer, node->args[0]).axes;
    Linear place;
    for (const int i : {0, 1}) {
      Value along = get(axes[axes.size() - 2 + i]->args[1]);
      place = place * window.size[1] + Linear::of(along) - Linear::of(corner_[i]) - window.low[i];
    }
    return b.load(window.tile, b.sum(place));
  }

  Ranges ranges_{kLongestExtent};
  int64_t tile_[2] = {};
  Value corner_[2] = {};
  std::map<Buffer*, Window, ById> windows_;
};

/// For long loops in which all points read the same rows, as with pairwise forces.
class BroadcastStager : public Tiler {
 public:
  using Tiler::Tiler;

  void run() {
    const int64_t count = *fixed_size(module, {.dims = module.grid});
    const auto runs_once = [](Node* each) {
      return each->op == Op::external || (each->op == Op::load && each->buffer->is_result());
    };
    if (count / kUsualBlock < 4 || !can_tile() || any_node(module.kernel(), runs_once)) return;
    for (Node* node : module.kernel()) {
      if (node->loop) plan(node);
    }
    if (staged_.empty()) return;
    thread_ = use_tiles({divide_up(count, kUsualBlock)});
    // A thread past the end runs the last point again, and writes nothing.
    Value own = b.plus(b.times(b.coordinate(0), kUsualBlock), thread_);
    is_real_ = b.less(own, count);
    Value rest = count % kUsualBlock == 0 ? own : b.binary(Op::smin, own, count - 1);
    coordinates.resize(points.size());
    for (std::size_t axis = points.size() - 1; axis > 0; --axis) {
      coordinates[axis] = b.remainder(rest, points[axis]);
      rest = b.quotient(rest, points[axis]);
    }
    coordinates[0] = rest;
    Rewriter::run();
  }

 private:
  static constexpr int64_t kLongestRow = 8;

  /// The length of the rows, if a load reads within the row of its step.
  int64_t row_of(const Node* load, const Node* loop) const {
    Linear rest = Linear::of(load->args[0]);
    const int64_t length = rest.take(loop->loop->counter);
    const bool is_in_row = rest.is_constant() && rest.constant >= 0 && rest.constant < length;
    if (!is_in_row || length > kLongestRow) return 0;
    return length * loop->loop->count->number <= *fixed_size(module, *load->buffer) ? length : 0;
  }

  void plan(Node* loop) {
    const auto is_tied = [](const Carried& each) { return each.fold == Fold::tied; };
    if (loop->loop->fixed_count() < kUsualBlock || any_of(loop->loop->carried, is_tied)) return;
    walk(loop->body, [&](Node* node) {
      if (node->op != Op::load || node->buffer->space != Space::argument) return;
      const int64_t length =
          node->buffer->is_read_only() && node->buffer->parts == 1 ? row_of(node, loop) : 0;
      if (length == 0) return;
      const bool is_staged = staged_.contains(loop) && staged_[loop].contains(node->buffer);
      const int64_t count = kUsualBlock * length;
      Buffer* tile = is_staged ? staged_[loop][node->buffer] : stage(node->buffer, count);
      if (tile && tile->count == count) tiles_[node] = staged_[loop][node->buffer] = tile;
    });
  }

  void read_chunk(const Node* loop, Value first) {
    first_ = first;
    barrier();
    for (const auto& entry : staged_[loop]) {
      const int64_t length = entry.second->count / kUsualBlock;
      together(thread_, entry.second->count, [&](Value place) {
        Value index = b.plus(b.times(first, length), place);
        b.when(b.below(index, loop->loop->count->number * length),
               [&] { b.store(entry.second, place, b.load(entry.first, index)); });
      });
    }
    barrier();
  }

  Value rewrite(Node* node) override {
    if (staged_.contains(node)) {
      copy_in_chunks(node, kUsualBlock, [&](Value first) { read_chunk(node, first); });
    } else if (node->writes() && node->buffer->space == Space::argument) {
      b.when(is_real_, [&] { copy(node); });
    } else if (tiles_.contains(node)) {
      const Linear start = Linear::of(first_) * (tiles_[node]->count / kUsualBlock);
      return b.load(tiles_[node], b.sum(Linear::of(get(node->args[0])) - start));
    } else {
      return copy(node);
    }
    return nullptr;
  }

  std::map<const Node*, std::map<Buffer*, Buffer*, ById>> staged_;  // Each array's tile.
  std::map<const Node*, Buffer*> tiles_;                            // Each load's.
  Value thread_ = nullptr, is_real_ = nullptr, first_ = nullptr;
};

}  // namespace

void stage_windows(Module& module, Mapping& mapping) { WindowStager(module, mapping).run(); }

void stage_broadcasts(Module& module, Mapping& mapping) { BroadcastStager(module, mapping).run(); }

}  // namespace ferrule::compiler
