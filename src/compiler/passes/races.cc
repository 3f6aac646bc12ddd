// Finds where workers may update one element, and has them take turns there.

#include "compiler/ir/rewriter.h"
#include "compiler/passes/apart.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scatters.h"

namespace ferrule::compiler {
namespace {

/// Accesses to one buffer, of which `store` may meet another worker's.
struct Race {
  const Node* store;
  std::vector<Site> sites;
};

/// What tells the steps of a loop apart or, without one, the points of the Index.
Values ids_of(Module& module, const Node* loop) {
  Values ids;
  Value count = loop ? loop->loop->count : nullptr;
  if (count && count->op == Op::team_size) count = count->args[0];
  if (loop && !(count && count->is(1))) ids = {loop->loop->counter};
  for (int axis = 0; !loop && axis < std::ssize(module.grid); ++axis) {
    const Module::Extent& extent = module.extents[module.grid[axis]];
    if (extent.op != 'c' || extent.left > 1) ids.push_back(coordinate_of(module, axis));
  }
  return ids;
}

/// Whether two stores leave the same, whichever comes last. A derivative would count both.
bool agree(const Module& module, Workers& workers, const Site& a, const Site& b) {
  Value value = a.node->args[1];
  const bool has_derivative =
      module.route == Route::derivative && is_float(value->type) && !value->is_constant();
  return value == b.node->args[1] && workers.is_common(value) && !has_derivative;
}

bool stores(const Site& site) { return site.node->op == Op::store; }

/// Among the steps of a Team's loop or, without one, among the points of the Index.
std::vector<Race> races_in(Module& module, const Node* loop) {
  Workers workers(ids_of(module, loop), loop);
  std::vector<Race> races;
  for (auto& [buffer, all] : sites_of(module)) {
    const bool is_teams = buffer->is_tile || buffer->is_argument(Role::scratch);
    if (workers.ids().empty() || !(buffer->is_result() || (loop && is_teams))) continue;
    std::vector<Site> own = std::move(all);
    std::erase_if(own, [&](const Site& each) { return loop && !is_inside(each.node, loop); });
    const bool adds_freely = loop || buffer->is_contended, only_stores = all_of(own, stores);
    const auto racing = find_if(own, [&](const Site& a) {
      // The slots that an atomic hands out are distinct, and have no order to keep.
      const bool has_slot = only_stores && has_op(sources_of(a.node->args[0]), Op::atomic);
      return a.writes() && !has_slot && any_of(own, [&](const Site& b) {
               const bool commute =
                   a.adds() ? b.adds() && adds_freely : stores(b) && agree(module, workers, a, b);
               return !commute && !workers.are_apart(a, b);
             });
    });
    if (racing != own.end()) races.push_back({racing->node, own});
  }
  return races;
}

/// A store that makes workers take turns, or null. A scatter does so where nothing can check it: in
/// code that is built as written, and in `reverse`, where each store would be given the cotangent.
const Node* racing_store(Module& module, const Node* loop, bool reverse) {
  for (const Race& race : races_in(module, loop)) {
    const bool is_unchecked = reverse && (loop || race.store->buffer->is_active);
    if (!all_of(race.sites, stores) || is_unchecked || module.route == Route::survey)
      return race.store;
  }
  return nullptr;
}

bool is_addition(const Node* load, const Node* store, const std::vector<int>& uses) {
  if (load->op != Op::load || store->op != Op::store) return false;
  const Node* sum = store->args[1];
  const bool adds = sum->op == Op::add || sum->op == Op::fadd;
  const bool continues =
      (adds || sum->op == Op::sub || sum->op == Op::fsub) && sum->args[0] == load;
  return (continues || (adds && sum->args[1] == load)) && uses[load->id] == 1 &&
         uses[sum->id] == 1 && load->args[0] == store->args[0] && load->scope == store->scope;
}

}  // namespace

void add_in_any_order(Module& module, bool atomically) {
  const std::vector<int> uses = count_uses(module);
  std::unordered_map<const Node*, const Node*> loads;  // For each store that becomes an addition.
  // Returns false, and changes nothing, if the race is not only among additions.
  const auto take = [&](const Race& race) {
    const int bytes = bytes_of(stored_type(race.store->buffer));
    if ((atomically && bytes != 4 && bytes != 8) || race.sites.size() % 2 != 0) return false;
    for (std::size_t i = 0; i < race.sites.size(); i += 2) {
      if (!is_addition(race.sites[i].node, race.sites[i + 1].node, uses)) return false;
    }
    for (std::size_t i = 0; i < race.sites.size(); i += 2)
      loads[race.sites[i + 1].node] = race.sites[i].node;
    return true;
  };
  for (const Race& race : races_in(module, nullptr)) race.store->buffer->is_contended = take(race);
  walk(module, [&](Node* node) {
    if (atomically && node->is_teams_loop()) std::ranges::for_each(races_in(module, node), take);
  });
  Rewriter r(module);
  r.run([&](Node* node) {
    if (!loads.contains(node)) return r.copy(node);
    const Node* sum = node->args[1];
    Value term = r.get(sum->args[sum->args[0] == loads[node] ? 1 : 0]);
    if (sum->op == Op::fsub) term = r.b.make(Op::fneg, term->type, {term});
    if (sum->op == Op::sub) term = r.b.times(term, -1);
    return r.b.add(
        {.op = Op::accumulate, .args = {r.get(node->args[0]), term}, .buffer = node->buffer});
  });
}

std::string race_among_points(Module& module, bool reverse) {
  const Node* store = racing_store(module, nullptr, reverse);
  if (!store) return "";
  return "what one writes to " + store->buffer->name + at(store) + " may be used by another";
}

Scattered scattered_by(Module& module, const Node* loop) {
  Scattered targets;
  for (const Race& race : races_in(module, loop)) {
    if (all_of(race.sites, stores)) targets[race.store->buffer] = race.store;
  }
  return targets;
}

void find_exclusive_sums(Module& module) {
  constexpr std::size_t kMostSites = 64;
  Workers points(ids_of(module, nullptr), nullptr);
  for (const auto& [buffer, sites] : sites_of(module)) {
    if (!buffer->is_argument(Role::sum) || sites.size() > kMostSites) continue;
    const auto is_alone = [&, &all = sites](const Site& a) {
      return all_of(all, [&](const Site& b) { return points.are_apart(a, b); });
    };
    buffer->is_exclusive = all_of(sites, is_alone);
  }
}

void run_points_in_turn(Module& module) {
  Rewriter r(module);
  Builder& b = r.b;
  Value is_first = b.truth(true);
  for (int axis = 0; axis < std::ssize(module.grid); ++axis)
    is_first = b.both(is_first, b.equal(b.coordinate(axis), 0));
  b.when(is_first, [&] {
    for (const int slot : module.grid)
      r.coordinates.push_back(b.open_loop(b.extent(slot))->loop->counter);
    r.block(module.kernel());
    for (std::size_t i = 0; i < module.grid.size(); ++i) b.close_loop();
  });
  module.kernel() = b.finish();
  module.in_turn = true;
}

void order_racing_steps(Module& module, bool reverse) {
  walk(module, [&](Node* node) {
    if (node->is_teams_loop() && racing_store(module, node, reverse))
      node->loop->schedule = Schedule::serial;
  });
}

const Node* racing_team_loop(Module& module) {
  const Node* found = nullptr;
  walk(module, [&](Node* step) {
    if (step->op != Op::team_step || !step->scope || found) return;
    const bool is_reduction = step->number != 0;
    const Loop& loop = *step->scope->loop;
    const bool carries = is_reduction ? loop.schedule == Schedule::serial : !loop.carried.empty();
    if (carries || changes_captured(step->scope) || !races_in(module, step->scope).empty())
      found = step->scope;
  });
  return found;
}

}  // namespace ferrule::compiler
