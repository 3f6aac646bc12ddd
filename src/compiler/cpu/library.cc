// What surrounds the code of a library for the CPU: its data, its memory and its entry.

#include <cmath>

#include "compiler/arrays.h"
#include "compiler/cpu/lanes.h"
#include "compiler/read/read.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kLargestOnStack = 4096, kLargestFrame = 16 << 10;

constexpr std::size_t kMostInlinedMaths = 64;

/// Not `pow`, which has short ways for some constant exponents.
bool is_long_function(std::string_view name) {
  constexpr std::string_view kStems[] = {"sin", "cos", "tan", "exp", "log", "erf", "cbrt", "gamma"};
  return any_of(kStems, [&](auto stem) { return name.find(stem) != name.npos; });
}

class VersionPrinter {
 public:
  VersionPrinter(Module& module, const Version& version, Limits limits,
                 const std::vector<Type>& statics)
      : module_(module), plan_(version.plan), limits_(limits) {
    module.functions = version.functions;
    for (std::size_t slot = 0; slot < statics.size(); ++slot) {
      const char* value = statics[slot] == Type::none ? "static_text(call, $0)"
                          : is_float(statics[slot])   ? "call.statics[$0].real"
                                                      : "call.statics[$0].integer";
      inputs_ += format("[[maybe_unused]] const auto t$0 = " + std::string(value) + ";\n", {slot});
    }
    for (const Node* loop : plan_.loops) {
      const Uniformity shapes(loop, plan_);
      walk(loop->body, [&](Node* node) {
        if (node->is_access() && shapes.is_widened(node->buffer)) widened_.insert(node->buffer);
        if (node->is_access() && shapes.revisits_rows(node)) keep_columns(node);
      });
    }
    for (const Buffer* buffer : buffers_used(module)) add(buffer);
    if (module.has_quarantine) share("Quarantine", "quarantine");
    for (const auto& [op, slot, unused] : module.extents) {
      if (op != 'n') continue;
      extents_ += format("[[maybe_unused]] const i64 e$0 = call.extents[$0];\n", {slot});
      lengths_.push_back(format("e$0", {slot}));
    }
    inputs_ += extents_;
    if (module.functions.size() == 1) return;
    share("CallStack", "stack");
    share("Tape", "tape", "(run)");
  }

  /// A version that is `spare` serves only the rare calls that the other cannot.
  std::string text(const char* name, bool unrolled, bool spare) const {
    std::string text = format("namespace $0 {\n", {name}) + shared_maths();
    if (!plan_.loops.empty())
      text +=
          format("#define FERRULE_LANES $0\n#include <ferrule/emitted/lanes.h>\n", {plan_.lanes});
    const std::string head = "bool function$0(" + joined(params_) + ")";
    const int count = static_cast<int>(module_.functions.size());
    for (int i = 1; i < count; ++i) text += "static " + format(head, {i}) + ";\n";
    walk(module_, [&](Node* node) { text += node->op == Op::external ? declaration(node) : ""; });
    CpuPrinter printer(module_, plan_, unrolled, joined(names_));
    for (int i = 0; i < count; ++i) {
      // Not inlined, as `__restrict` counts only on the parameters of a function that remains.
      text += i == 0 ? "template <bool kGuards, bool kIsHot> " : "";
      text += spare ? "[[clang::optnone]] " : "";
      text += "[[gnu::noinline]] static " + format(head, {i}) + " {\n" + inputs_;
      if (count == 1) text += "Tape tape(run);\n" + on_stack_;
      const Block& body = module_.functions[i].body;
      text += frames_of(body, kLargestFrame) + printer.body(body) + "}\n";
    }
    text +=
        "template <bool kGuards, bool kIsHot> static void launch(const FerruleCall& call, i64 "
        "begin, i64 end) "
        "{\n" +
        inputs_ + "Run run(call);\n";
    if (!sizes_.empty()) text += "if (!run.reserve({" + joined(sizes_) + "})) return;\n";
    text += setup_;
    if (module_.initialiser >= 0) {
      text += format(
          "static const bool is_ready = function$0($1);\n"
          "if (!is_ready) return void(run.fail(\"a global variable's constructor failed\"));\n",
          {module_.initialiser, joined(names_)});
    }
    text += "function0<kGuards, kIsHot>(" + joined(names_) + ");\n}\n";
    // The runtime also asks this of a call that has only its shapes.
    return text + format("static bool suits(const FerruleCall& call) {\n$0return $1;\n}\n}\n",
                         {extents_, suitability()});
  }

