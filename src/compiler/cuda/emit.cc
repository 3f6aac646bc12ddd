// Prints an invocation as a struct, with its arrays, in the words of ferrule/emitted/cuda.h.

#include "compiler/cuda/statements.h"

namespace ferrule::compiler {
namespace {

class InvocationPrinter : public StatementPrinter {
 public:
  using StatementPrinter::StatementPrinter;

  std::string run(const Texts& params, std::vector<int>& idle, std::string_view stage) {
    for (const Buffer* each : buffers_) {
      if (each->space == Space::constant) line("static __device__ " + constant_table(each));
    }
    open("struct Invocation : glue::Launched");
    describe(params, idle);
    if (stage == "turns") line("static constexpr bool kOnlyIfMet = true;");
    line("cuda::Group<kGroup> group;");
    for (const Buffer* each : buffers_) {
      if (mapping_.kept.contains(each)) declare_own(each);
    }
    method("start", {}, [&] {
      for (const Buffer* each : mapping_.added_in_block) line(block_sum(each) + "::clear();");
      if (!mapping_.added_in_block.empty()) line("cuda::barrier();");
    });
    method("call", params, [&] { invocation(); });
    method("finish", params, [&] { hand_over(); });
    close(";");
    return take_text();
  }

 private:
  bool has_any(Space space) const {
    return std::ranges::count(buffers_, space, &Buffer::space) > 0;
  }

  bool uses_tape() const {
    const auto is_on_it = [&](const Buffer* each) { return home_of(each) == Home::workspace; };
    return has_any(Space::tape) || has_any(Space::sparse) || any_of(buffers_, is_on_it);
  }

  void describe(const Texts& params, std::vector<int>& idle) {
    std::string untouched(params.size(), '0');
    for (const Buffer& each : module.buffers) {
      if (each.slot >= 0 && each.role == Role::scratch) untouched[each.slot] = '1';
    }
    for (const Buffer* each : buffers_) {
      if (each->space == Space::argument) untouched[each->slot] = '0';
    }
    if (mapping_.tape >= 0 && !uses_tape()) untouched[mapping_.tape] = '1';
    for (int slot = 0; slot < std::ssize(untouched); ++slot) {
      if (untouched[slot] == '1') idle.push_back(slot);
    }
    for (const Buffer* each : mapping_.written_in_full) untouched[each->slot] = '1';
    line(format("static constexpr bool kIsCompiled = true, kIsSingle = $0, kIsBrief = $1;",
                {mapping_.is_single, count_nodes(module.functions[0].body) <= kBriefKernel}));
    line(format("static constexpr int kGroup = $0, kBlock = $1, kTape = $2, kResident = $3;",
                {mapping_.group, mapping_.block, mapping_.tape, mapping_.resident}));
    line("static constexpr std::string_view kUntouched = " + quoted(untouched) + ";");
  }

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
    const std::string sharers = has_any(Space::sparse) ? "32" : "kGroup";
    if (uses_tape())
      line(format("Tape<kGroup, $1> tape(p$0.data(), p$0.size(), worker);",
                  {mapping_.tape, sharers}));
    std::set<std::string> names;
    for (const Buffer* each : buffers_) {
      if (!mapping_.kept.contains(each) && names.insert(buffer_name(each)).second)
        declare_buffer(each);
    }
    if (has_any(Space::tape)) line("tape.start(group.rank(), group.size());");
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

  void declare_locals_of(const Block& body) {
    for (const auto& [each, sites] : sites_of(body)) {
      const bool is_threads = home_of(each) == Home::thread || home_of(each) == Home::slices;
      if (is_threads && each->space == Space::local && !mapping_.kept.contains(each))
        declare_own(each);
    }
    declare_escaping(body);
    block(body);
  }

  void declare_own(const Buffer* buffer) {
    const bool is_sliced = slices_.contains(buffer);
    const int64_t count = is_sliced ? steps_per_thread(*slices_[buffer], mapping_.group)
                                    : std::max<int64_t>(*fixed_size(module, *buffer), 1);
    const bool fits = count * bytes_of(buffer->type) <= kLargestLocal;
    line(format("$0 $1[$2]$3;",
                {type_name(stored_type(buffer)), array_name(buffer), fits ? count : 1,
                 is_sliced || mapping_.kept.contains(buffer) ? " = {}" : ""}));
    if (!fits) line("fail(\"a local array is too large for a GPU's thread; make it a Scratch\");");
  }

  std::string block_sum(const Buffer* buffer) const {
    return format("BlockSum<$0, $1, $2, $3>", {buffer->is_maximum, type_name(stored_type(buffer)),
                                               *fixed_size(module, *buffer), buffer->id});
  }

  static std::string argument(const Buffer* buffer) {
    return format(
        "reinterpret_cast<$0$1*>(data_of(p$2))",
        {buffer->role == Role::in ? "const " : "", type_name(stored_type(buffer)), buffer->slot});
  }

  void declare_buffer(const Buffer* buffer) {
    const std::string type = type_name(stored_type(buffer));
    const bool is_long_scratch = buffer->is_argument(Role::scratch) && !buffer->dims.empty();
    std::string value;
    if (mapping_.added_in_block.contains(buffer)) {
      value = block_sum(buffer) + "::data()";
    } else if (mapping_.group == 1 && is_long_scratch) {
      value = format("interleaved($0, $1 * $2, worker)",
                     {argument(buffer), size_of(module, *buffer), buffer->parts});
    } else if (buffer->space == Space::argument) {
      value = argument(buffer);
    } else if (buffer->space == Space::sparse) {
      return line(format("Sparse<$0, decltype(tape)> $1(tape);", {type, buffer_name(buffer)}));
    } else if (home_of(buffer) == Home::block) {
      value =
          format("of_group<$0, $1, $2, $3>()", {type, *fixed_size(module, *buffer), buffer->id,
                                                mapping_.group > 1 ? "kGroup, kBlock" : "1, 1"});
    } else if (home_of(buffer) == Home::workspace) {
      value = format("tape.template take<$0>($1)", {type, size_of(module, *buffer)});
    } else {
      return;
    }
    line("const auto " + buffer_name(buffer) + " = " + value + ";");
  }

  void hand_over() {
    for (const Buffer* each : buffers_) {
      if (!mapping_.kept.contains(each) || each->space != Space::argument) continue;
      const bool is_in_block = mapping_.added_in_block.contains(each);
      line(format("add_slice<$4, $0>(group, $1, $2, $3);",
                  {slices_[each]->width, array_name(each), name(slices_[each]->count),
                   is_in_block ? block_sum(each) + "::data()" : argument(each), each->is_maximum}));
    }
    if (!mapping_.added_in_block.empty()) line("cuda::barrier();");
    for (const Buffer* each : mapping_.added_in_block)
      line(block_sum(each) + "::add_to(" + argument(each) + ");");
  }

  const std::set<Buffer*, ById> buffers_ = buffers_used(module);
};

}  // namespace

std::string emit_cuda(const Module& module, const Mapping& mapping, const Texts& params,
                      std::vector<int>& idle, std::string_view stage) {
  return format(
      "#include <ferrule/emitted/cuda.h>\nnamespace ferrule::detail::emitted$0$1 {\n$2}\n",
      {stage.empty() ? "" : "::", stage,
       InvocationPrinter(module, mapping).run(params, idle, stage)});
}

}  // namespace ferrule::compiler
