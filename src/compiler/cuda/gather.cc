// Turns the scatter of a gradient into a gather.
//
// A point adds a term at an index that is linear in its coordinates and in the counters around the
// addition. If the term needs only the call's inputs, the thread of that element can compute it
// instead: it solves the index for as many of those variables as there are axes, and loops over the
// rest. The gradients of stencils, of products and of pairwise forces are of this kind.

#include <numeric>

#include "compiler/cuda/cuda.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/overlap.h"
#include "compiler/passes/ranges.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kLongestRow = 16, kMostWaste = 4, kEnoughThreads = 1 << 15;
constexpr std::size_t kCheapTerm = 200, kMostCostlyTerms = 2, kMostClusters = 64;

using Lengths = std::vector<int64_t>;

int64_t product(const Lengths& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{1}, std::multiplies());
}

/// Additions in the same loops at the same leading axes, to arrays that have the same such axes.
struct Cluster {
  Lengths domain;
  std::vector<Node*> loops;
  /// For each axis, the factor of each coordinate and of each counter, and last a constant.
  std::vector<Lengths> axes;

  Lengths extents;                           // Of the variables.
  std::vector<int> solved;                   // For each axis, its variable, or -1.
  std::map<Node*, int64_t, ById> additions;  // With their places in the row.
  std::set<const Node*> needed;
  bool is_costly = false;
};

class Gatherer : public Rewriter {
 public:
  Gatherer(Module& module, Mapping& mapping) : Rewriter(module), mapping_(mapping) {}

  void run() {
    Lengths grid = points_;
    for (const auto& [buffer, sites] : sites_of(module)) {
      if (buffer->is_argument(Role::sum)) plan(buffer, sites, grid);
    }
    if (rows_.empty()) return;
    for (std::size_t axis = 0; axis < grid.size(); ++axis)
      module.grid[axis] = module.fixed_extent(grid[axis]);
    for (int axis = 0; axis < std::ssize(grid); ++axis) element_.push_back(b.coordinate(axis));

    variables_ = element_;
    b.when(is_within(points_), [&] { block(module.kernel()); });
    std::set<Lengths> domains;
    for (const Cluster& each : clusters_) domains.insert(each.domain);
    for (const Lengths& each : domains) b.when(is_within(each), [&] { gather(each); });
    module.kernel() = b.finish();
  }

 private:
  Lengths domain_of(const Buffer* buffer) const {
    return module.lengths({buffer->dims.begin(), buffer->dims.begin() + std::ssize(points_)});
  }

  /// Adds a site to the cluster that it fits.
  bool join(const Site& site, std::vector<Cluster>& clusters) {
    const Buffer* buffer = site.node->buffer;
    if (site.axes.empty()) return false;
    Cluster own{domain_of(buffer), site.loops, {}, points_};
    for (const Node* each : site.loops) own.extents.push_back(each->loop->fixed_count());
    if (contains(own.extents, 0)) return false;
    int64_t place = 0;
    for (std::size_t axis = 0; axis < site.axes.size(); ++axis) {
      const Linear index = ranges_.exact(site.axes[axis]);
      if (axis >= points_.size()) {
        if (!index.is_constant()) return false;
        const bool is_part = axis == buffer->dims.size();
        const int64_t length = is_part ? buffer->unit : module.extents[buffer->dims[axis]].left;
        if (index.constant < 0 || index.constant >= length) return false;
        place = place * length + index.constant;
        continue;
      }
      Lengths& factors = own.axes.emplace_back(own.extents.size());
      factors.push_back(index.constant);
      for (const auto& [term, factor] : index.terms) {
        if (term->op != Op::coordinate && term->op != Op::counter) return false;
        factors[term->op == Op::counter ? points_.size() + term->owner->depth : term->number] =
            factor;
      }
    }
    auto same = find_if(clusters, [&](const Cluster& each) {
      return each.domain == own.domain && each.loops == own.loops && each.axes == own.axes;
    });
    if (same == clusters.end()) same = clusters.insert(same, own);
    same->additions[site.node] = place;
    return true;
  }

  static bool solve(Cluster& cluster) {
    cluster.solved.clear();
    int64_t reached = 1;
    for (const Lengths& axis : cluster.axes) {
      int best = -1;
      for (int i = 0; i < std::ssize(cluster.extents); ++i) {
        const auto has_it = [&](const Lengths& each) { return each[i] != 0; };
        if (std::abs(axis[i]) == 1 && count_if(cluster.axes, has_it) == 1 &&
            (best < 0 || cluster.extents[i] > cluster.extents[best])) {
          best = i;
        }
      }
      if (best < 0 && std::any_of(axis.begin(), axis.end() - 1, std::identity())) return false;
      cluster.solved.push_back(best);
      reached *= best < 0 ? 1 : cluster.extents[best];
    }
    return product(cluster.domain) <= kMostWaste * reached;
  }

  /// Finds what the terms need. An index that was checked must be checked again.
  bool is_pure(Cluster& cluster) {
    Values open = failures_;
    cluster.needed.clear();
    for (const auto& entry : cluster.additions) open.push_back(entry.first);
    while (!open.empty()) {
      Node* node = open.back();
      open.pop_back();
      if (!node || node->is_constant() || !cluster.needed.insert(node).second) continue;
      const bool is_carried = node->op == Op::param || node->op == Op::result;
      if (node->op == Op::pop || (node->op == Op::load && !node->buffer->is_read_only()) ||
          (is_carried && contains(cluster.loops, node->owner))) {
        return false;
      }
      if (node->loop && !contains(cluster.loops, node)) {
        if (!cluster.loops.empty()) return false;  // It would run again for each of their steps.
        cluster.is_costly = true;
        for (Value each : operands_of(node)) open.push_back(each);
      }
      open.insert(open.end(), node->args.begin(), node->args.end());
      open.insert(open.end(), {node->owner, parents_[node->id]});
    }
    cluster.is_costly |= cluster.needed.size() > kCheapTerm;
    return true;
  }