 private:
  /// Where there are many calls of long functions, hides those with ones that are not inlined.
  std::string shared_maths() const {
    Texts calls;
    walk(module_, [&](Node* node) {
      if (node->op == Op::maths && is_long_function(node->text)) calls.emplace_back(node->text);
    });
    if (calls.size() <= kMostInlinedMaths) return "";
    std::string text = "namespace maths {\nusing namespace emitted::maths;\n";
    for (const std::string& name : std::set(calls.begin(), calls.end())) {
      text += format(
          "[[gnu::noinline]] static auto $0(auto... x) { return emitted::maths::$0(x...); }\n",
          {name});
    }
    return text + "}\n";
  }

  void pass(const std::string& type, const std::string& name, const std::string& value) {
    if (contains(names_, name)) return;
    params_.push_back(type + "* __restrict " + name);
    names_.push_back(name);
    setup_ += format("const auto $0 = static_cast<$1*>($2);\n", {name, type, value});
  }

  /// Makes one object for all the functions.
  void share(const std::string& type, const std::string& name, const char* arguments = "") {
    params_.push_back(type + "& " + name);
    names_.push_back(name);
    setup_ += type + " " + name + arguments + ";\n";
  }

  void keep_columns(const Node* load) {
    const std::string type = "KeptColumns<" + type_name(stored_type(load->buffer)) + ">";
    sizes_.push_back("sizeof(" + type + ")");
    pass(type, "k" + std::to_string(load->id), "run.next_array(" + sizes_.back() + ")");
    setup_ += names_.back() + "->clear();\n";
  }

  void add(const Buffer* buffer) {
    const std::string type = type_name(stored_type(buffer));
    std::string name = buffer_name(buffer), size = size_of(module_, *buffer);
    if (buffer->space == Space::sparse) share("Sparse<" + type + ">", name);
    if (buffer->name == kMailbox) share("std::type_identity_t<u64[" + size + " / 8]>", name);
    if (buffer->space == Space::argument) {
      const std::string slot = std::to_string(buffer->slot);
      pass((buffer->role == Role::in ? "const " : "") + type, name, "call.data[" + slot + "]");
      const std::string pitch = buffer->stride == Stride::any ? "call.strides[" + slot + "]" : size;
      lengths_.push_back(
          format("most<i64>($0, $1) * $2", {size, pitch, buffer->parts * buffer->unit}));
      if (!plan_.staged.contains(buffer)) return;
      name = staged_name(buffer);
      size = size_of(module_, buffer->row());
    } else if (buffer->space != Space::local) {
      return;
    }
    const int lanes = widened_.contains(buffer) ? plan_.lanes : 1;
    const int64_t bytes = int64_t{lanes} * bytes_of(stored_type(buffer));
    const auto fixed = fixed_size(module_, buffer->row());
    if (fixed && *fixed * bytes <= kLargestOnStack && module_.functions.size() == 1) {
      on_stack_ +=
          format("alignas(64) $0 $1[$2];\n", {type, name, std::max<int64_t>(*fixed, 1) * lanes});
      return;
    }
    sizes_.push_back(size + " * " + std::to_string(bytes));
    pass(type, name, "run.next_array(" + sizes_.back() + ")");
    if (lanes > 1) copied_ += " + " + sizes_.back();
    lengths_.push_back(size);
  }

  /// Whether a call has enough invocations side by side, and arrays that are short enough.
  std::string suitability() const {
    if (!plan_.invocations) return "true";
    const bool has_index = !module_.grid.empty();
    std::string test =
        format("$0 >= $1 && $2 <= $3",
               {has_index ? extent_of(module_, module_.grid.back()) : "call.batch[0]",
                plan_.is_long ? 0 : limits_.narrowest, copied_, limits_.most_copied});
    for (const std::string& each : lengths_)  // A gang of members spans the arrays of them all.
      test += format(" && $0 < $1", {each, kLongestForLanes / (has_index ? 1 : plan_.lanes)});
    return test;
  }

