// Prints an invocation as a struct, in the words of ferrule/emitted/cuda.h.

#include "compiler/cuda/arrays.h"

namespace ferrule::compiler {
namespace {

// The launch may print a kernel of up to this many nodes once for each element of a vector.
constexpr int kBriefKernel = 100;
constexpr int64_t kNarrow = 1 << 30;

class CudaPrinter : public Printer {
 public:
  CudaPrinter(const Module& module, const Mapping& mapping)
      : Printer(module), mapping_(mapping), arrays_(module, mapping) {}

  std::string run(const Texts& params, std::vector<int>& idle, std::string_view stage) {
    for (const Buffer* each : arrays_.used) {
      if (each->space == Space::constant) line("static __device__ " + constant_table(each));
      if (each->space == Space::global && !each->per_thread)
        line("static __device__ " + global_bytes(each));
    }
    open("struct Invocation : glue::Launched");
    describe(params, idle);
    if (stage == "turns") line("static constexpr bool kOnlyIfMet = true;");
    line("cuda::Group<kGroup> group;");
    for (const Buffer* each : arrays_.used) {
      if (mapping_.kept.contains(each)) line(arrays_.declare_own(each));
    }
    method("start", {}, [&] {
      for (const Buffer* each : mapping_.added_in_block)
        line(arrays_.block_sum(each) + "::clear();");
      if (!mapping_.added_in_block.empty()) line("cuda::barrier();");
    });
    method("call", params, [&] { invocation(); });
    method("finish", params, [&] { line(arrays_.hand_over()); });
    close(";");
    return take_text();
  }

 private:
  /// The bytes of the arrays of all functions but the kernel.
  int64_t frames() const {
    int64_t bytes = 0;
    for (const Buffer* each : arrays_.used) {
      const auto is_use = [&](Node* node) { return node->buffer == each; };
      if (each->space == Space::frame && !any_node(module.functions[0].body, is_use))
        bytes += each->count + 2 * each->margin;
    }
    return bytes;
  }

  void describe(const Texts& params, std::vector<int>& idle) {
    std::string untouched(params.size(), '0');
    for (const Buffer& each : module.buffers) {
      if (each.slot >= 0 && each.role == Role::scratch) untouched[each.slot] = '1';
    }
    for (const Buffer* each : arrays_.used) {
      if (each->space == Space::argument) untouched[each->slot] = '0';
    }
    if (mapping_.tape >= 0 && !arrays_.uses_tape()) untouched[mapping_.tape] = '1';
    for (int slot = 0; slot < std::ssize(untouched); ++slot) {
      if (untouched[slot] == '1') idle.push_back(slot);
    }
    for (const Buffer* each : mapping_.written_in_full) untouched[each->slot] = '1';
    line(format("static constexpr bool kIsCompiled = true, kIsSingle = $0, kIsBrief = $1;",
                {mapping_.is_single, count_nodes(module.functions[0].body) <= kBriefKernel}));
    if (module.route == Route::general && module.functions.size() > 1)
      line(format("static constexpr u32 kStack = (FERRULE_STACK_BYTES) + $0;", {2 * frames()}));
    line(format("static constexpr int kGroup = $0, kBlock = $1, kTape = $2, kResident = $3;",
                {mapping_.group, mapping_.block, mapping_.tape, mapping_.resident}));
    line("static constexpr std::string_view kUntouched = " + quoted(untouched) + ";");
  }

  /// With `auto` for its parameters, nvcc 13 aborts at a generic lambda in the body.
  void method(const std::string& title, const Texts& params, const std::function<void()>& body) {
    Texts types = {"class = void"}, declared;
    if (!params.empty()) declared.emplace_back("[[maybe_unused]] const cuda::Worker& worker");
    for (const std::string& each : params) {
      types.push_back("class T" + each);
      declared.push_back(format("[[maybe_unused]] T$0&& $0", {each}));
    }
    line("template <" + joined(types) + ">");
    open("__device__ __forceinline__ void " + title + "(" + joined(declared) + ")");
    line("#if defined(__CUDA_ARCH__)");
    body();
    line("#endif");
    close();
  }