  void plan(Buffer* buffer, const std::vector<Site>& sites, Lengths& grid) {
    if (buffer->dims.size() < points_.size()) return;
    const Lengths domain = domain_of(buffer);
    const int64_t rows = product(domain), points = product(points_);
    Lengths wider = grid;
    for (std::size_t i = 0; i < wider.size(); ++i) wider[i] = std::max(wider[i], domain[i]);
    if (rows < std::min(std::max<int64_t>(points / kMostWaste, 1), kEnoughThreads) ||
        *fixed_size(module, *buffer) > rows * kLongestRow ||
        product(wider) > kMostWaste * std::max(rows, points)) {
      return;
    }
    std::vector<Cluster> clusters = clusters_;
    if (!all_of(sites, [&](const Site& each) { return join(each, clusters); })) return;
    const auto is_fit = [&](Cluster& each) { return solve(each) && is_pure(each); };
    if (clusters.size() > kMostClusters || !all_of(clusters, is_fit)) return;
    // To compute a costly term again pays only if it saves the atomics of a loop.
    const auto in_a_loop = [](const Site& each) { return !each.loops.empty(); };
    const std::size_t costly =
        count_if(clusters, &Cluster::is_costly) - count_if(clusters_, &Cluster::is_costly);
    if (costly > (any_of(sites, in_a_loop) ? kMostCostlyTerms : 0)) return;
    clusters_ = std::move(clusters);
    grid = wider;
    rows_[buffer] = module.add(Buffer{
        .name = buffer->name, .type = buffer->type, .count = *fixed_size(module, *buffer) / rows});
    if (mapping_.is_members(buffer)) mapping_.written_in_full.insert(buffer);
  }

  Value is_within(const Lengths& lengths) {
    Value all = b.truth(true);
    for (std::size_t i = 0; i < lengths.size(); ++i)
      all = b.both(all, b.less(element_[i], lengths[i]));
    return all;
  }

  void gather(const Lengths& domain) {
    const auto each_element = [&](const auto& visit) {
      for (const auto& [buffer, row] : rows_) {
        for (int64_t i = 0; domain_of(buffer) == domain && i < row->count; ++i)
          visit(buffer, row, i);
      }
    };
    each_element(
        [&](Buffer*, Buffer* row, int64_t i) { b.store(row, b.index(i), b.zero(row->type)); });
    for (const Cluster& each : clusters_) {
      cluster_ = &each;
      variables_.assign(each.extents.size(), nullptr);
      if (each.domain == domain) over_free_variables(0);
    }
    Linear first;
    for (std::size_t axis = 0; axis < domain.size(); ++axis)
      first = first * domain[axis] + Linear::of(element_[axis]);
    each_element([&](Buffer* buffer, Buffer* row, int64_t i) {
      const Op op = mapping_.written_in_full.contains(buffer) ? Op::store : Op::accumulate;
      b.write(op, buffer, b.sum(first * row->count + i), b.load(row, b.index(i)));
    });
  }

  void over_free_variables(int next) {
    const Cluster& cluster = *cluster_;
    if (next == std::ssize(variables_)) return add_terms();
    if (contains(cluster.solved, next)) return over_free_variables(next + 1);
    b.repeat(b.index(cluster.extents[next]), [&](Value counter) {
      variables_[next] = counter;
      over_free_variables(next + 1);
    });
  }

  void add_terms() {
    Value is_real = b.truth(true);
    for (std::size_t axis = 0; axis < element_.size(); ++axis) {
      const Lengths& factors = cluster_->axes[axis];
      const int own = cluster_->solved[axis];
      Linear rest = Linear::of(element_[axis]) - factors.back();
      for (int i = 0; i < std::ssize(variables_); ++i) {
        if (i != own && factors[i] != 0) rest.add(Linear::of(variables_[i]), -factors[i]);
      }
      Value value = b.sum(own < 0 ? rest : rest * factors[own]);
      if (own >= 0) variables_[own] = value;
      Value length = b.index(own < 0 ? 1 : cluster_->extents[own]);
      is_real = b.both(is_real, b.below(value, length));
    }
    forget();
    b.when(is_real, [&] { block(module.kernel()); });
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::coordinate) return variables_[node->number];
    const auto row = node->writes() ? rows_.find(node->buffer) : rows_.end();
    if (!cluster_) return row == rows_.end() ? copy(node) : nullptr;
    if (!cluster_->needed.contains(node)) return b.zero(node->type);
    if (row != rows_.end()) {
      b.write(Op::accumulate, row->second, b.index(cluster_->additions.at(node)),
              get(node->args[1]));
    } else if (contains(cluster_->loops, node)) {
      set(node->loop->counter, variables_[points_.size() + node->depth]);
      block(node->body);
    } else {
      return copy(node);
    }
    return nullptr;
  }

  Mapping& mapping_;
  Ranges ranges_{kLongestExtent};
  Lengths points_ = module.lengths(module.grid);
  Values parents_ = parents_of(module);
  Values failures_ = nodes_where(module, &Node::can_fail);
  std::vector<Cluster> clusters_;
  std::map<Buffer*, Buffer*, ById> rows_;  // For each gradient, a thread's elements of it.

  Values element_, variables_;
  const Cluster* cluster_ = nullptr;  // Whose terms are being copied.
};

}  // namespace

void gather_gradients(Module& module, Mapping& mapping) { Gatherer(module, mapping).run(); }

}  // namespace ferrule::compiler
