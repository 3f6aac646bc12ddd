// The passes, in order. The IR is verified after each.

#include "compiler/pipeline.h"

#include "compiler/arrays.h"
#include "compiler/cpu/cpu.h"
#include "compiler/cuda/cuda.h"
#include "compiler/derive/derive.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/ranges.h"
#include "compiler/passes/scatters.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {
namespace {

constexpr int kBriefGrain = 1024;

class Pipeline {
 public:
  Pipeline(const Request& request, Route route, Stage stage = Stage::whole)
      : request_(request), stage_(stage) {
    module_.route = route;
  }

  Hazards survey(std::string_view llvm) {
    understand(llvm);
    const auto place_of = [](const Node* node) { return node->place.empty() ? "?" : node->place; };
    Hazards found{.alone = module_.alone};
    if (const Node* loop = racing_team_loop(module_)) found.team_race = place_of(loop);
    simplify();
    found.among_points = race_among_points(module_);
    if (!module_.grid.empty() && found.among_points.empty())
      found.among_points = module_.unseen_writes;
    pass("checks", add_checks);
    pass("ranges", use_ranges, kLongestExtent);
    walk(module_, [&](Node* node) {
      if (checks_pointer(node)) found.pointer = place_of(node);
      const bool is_sanitizers =
          node->text.starts_with("an integer") || node->text.starts_with("an index");
      if (node->op == Op::fail && is_sanitizers) found.undefined = node->text;
    });
    // A function that only a pointer names is not inlined either, but seldom calls another.
    const auto is_call = [](Node* node) { return node->op == Op::call; };
    for (std::size_t i = 1; i < module_.functions.size(); ++i)
      found.recurses |= any_node(module_.functions[i].body, is_call);
    return found;
  }

  Output run(std::string_view llvm) {
    understand(llvm);
    if (derives()) pass("state", guard_lasting_state);
    simplify();
    make_safe();
    // Ahead of the turns, which points may take in a gradient alone.
    if (request_.fuses && !varies_by_build(llvm)) pass("fuse", fuse, Op::fmul, Op::mul_add);
    if (!race_.empty()) pass("turns", run_points_in_turn);
    if (derives()) differentiate();
    pass("values", drop_stand_ins);
    if (derives()) pass("loops", analyse_loops);
    if (request_.safe && !request_.reverse) check_scatters();
    pass("ranges", use_ranges, kLongestExtent);
    if (request_.params.empty()) {
      for_cpu();
    } else {
      for_cuda();
    }
    output_.self_cleared = self_cleared(module_, request_.tape);
    if (output_.scatters && stage_ == Stage::whole) {
      for (const Stage stage : {Stage::check, Stage::turns})
        output_.code += Pipeline(request_, module_.route, stage).run(llvm).code;
    }
    return std::move(output_);
  }

 private:
  void done(const char* name) {
    if (request_.traced) output_.trace.emplace_back(name, print(module_));
    try {
      verify(module_);
    } catch (const std::logic_error& fault) {
      throw std::logic_error(std::string("after the pass `") + name + "`, " + fault.what());
    }
  }

  /// No pass need clear up after itself.
  template <class Pass, class... Options>
  void pass(const char* name, Pass run, Options&&... options) {
    run(module_, options...);
    remove_dead_code(module_);
    done(name);
  }

  void understand(std::string_view llvm) {
    read(module_, llvm, declare_arrays(request_, module_));
    done("read");
    pass("dead code", remove_dead_code);
    pass("pointers", follow_pointers, request_.safe, request_.params.empty());
    pass("loops", analyse_loops);
    pass("memory", type_memory, request_.params.empty());
    if (request_.safe && module_.route >= Route::general) module_.alone = changed_variable(module_);
  }

  void simplify() {
    pass("teams", settle_teams);
    pass("loops", analyse_loops);
    pass("ranges", use_ranges, kLongestExtent);
  }

  bool derives() const { return module_.route == Route::derivative; }

  /// One thread then runs each invocation, also that of a Team, and the build is a small call's.
  bool is_general_on_cuda() const {
    return module_.route == Route::general && !request_.params.empty();
  }

  Runner runner() const {
    if (request_.params.empty()) return Runner::cpu;
    const bool has_team = contains(request_.params, "team") && !is_general_on_cuda();
    return has_team ? Runner::block : Runner::thread;
  }

  void make_safe() {
    notes_ = clear_unwritten(module_, request_.safe, !request_.reverse);
    done("clear");  // The proofs about races need the coordinates that nothing uses.
    if (!request_.safe) return;
    if (request_.reverse || runner() != Runner::cpu)
      pass("additions", add_in_any_order, !request_.reverse);
    race_ = race_among_points(module_, request_.reverse);
    if (runner() == Runner::block) pass("steps", order_racing_steps, request_.reverse);
    pass("checks", add_checks);
  }

