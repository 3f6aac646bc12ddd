// Chooses how many threads run an invocation.
//
// A Team has a group whose size follows from the dims. A plain kernel gets one if it walks along
// rows, where neighbouring threads would each read memory that the others do not. Its loops then
// keep their meaning: one in which a step needs the last is a relay, whose threads take turns.

#include "compiler/cuda/steps.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

constexpr int kWarp = 32, kLongestRelay = 8, kSectorBytes = 32;
// With fewer for each thread, too few loads are under way to keep the memory busy.
constexpr int kStepsInFlight = 8;
constexpr int64_t kShortestRow = 8, kUnknownCount = 64, kMathsCost = 10;
// A GPU has the time for about 40 instructions for each element that it moves. Threads may spend
// this many of them waiting for a relay.
constexpr double kIdleCost = 16;
// Groups below a warp each need their own copy of the locals.
constexpr int64_t kSmallLocals = 1024;

double count_of(const Node* loop) {
  const int64_t count = loop->loop->fixed_count();
  return static_cast<double>(count > 0 ? count : kUnknownCount);
}

double cost_of(const Node* node) {
  double inner = 0;
  for (const Node* each : node->body) inner += cost_of(each);
  return node->loop ? count_of(node) * inner : inner + (node->op == Op::maths ? kMathsCost : 1);
}

class Chooser {
 public:
  Chooser(Module& module, Mapping& mapping) : module(module), mapping_(mapping) {
    for (const Buffer& each : module.buffers) {
      if (each.space == Space::argument && each.slot >= 0 && !each.dims.empty())
        element_bytes_ = std::max(element_bytes_, bytes_of(each.stored) * each.unit);
    }
  }

  void run() {
    if (mapping_.has_team) {
      walk(module.kernel(), [&](Node* node) {
        if (node->is_teams_loop() && !node->is_in_team()) share(node);
      });
      mapping_.group = mapping_.is_exact ? team_size() : 0;
    } else if (mapping_.is_exact && mapping_.block == 0) {
      mapping_.group = plain_size();
    }
    for (Node* node : nodes_where(module, &Node::loop)) {
      Schedule& own = node->loop->schedule;
      const Schedule if_shared = own == Schedule::serial ? Schedule::relay : Schedule::team;
      own = contains(shared_, node) ? if_shared : Schedule::serial;
    }
  }

 private:
  void share(Node* loop) {
    shared_.push_back(loop);
    loop->loop->width = width_of(loop);
  }

  /// Negative if it is one for a count that this does not divide.
  int width_of(const Node* node) const {
    const Loop& loop = *node->loop;
    const int widest = 16 / element_bytes_;
    if (any_node(node->body, &Node::loop) || loop.fixed_count() % widest != 0) return 1;
    const auto rounds = [](const Carried& each) {
      return each.fold == Fold::sum && is_float(each.result->type);
    };
    if (mapping_.keeps_order && mapping_.has_team && any_of(loop.carried, rounds))
      return loop.count->is_constant() ? widest : -widest;
    // What a step leaves with its thread, its reverse must find there.
    const auto leaves = [&](Node* each) {
      return each->uses_tape() || (!mapping_.keeps_order && each->buffer && each->buffer->per_step);
    };
    if (!mapping_.is_exact || !loop.count->is_constant() || any_node(node->body, leaves)) return 1;

    // Any other access along the loop would leave gaps between those of neighbouring threads.
    const std::vector<Stream> streams = streams_of(module, node, widest);
    bool gains = false, loses = false;
    walk(node->body, [&](Node* each) {
      const auto start = each->is_access() ? start_of(each, node) : std::nullopt;
      if (!start) return;
      const Buffer* buffer = each->buffer;
      const bool is_streamed = std::ranges::count(streams, each->args[0], &Stream::index) > 0 &&
                               std::ranges::count(streams, buffer, &Stream::buffer) > 0;
      const bool may_be_kept = buffer->role == Role::sum && mapping_.is_common(buffer) &&
                               *start == Linear() && buffer->dims.size() == 1;
      const bool is_in_memory = buffer->space == Space::argument && buffer->role != Role::scratch;
      (is_in_memory && !may_be_kept && !is_streamed ? loses : gains) = true;
    });
    return gains && !loses ? widest : 1;
  }