  static std::string declaration(const Node* call) {
    Texts types = mapped(call->args, [](Value arg) { return type_name(arg->type); });
    if (call->number > 0) {
      types.resize(call->number);
      types.emplace_back("...");
    }
    return format("$0 external$1($2) asm($3);\n",
                  {type_name(call->type), call->id, joined(types), quoted(call->text)});
  }

  const Module& module_;
  const Plan& plan_;
  Limits limits_;
  std::set<const Buffer*> widened_;
  Texts params_ = {"const FerruleCall& call", "Run& run", "i64 begin", "i64 end"};
  Texts names_ = {"call", "run", "begin", "end"};
  Texts sizes_, lengths_;
  std::string copied_ = "0";  // The bytes of the arrays of which each lane has its own.
  std::string extents_, inputs_, on_stack_, setup_;
};

std::string data(const std::set<Buffer*, ById>& buffers) {
  std::string text, links;
  for (const Buffer* each : buffers) {
    const std::string name = buffer_name(each);
    if (each->space == Space::constant) text += "alignas(64) static " + constant_table(each) + "\n";
    if (each->space != Space::global || each->name == kMailbox) continue;
    text += each->is_external
                ? format("extern __attribute__((visibility(\"default\"))) char $0[] asm($1);\n",
                         {name, quoted(each->name)})
                : format("static $0 $1\n",
                         {each->per_thread ? "thread_local" : "", global_bytes(each)});
    for (const auto& [offset, target] : each->links) {
      links += format("store_raw(u64($0) + $1, load_raw<u64>(u64($0) + $1) + u64($2));\n",
                      {name, offset, buffer_name(target)});
    }
  }
  return links.empty() ? text
                       : text + "[[gnu::constructor]] static void link() {\n" + links + "}\n";
}

}  // namespace

std::string emit_cpu(Module& module, const Version& in_turn, const Version* ganged,
                     const Limits& limits, bool unrolled, const std::vector<Type>& statics,
                     std::string_view stage) {
  std::set<Buffer*, ById> buffers;
  std::string versions;
  for (const Version* version : {&in_turn, ganged}) {
    if (!version) continue;
    const bool is_main = version == ganged || !ganged;
    versions += VersionPrinter(module, *version, limits, statics)
                    .text(version == ganged ? "ganged" : "in_turn", unrolled && is_main,
                          !is_main && ganged->plan.is_long);
    buffers.merge(buffers_used(module));
  }
  const bool is_general = module.has_quarantine || any_of(buffers, &Buffer::is_in_raw_memory) ||
                          std::ranges::count(buffers, Space::sparse, &Buffer::space) > 0;
  const auto launch = [&](const char* options) {
    return format(ganged
                      ? "FERRULE_RUN($1, ganged::suits(*call) ? ganged::launch<$0>(*call, begin, "
                        "end) : in_turn::launch<true, true>(*call, begin, end))"
                      : "FERRULE_RUN($1, in_turn::launch<$0>(*call, begin, end))",
                  {options, module.alone.empty() ? "" : "const std::lock_guard lock(alone);"});
  };
  const Plan& plan = (ganged ? *ganged : in_turn).plan;
  const bool hurries =
      unrolled && !plan.is_long && !is_general && stage.empty() && pays_to_hurry(module);
  const bool is_entry = stage.empty() || stage == "whole";
  if (is_entry && ganged && !in_turn.plan.is_brief())
    versions += "FERRULE_RUNS_IN_TURN { return !ganged::suits(*call); }\n";
  return format(
      "#include <ferrule/emitted/cpu.h>\n$0namespace ferrule::detail::emitted$8 {\n$1$2"
      "FERRULE_ENTRY($9) = {FERRULE_ABI_VERSION, $3, nullptr, nullptr, $4, $5, $6, $7};\n}\n",
      {is_general ? "#include <ferrule/emitted/general.h>\n" : "", data(buffers), versions,
       launch(hurries ? "true, false" : "true, true"), quoted(self_cleared(module)),
       quoted(marks(module, 0, "01", std::mem_fn(&Buffer::is_exclusive))),
       hurries ? launch("false, true") : "nullptr",
       std::llround(std::min(plan.cost / module.folded, 1e12)),
       stage.empty() ? "" : "::" + std::string(stage), is_entry ? "entry" : stage});
}

}  // namespace ferrule::compiler