  /// It follows all that changes how floats round, so that the stages agree.
  void check_scatters() {
    const Scattered targets = race_.empty() ? scattered_by(module_) : Scattered();
    output_.scatters = !targets.empty() && can_repeat(module_, targets);
    if (stage_ != Stage::whole) pass("stage", make_stage, targets, stage_);
    for (const auto& [buffer, store] : targets) {
      const std::string stores = "the stores to " + buffer->name + at(store);
      if (output_.scatters) {
        notes_.push_back(stores + " are checked, and take turns if two meet");
      } else {
        race_ = stores + " may meet, and cannot be computed twice to find out";
      }
    }
    if (!targets.empty() && !output_.scatters) pass("turns", run_points_in_turn);
    if (stage_ == Stage::turns) race_ = kMet;
    if (runner() == Runner::block) pass("scatters", check_scattering_steps);
  }

  /// The namespace of the code.
  std::string_view stage_name() const {
    constexpr std::string_view kNames[] = {"whole", "check", "turns"};
    return output_.scatters ? kNames[static_cast<int>(stage_)] : "";
  }

  void differentiate() {
    const auto is_wide = [](const Array& each) {
      return each.is_active && each.role != Role::scratch && each.type == Type::f64;
    };
    const bool wide = any_of(request_.arrays, is_wide);
    pass("float bits", follow_float_bits);
    pass("prepare", prepare_to_differentiate);
    const int before = request_.directions - request_.later;
    // It refuses faults in a rule, which the passes of later layers would hide.
    if (request_.later > 0) std::ignore = Activity(module_, before + 1, false);
    for (int level = 0; level < request_.directions; ++level)
      pass("forward", forward, 1 << level, level + (level < before ? 1 : 2), wide);
    if (request_.reverse) {
      pass("cotangents", attach_cotangents, request_);
      make_results_private(module_, runner());  // Until `reverse`, its stores only seem dead.
      done("private results");
      pass("reverse", reverse, before + 1, wide, is_exact());
      pass("clear gradients", clear_owned_gradients);
    } else {
      pass("sums", keep_highest_sums, request_);
    }
  }

  /// Whether a build for CUDA is for a large call, all of whose lengths it knows.
  bool is_exact() const {
    const auto is_constant = [](const Module::Extent& each) { return each.op == 'c'; };
    // Each stage would find its own home for a Scratch, but they have one workspace.
    const bool has_scratch =
        request_.tape >= 0 || std::ranges::count(request_.arrays, Role::scratch, &Array::role) > 0;
    return runner() != Runner::cpu && request_.large && all_of(request_.extents, is_constant) &&
           !(output_.scatters && has_scratch) && !is_general_on_cuda();
  }

  void for_cuda() {
    refuse_what_cuda_lacks(module_);
    Mapping mapping{request_.large && !is_general_on_cuda(),
                    is_exact(),
                    request_.single,
                    runner() == Runner::block,
                    !derives(),
                    request_.tape};
    mapping.is_eager = request_.lanes == Lanes::always;
    const std::vector<int> grid = module_.grid;
    const bool has_points = mapping.is_exact && !mapping.has_team && !grid.empty() &&
                            race_.empty() && !output_.scatters;
    if (has_points && request_.reverse) {
      pass("gather", gather_gradients, mapping);
      pass("ranges", use_ranges, kLongestExtent);
    }
    pass("hoist", hoist);
    pass("contention", find_contention, mapping);
    if (has_points) pass("windows", stage_windows, mapping);
    pass("flatten", flatten);
    pass("groups", choose_group, mapping);
    if (has_points && mapping.group == 1 && mapping.block == 0)
      pass("broadcasts", stage_broadcasts, mapping);
    if (mapping.block > 0) pass("ranges", use_ranges, kLongestExtent);
    if (mapping.is_exact && mapping.group > 1) pass("rows", hold_rows, mapping);
    pass("homes", place_arrays, mapping);
    if (room_for(module_, mapping).is_open) pass("replay", add_replay, mapping);
    if (mapping.group != 1) pass("barriers", add_barriers, mapping);

    const Room room = room_for(module_, mapping);
    output_.tape_bytes.assign(room.bytes.begin(), room.bytes.end());
    output_.is_open = room.is_open;
    if (module_.grid != grid) output_.grid = module_.lengths(module_.grid);
    output_.code = emit_cuda(module_, mapping, request_.params, output_.idle, stage_name());
  }