  void invocation() {
    // A sparse array grows from the end of its thread's tape.
    const std::string sharers = arrays_.has_any(Space::sparse) ? "32" : "kGroup";
    if (arrays_.uses_tape())
      line(format("Tape<kGroup, $1> tape(p$0.data(), p$0.size(), worker);",
                  {mapping_.tape, sharers}));
    std::set<std::string> names;
    for (const Buffer* each : arrays_.used) {
      if (!mapping_.kept.contains(each) && names.insert(buffer_name(each)).second)
        line(arrays_.declare(each));
    }
    if (arrays_.has_any(Space::tape)) line("tape.start(group.rank(), group.size());");
    if (module.route == Route::general) return with_calls();
    if (module.functions.size() > 1) {
      open(
          "const auto replay = [=, this](decltype(tape) tape, bool needs) "
          "__attribute__((noinline))");
      line(mapping_.group == 1 ? "if (!needs) return false;"
                               : "if (!group.any(needs)) return false;");
      declare_locals_of(module.functions[1].body);
      line("return true;");
      close(";");
      is_replayed_ = true;
    }
    declare_locals_of(module.functions[0].body);
  }

  /// One lambda stands for all the functions, so that they can call each other.
  void with_calls() {
    for (const Buffer* each : arrays_.used) {
      if (each->per_thread) line(global_bytes(each));
      if (each->space == Space::local) line(arrays_.declare_own(each));
    }
    const auto body_of = [&](const Function& function) {
      line(frames_of(function.body, INT64_MAX));
      scope(function.body);
    };
    line("const u32 top = stack_position(), here = top;");
    open("const auto run = [&](auto& run, u32 caller, int number) __attribute__((noinline))->void");
    line("const u32 here = stack_position();\ncheck_stack(top, caller, here, kStack);");
    for (std::size_t number = 1; number < module.functions.size(); ++number) {
      open(format("if (number == $0)", {number}));
      body_of(module.functions[number]);
      close();
    }
    close(";");
    body_of(module.functions[0]);
  }

  void declare_locals_of(const Block& body) {
    for (const auto& [each, sites] : sites_of(body)) {
      const bool is_threads =
          arrays_.home_of(each) == Home::thread || arrays_.home_of(each) == Home::slices;
      if (is_threads && each->space == Space::local && !mapping_.kept.contains(each))
        line(arrays_.declare_own(each));
    }
    scope(body);
  }

  std::string leave(const std::string& report) const override { return report + ";"; }

  void push(const Block& pushes) override {
    const bool keeps_part = module.functions.size() > 1;
    for (const Node* each : pushes)
      line((keeps_part ? "tape.push_or_skip(" : "tape.push(") + name(each->args[0]) + ");");
    if (keeps_part && !is_replayed_ && mapping_.group == 1)
      line("if (tape.is_full()) return true;");
  }

  /// After pops, and before the group can meet for anything else.
  void help_to_replay() {
    if (is_replayed_ && mapping_.group != 1 && !shared_) line("tape.help(replay);");
  }

  const Stream* stream_of(const Node* access) const {
    const auto found = find_if(streams_, [&](const Stream& each) {
      return each.buffer == access->buffer && each.index == access->args[0];
    });
    return found == streams_.end() ? nullptr : &*found;
  }

  static std::string pack_name(const Stream& stream) {
    return buffer_name(stream.buffer) + "_" + name(stream.index);
  }

  std::string element(const Node* access) const override {
    if (arrays_.slices.contains(access->buffer))
      return arrays_.name(access->buffer) + "[turn * width + k]";
    if (const Stream* stream = stream_of(access)) return pack_name(*stream) + ".of[k]";
    return format("$0[i64($1)]", {arrays_.name(access->buffer), name(access->args[0])});
  }

  /// Whether a warp's threads are likely to add to one element, where atomics would take turns.
  bool meets_in_warp(const Node* addition) const {
    if (!mapping_.is_large) return false;
    if (shared_) return !contains(sources_of(addition->args[0]), shared_->counter);
    return mapping_.group == 1 && !varies(module, addition->args[0]) &&
           (!module.grid.empty() || addition->buffer->stride != Stride::dense);
  }