  /// The threads that have a turn, and at least `steps`, in the longest loop, up to `most`.
  int busy(int most, int steps = 1) const {
    int64_t longest = 2;
    for (const Node* each : shared_) {
      const int64_t count = each->loop->fixed_count(), own = std::max(each->loop->width, steps);
      longest = std::max<int64_t>(longest, count ? count / own : most);
    }
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(longest, most))));
  }

  bool has_large_locals() const {
    int64_t bytes = 0;
    for (const Buffer* each : buffers_used(module)) {
      if (each->space == Space::local) bytes += *fixed_size(module, *each) * bytes_of(each->type);
    }
    return bytes > kSmallLocals;
  }

  int team_size() const {
    const int64_t points = *fixed_size(module, {.dims = module.grid});
    detail::cuda::TeamSize size(points, !module.grid.empty());
    for (const Buffer& each : module.buffers) {
      if (each.space == Space::argument && each.slot >= 0)
        size.add(*fixed_size(module, each) / each.unit, each.role == Role::sum,
                 each.role == Role::scratch);
    }
    // Threads with no steps would only add zeros, so to leave them out changes no bit.
    return std::max(busy(size.threads()), has_large_locals() ? kWarp : 2);
  }

  /// The accesses of one step that go along a row, less those that go across rows.
  int row_accesses(const Node* loop) {
    int count = 0;
    walk(loop->body, [&](Node* node) {
      if (!node->is_access() || node->buffer->space != Space::argument) return;
      if (node->buffer->role == Role::scratch || node->scope != loop) return;
      bool is_apart = module.grid.empty() && node->buffer->stride != Stride::shared;
      bool is_beside = false;
      for (const auto& [term, factor] : Linear::of(node->args[0]).terms) {
        if (!varies(module, term)) continue;
        (term->op == Op::coordinate && std::abs(factor) < kShortestRow ? is_beside : is_apart) =
            true;
      }
      count += is_apart ? start_of(node, loop).has_value() : is_beside ? -1 : 0;
    });
    return count;
  }

  struct Balance {
    double rows = 0, parallel = 0, serial = 0;
    bool has_relay = false;
  };

  void weigh(const Block& block, double times, Balance& balance, std::vector<Node*>& loops) {
    for (Node* node : block) {
      const bool is_long = node->loop && node->loop->fixed_count() >= kShortestRow &&
                           !any_node(node->body, &Node::uses_tape);
      const bool is_parallel = is_long && node->loop->schedule != Schedule::serial;
      const int rows = is_long ? row_accesses(node) : 0;
      if (rows > 0 || (is_parallel && !any_node(node->body, &Node::loop))) {
        loops.push_back(node);
        // A relay reads together only what it reads ahead.
        const int gained = is_parallel || width_of(node) != 1 ? rows : 0;
        balance.rows += times * count_of(node) * gained;
        (is_parallel ? balance.parallel : balance.serial) += times * cost_of(node);
        balance.has_relay |= !is_parallel;
      } else if (node->body.empty()) {
        balance.serial += times * cost_of(node);
      } else {
        weigh(node->body, times * (node->loop ? count_of(node) : 1), balance, loops);
      }
    }
  }

  /// Whether the threads would have to share a local array that is no row.
  bool writes_small_local(const Node* loop) const {
    return any_node(loop->body, [&](Node* node) {
      if (!node->writes() || node->buffer->space != Space::local) return false;
      return *fixed_size(module, *node->buffer) < loop->loop->count->number ||
             (mapping_.tape < 0 && has_large_locals());
    });
  }

  int plain_size() {
    Balance balance;
    std::vector<Node*> loops;
    weigh(module.kernel(), 1, balance, loops);
    const auto is_awkward = [&](Node* each) { return writes_small_local(each); };
    if (loops.empty() || (balance.rows <= 0 && !mapping_.is_eager) || any_of(loops, is_awkward) ||
        std::ranges::count(buffers_used(module), Space::sparse, &Buffer::space) > 0) {
      return 1;
    }
    const double spare = std::max(balance.parallel, kIdleCost * balance.rows);
    if (balance.serial > 2 * spare && !mapping_.is_eager) return 1;
    for (Node* each : loops) share(each);
    const int narrowest = balance.has_relay ? 2 : std::max(kSectorBytes / element_bytes_, 2);
    int group = busy(balance.has_relay ? kLongestRelay : kUsualBlock, kStepsInFlight);
    group = std::max(group, busy(narrowest));
    while (group > narrowest && (group - 1) * balance.serial > spare) group /= 2;
    return group;
  }

  Module& module;
  Mapping& mapping_;
  int element_bytes_ = 2;
  std::vector<Node*> shared_;
};

}  // namespace

void find_contention(Module& module, const Mapping& mapping) {
  if (!module.grid.empty()) find_exclusive_sums(module);
  for (Buffer& each : module.buffers) {
    each.is_exclusive |= module.grid.empty() || mapping.written_in_full.contains(&each);
    each.is_exclusive &= mapping.is_members(&each);
  }
  std::set<const Node*> dependent;
  for (const auto& [buffer, sites] : sites_of(module)) {
    for (const Site& a : sites) {
      if (!a.node->writes()) continue;
      const bool adds = a.node->op == Op::accumulate;
      if (adds) a.node->number = 0;
      for (const Node* loop : a.loops) {
        if (buffer->per_step && loop->loop->schedule == Schedule::team) continue;
        if (!mapping.is_exact && loop->loop->schedule != Schedule::team) continue;
        for (const Site& b : sites) {
          if (!is_inside(b.node, loop) || !may_meet_across(a, b, loop)) continue;
          if (adds) a.node->number |= int64_t{1} << std::min(loop->depth, 62);
          if (!adds || b.node->op != Op::accumulate) dependent.insert(loop);
        }
      }
    }
  }
  if (mapping.has_team || !mapping.is_exact) return;
  for (Node* node : nodes_where(module, &Node::loop)) {
    const bool is_free = node->loop->count && node->loop->chained() == 0;
    node->loop->schedule =
        is_free && !dependent.contains(node) ? Schedule::independent : Schedule::serial;
  }
}

void choose_group(Module& module, Mapping& mapping) { Chooser(module, mapping).run(); }

}  // namespace ferrule::compiler