  /// The one that `is_main` for a large call gets the passes that make its code longer.
  Version version(std::deque<Function> functions, bool across_invocations, bool is_main = false,
                  int lanes = 0) {
    module_.functions = std::move(functions);
    pass("flatten", flatten);
    const int64_t longest = across_invocations ? kLongestForLanes : kLongestExtent;
    pass("ranges", use_ranges, longest);
    if (is_main && across_invocations && !module_.grid.empty()) pass("interior", split_interior);
    if (request_.lanes == Lanes::never) return {module_.functions};
    const auto plan = [&](int count) {
      return plan_lanes(module_, request_.register_bytes, request_.large, across_invocations,
                        count);
    };
    const Plan unjammed = plan(lanes);
    if (const auto loops = loops_to_jam(unjammed); is_main && !loops.empty()) {
      pass("jam", jam, loops, request_.fuses);
      pass("ranges", use_ranges, longest);
    }
    if (across_invocations) pass("exits", tighten_exits);
    Version made{module_.functions, plan(unjammed.lanes)};
    made.plan.cost = unjammed.cost;
    return made;
  }

  void for_cpu() {
    if (!module_.grid.empty()) find_exclusive_sums(module_);
    if (request_.large && race_.empty()) pass("short axes", fold_short_axes);
    pass("launch", add_launch, request_.large && race_.empty());
    pass("hoist", hoist);
    if (derives() && request_.fuses) pass("fuse", fuse, Op::scale, Op::scale_add);
    std::string why_not = find_parallel_loops(module_);
    done("parallel loops");
    const std::deque<Function> launched = module_.functions;
    Version in_turn = version(launched, false);
    Version ganged = version(launched, true);
    const bool chooses = ganged.plan.invocations && request_.lanes != Lanes::always;
    const Limits limits = chooses ? limits_of(module_, ganged.plan, in_turn.plan) : Limits();
    if (!race_.empty()) {
      why_not = race_;
    } else if (request_.lanes == Lanes::never) {
      why_not = "FERRULE_LANES is 0";
    } else if (ganged.plan.invocations) {
      const bool pays = request_.lanes == Lanes::always || ganged.plan.cost < in_turn.plan.cost;
      why_not = pays ? "" : "that is quicker";
      if (pays && request_.members >= 0)
        why_not = why_unsuited(module_, ganged.plan, limits, request_.members, request_.lengths);
    }
    const bool gangs = ganged.plan.invocations && why_not.empty();
    const Version& main = gangs ? ganged : in_turn;
    output_.notes = explain(module_, main, why_not);
    if (!race_.empty()) output_.notes.emplace_back("each batch member has one thread");
    if (!module_.alone.empty()) output_.notes.push_back("it has one thread, as " + module_.alone);
    output_.notes.insert(output_.notes.end(), notes_.begin(), notes_.end());
    output_.is_long = main.plan.is_long;
    output_.lanes = main.plan.loops.empty() ? 0 : main.plan.lanes;
    const bool is_brief = main.plan.cost > 0 && in_turn.plan.is_brief();
    output_.grain = is_brief ? kBriefGrain : gangs ? main.plan.lanes * module_.folded : 1;
    if (!module_.alone.empty()) output_.grain = INT32_MAX;
    walk(module_, [&](Node* node) {
      const Space space = node->buffer ? node->buffer->space : Space::local;
      output_.is_general |=
          node->op == Op::external || space == Space::raw || space == Space::sparse;
    });
    if (request_.large)
      (gangs ? ganged : in_turn) = version(launched, gangs, true, main.plan.lanes);
    output_.code = emit_cpu(module_, in_turn, gangs ? &ganged : nullptr, limits, request_.large,
                            request_.statics, stage_name());
  }

  const Request& request_;
  Stage stage_;
  Module module_;
  Output output_;
  std::string race_;                // Why the points of the Index take turns, if they do.
  std::vector<std::string> notes_;  // On what safety costs.
};

}  // namespace

Output compile(std::string_view llvm, const Request& request) {
  if (request.directions > 0 || request.reverse)
    return Pipeline(request, Route::derivative).run(llvm);
  if (request.general && request.catches && llvm.find("@__cxa_end_catch") != llvm.npos)
    throw Refusal("it may catch an exception");
  if (request.general) return Pipeline(request, Route::general).run(llvm);
  try {
    return Pipeline(request, Route::direct).run(llvm);
  } catch (const Refusal&) {
    // Built as written for CUDA, each thread of a Team would print.
    const bool prints = llvm.find("@printf(") != llvm.npos;
    if ((!request.params.empty() && !prints) || request.catches) throw;
  }
  return Pipeline(request, Route::values).run(llvm);
}

Hazards survey(std::string_view llvm, const Request& request) {
  return Pipeline(request, Route::survey).survey(llvm);
}

}  // namespace ferrule::compiler