  void write(Node* node) override {
    const Buffer* buffer = node->buffer;
    // Outside the shared loops one thread writes for all.
    const bool by_one = mapping_.group != 1 && !shared_ && arrays_.home_of(buffer) != Home::thread;
    if (by_one) open("if (group.rank() == 0)");
    // A Sum with no dims is the thread's own part of it.
    if (node->op == Op::accumulate && node->number != 0 &&
        !(buffer->role == Role::sum && buffer->dims.empty())) {
      line(format("$0<$1>(&$2, $3);",
                  {meets_in_warp(node) ? "add_together" : "add_atomically", buffer->is_maximum,
                   element(node), encoded(buffer, name(node->args[1]), node->args[1]->type)}));
    } else {
      Printer::write(node);
    }
    if (by_one) close();
  }

  /// Where a stream lies for the steps from `first` on.
  static std::string address_of(const Stream& stream, const Loop& loop) {
    Value start = stream.index == loop.counter
                      ? nullptr
                      : stream.index->args[stream.index->args[0] == loop.counter];
    return format("&$0[i64($1first)]",
                  {buffer_name(stream.buffer), start ? name(start) + " + " : ""});
  }

  void steps(Node* node, const std::string& condition) {
    const Loop& loop = *node->loop;
    open("if (" + condition + ")");
    line("#pragma unroll");
    open("for (int step = 0; step < width; ++step)");
    line(loop.reversed ? "const int k = width - 1 - step;" : "const int k = step;");
    line("const u64 " + name(loop.counter) + " = first + k;");
    shared_ = &loop;
    step(node);
    shared_ = nullptr;
    close();
    close();
  }

  /// Each thread in turn runs its steps, and passes on what they carry.
  void relay(Node* node) {
    const Loop& loop = *node->loop;
    line("#pragma unroll 1");
    open(loop.reversed ? "for (int holder = kGroup - 1; holder >= 0; --holder)"
                       : "for (int holder = 0; holder < kGroup; ++holder)");
    steps(node, "has_steps && group.rank() == holder");
    const auto is_seen_by_others = [&](Node* each) {
      return each->can_fail() ||
             (each->writes() && !arrays_.slices.contains(each->buffer) && !stream_of(each));
    };
    if (any_node(node->body, is_seen_by_others)) line("group.sync();");
    for (const Carried& each : loop.carried) {
      if (each.fold == Fold::none)
        line(format("$0 = group.take($0, holder);", {name(each.result)}));
    }
    close();
  }

  void shared_loop(Node* node) {
    const Loop& loop = *node->loop;
    const bool is_relay = loop.schedule == Schedule::relay;
    if (mapping_.is_exact && (loop.width > 1 || is_relay))
      streams_ = streams_of(module, node, loop.width);
    std::erase_if(streams_, [&](const Stream& each) {
      return arrays_.slices.contains(each.buffer) || arrays_.home_of(each.buffer) == Home::thread;
    });
    for (const Carried& each : loop.carried) define(each.result, name(each.init));
    open("");
    const Texts words = {fits_32_bits(loop.count) ? "u32" : "u64", name(loop.count),
                         std::to_string(std::abs(loop.width))};
    line(format(
        loop.width < 0 ? "const int width = $1 % $2 == 0 ? $2 : 1;" : "constexpr int width = $2;",
        words));
    line(format("const $0 turns = ($0($1) - 1) / (group.size() * width) + 1;", words));
    const bool has_slices =
        any_node(node->body, [&](Node* each) { return arrays_.slices.contains(each->buffer); });
    const bool is_short =
        count_nodes(node->body) < kBriefKernel && !any_node(node->body, &Node::loop);
    line(has_slices ? "#pragma unroll" : is_short ? "#pragma unroll 4" : "#pragma unroll 1");
    open(format("for ($0 done = 0; done < turns; ++done)", words));
    line(format(loop.reversed ? "const $0 turn = turns - 1 - done;" : "const $0 turn = done;",
                words));
    line(format("const $0 first = (turn * group.size() + group.rank()) * width;", words));
    const bool is_even = mapping_.group > 0 && loop.count->is_constant() &&
                         loop.count->number % (int64_t{mapping_.group} * loop.width) == 0;
    line(format(
        is_even ? "constexpr bool has_steps = true;" : "const bool has_steps = first < $0($1);",
        words));
    for (const Stream& each : streams_) {
      line(format("cuda::Pack<$0, width> $1{};",
                  {type_name(stored_type(each.buffer)), pack_name(each)}));
      if (each.loads)
        line(format("if (has_steps) $0.load($1);", {pack_name(each), address_of(each, loop)}));
    }
    if (is_relay) {
      relay(node);
    } else {
      steps(node, "has_steps");
    }
    for (const Stream& each : std::exchange(streams_, {})) {
      if (each.stores)
        line(format("if (has_steps) $0.store($1);", {pack_name(each), address_of(each, loop)}));
    }
    close();
    if (any_node(node->body, [](Node* each) { return each->op == Op::pop; })) help_to_replay();
    reduce(loop);
    close();
  }

