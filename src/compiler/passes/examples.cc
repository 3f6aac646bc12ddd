// Finds two workers that store to one element, by trying some of them on arrays of one length.
// It is the converse of `Workers::are_apart`: what it finds can happen, and it may miss some.

#include "compiler/ir/builder.h"
#include "compiler/passes/apart.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kLength = 960;   // Half of it is a multiple of most small periods.
constexpr int kMostTries = 40000;  // For all the stores to one buffer.

class Trials {
 public:
  Trials(Module& module, Workers& workers) : b(module), workers_(workers) {
    for (int axis = 0; axis < std::ssize(module.grid); ++axis)
      coordinates_.push_back(coordinate_of(module, axis));
  }

  /// Whether it reaches an element that another worker has reached, here or at an earlier site.
  bool meets(const Site& site, int steps) {
    steps_ = steps;
    variables_ = coordinates_;
    for (const Node* loop : site.loops) variables_.push_back(loop->loop->counter);
    return site.in_kernel && vary(site);
  }

 private:
  /// Gives each of some values to the first variable that has none.
  bool vary(const Site& site) {
    known_.clear();
    if (chosen_.size() == variables_.size()) return collides(site);
    Value variable = variables_[chosen_.size()];
    Value end = variable->owner ? variable->owner->loop->count : variable->args[0];
    Value known = end ? constant_for(end) : nullptr;
    const int64_t count = known ? known->number : 1;
    for (const int64_t step : std::set<int64_t>{0, 1, 2, count / 2, count - 2, count - 1}) {
      if (step < 0 || step >= count || --steps_ < 0) continue;
      chosen_[variable] = b.index(step);
      const bool found = vary(site);
      chosen_.erase(variable);
      if (found) return true;
    }
    return false;
  }

  bool collides(const Site& site) {
    const auto may_hold = [&](Value test) { return may_be(test, true); };
    if (!all_of(site.tests, may_hold)) return false;
    Value index = constant_for(site.node->args[0]);
    if (!index) return false;
    Values element = {index}, worker;
    for (Value variable : variables_) {
      if (contains(workers_.ids(), variable)) worker.push_back(chosen_[variable]);
      // The steps of a Team's loop meet only within one run of it.
      if (workers_.is_common(variable)) element.push_back(chosen_[variable]);
    }
    return writers_.try_emplace(element, worker).first->second != worker;
  }

  /// A worker's own data may decide either way. A test that all share may part two sites for good.
  bool may_be(Value test, bool outcome) {
    if (--steps_ < 0) return false;
    if (Value known = constant_for(test)) return known->is_zero() != outcome;
    if (test->op == Op::negation) return may_be(test->args[0], !outcome);
    if (test->op != Op::bit_and && test->op != Op::bit_or) return !is_shared(test);
    const auto part = [&](Value each) { return may_be(each, outcome); };
    const bool needs_both = outcome == (test->op == Op::bit_and);
    return needs_both ? all_of(test->args, part) : any_of(test->args, part);
  }

  /// Whether all that is not known of a value is common to the workers, as in `i < limit`.
  bool is_shared(Value value) {
    if (--steps_ < 0 || constant_for(value) || workers_.is_common(value)) return true;
    return is_arithmetic(value) && all_of(value->args, [&](Value arg) { return is_shared(arg); });
  }

  static bool is_arithmetic(Value value) {
    return !value->args.empty() && !value->is_access() && info(value->op).purity != Purity::effect;
  }

  /// Null if it is not known.
  Value constant_for(Value value) {
    if (value->is_constant()) return value;
    if (value->op == Op::extent) return b.index(kLength);
    if (const auto found = chosen_.find(value); found != chosen_.end()) return found->second;
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    Value folded = is_arithmetic(value) ? fold(value) : nullptr;
    return known_[value] = folded && folded->is_constant() ? folded : nullptr;
  }

  Value fold(Value value) {
    if (--steps_ < 0) return nullptr;
    Values args;
    for (Value arg : value->args) {
      args.push_back(constant_for(arg));
      if (!args.back()) return nullptr;
    }
    if (value->op == Op::team_size) return args[0];
    if (value->op != Op::axis)
      return b.add({value->op, value->type, args, value->number, nullptr, value->text});
    if (args[1]->number < 0 || args[1]->number >= args[2]->number) return nullptr;
    return b.plus(b.times(args[0], args[2]), args[1]);
  }

  Builder b;  // It only folds constants.
  Workers& workers_;
  Values coordinates_, variables_;
  std::unordered_map<Value, Value> chosen_, known_;
  std::map<Values, Values> writers_;
  int steps_ = 0;
};

}  // namespace

bool meet_in_an_example(Module& module, Workers& workers, const std::vector<const Site*>& stores) {
  Trials trials(module, workers);
  return any_of(stores, [&](const Site* store) {
    return trials.meets(*store, kMostTries / static_cast<int>(stores.size()));
  });
}

}  // namespace ferrule::compiler