  void reduce(const Loop& loop) {
    for (const Carried& each : loop.carried) {
      if (each.fold == Fold::none) continue;
      const std::string own = name(each.result);
      line(format("const auto own_$0 = $0;", {own}));
      if (each.extreme) line(format("if (own_$1 != $1) $0 = 0;", {own, name(each.extreme)}));
      line(format("$0 = group.template reduce<$1>($0);", {own, reduction(each)}));
    }
  }

  bool fits_32_bits(Value value, int64_t least = 0) {
    const Interval range = ranges_.of(value);
    return range.low >= least && range.high < kNarrow;
  }

  /// A GPU has 32-bit registers.
  bool is_narrow(Node* node) {
    const bool divides = node->op == Op::udiv || node->op == Op::urem;
    const auto fits = [&](Value each) {
      return each->type == Type::i64 && fits_32_bits(each, divides ? 0 : -kNarrow);
    };
    if (divides || node->compares_integers()) return all_of(node->args, fits);
    return (node->op == Op::add || node->op == Op::sub || node->op == Op::mul) && fits(node);
  }

  void statement(Node* node) override {
    // The simulator's findings, and a profiler's, name these lines.
    if (const std::size_t colon = node->place.rfind(':'); node->is_access() && colon != ~0UL) {
      line(format("#line $0 $1",
                  {node->place.substr(colon + 1), quoted(node->place.substr(0, colon))}));
    }
    if (is_shared_loop(node)) {
      shared_loop(node);
    } else if (node->op == Op::fail && node->text == kMet) {
      line("if (worker.met) *worker.met = 1;");
    } else if (node->op == Op::barrier) {
      line(mapping_.group == 1 ? "cuda::barrier();" : "group.sync();");
    } else if (node->op == Op::call) {
      line(format("run(run, here, $0);", {node->number}));
    } else if (is_allocation(node) || is_release(node)) {
      call_external(node, is_release(node) ? "release" : "allocate");
    } else if (node->op == Op::external && node->text != "printf") {
      call_external(node, "::" + std::string(node->text));
    } else if (node->op == Op::external) {
      const std::string call = "printf((const char*)" + joined(names(node->args)) + ")";
      define(node, shared_ ? call : "group.rank() == 0 ? " + call + " : 0");
    } else if (node->op == Op::pop) {
      define(node, "tape.template pop<" + type_of(node) + (is_replayed_ ? ">(replay)" : ">()"));
      help_to_replay();
    } else if (is_narrow(node)) {
      const Texts args = {"u32(" + name(node->args[0]) + ")", "u32(" + name(node->args[1]) + ")"};
      const std::string value = expression(node, args, "u32");
      define(node, node->type == Type::i64 && !fits_32_bits(node) ? "i32(" + value + ")" : value);
    } else {
      Printer::statement(node);
    }
  }

  const Mapping& mapping_;
  Ranges ranges_{kLongestExtent};
  const Arrays arrays_;
  const Loop* shared_ = nullptr;  // The shared loop whose step is being printed.
  std::vector<Stream> streams_;   // Of that loop.
  bool is_replayed_ = false;
};

}  // namespace

std::string emit_cuda(const Module& module, const Mapping& mapping, const Texts& params,
                      std::vector<int>& idle, std::string_view stage) {
  return format(
      "#include <ferrule/emitted/cuda.h>\nnamespace ferrule::detail::emitted$0$1 {\n$2}\n",
      {stage.empty() ? "" : "::", stage, CudaPrinter(module, mapping).run(params, idle, stage)});
}

}  // namespace ferrule::compiler
