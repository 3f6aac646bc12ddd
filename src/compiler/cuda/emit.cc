// Prints an invocation for a thread or for a block.

#include <algorithm>

#include "compiler/cuda/cuda.h"
#include "compiler/emit/printer.h"

namespace ferrule::compiler {
namespace {

// A kernel's static shared memory, less what its reductions take.
constexpr int64_t kSharedBytes = (48 << 10) - 1024;
constexpr int64_t kLargestPerThread = 4096, kLocalBytes = 256 << 10;

class CudaPrinter : public Printer {
 public:
  CudaPrinter(const Module& module, bool has_block, int tape)
      : Printer(module), has_block_(has_block), tape_(tape) {}

  DeviceCode run(const Texts& params) {
    const auto buffers = buffers_used(module);
    for (const Buffer* each : buffers) {
      if (each->space == Space::constant) line("static __device__ " + constant_table(each));
    }
    Texts types, declared;
    for (const std::string& each : params) {
      types.push_back("class T" + each);
      declared.push_back(format("[[maybe_unused]] T$0& $0", {each}));
    }
    line("template <" + joined(types) + ">");
    open("FERRULE_FORCE_INLINE void invocation(" + joined(declared) + ")");
    line("#if defined(__CUDA_ARCH__)");
    if (tape_ >= 0) line(format("Tape tape(p$0.data(), p$0.size());", {std::to_string(tape_)}));
    std::set<std::string> names;
    for (const Buffer* each : buffers) {
      if (names.insert(buffer_name(each)).second) declare_buffer(each);
    }
    if (std::ranges::count(buffers, Space::tape, &Buffer::space) > 0) {
      takes_tape_ = true;
      line(has_block_ ? "tape.start(threadIdx.x, blockDim.x);" : "tape.start(0, 1);");
    }
    declare_escaping(module.functions[0].body);
    block(module.functions[0].body);
    line("#endif");
    close();
    return {take_text(), takes_tape_};
  }

 private:
  void declare_buffer(const Buffer* buffer) {
    const Texts words = {type_name(stored_type(buffer)), buffer_name(buffer)};
    if (buffer->space == Space::argument) {
      line(format("const auto $1 = reinterpret_cast<$2$0*>(data_of(p$3));",
                  {words[0], words[1], buffer->role == Role::in ? "const " : "",
                   std::to_string(buffer->slot)}));
    }
    if (buffer->space == Space::sparse) {
      takes_tape_ = true;
      line(format("Sparse<$0> $1(tape);", words));
    }
    if (buffer->space != Space::local) return;
    const auto fixed = fixed_size(module, *buffer);
    const std::string count = std::to_string(std::max<int64_t>(fixed.value_or(1), 1));
    const int64_t bytes = fixed.value_or(0) * bytes_of(buffer->type);
    const bool may_spill = tape_ >= 0 && (!has_block_ || buffer->is_shared);
    if (fixed && buffer->is_shared && shared_bytes_ + bytes <= kSharedBytes) {
      shared_bytes_ += bytes + 16;
      line(format("$0* const $1 = cuda::shared_memory<$0, $2, $3>();",
                  {words[0], words[1], count, std::to_string(buffer->id)}));
    } else if (fixed && !buffer->is_shared && !may_spill && bytes > kLocalBytes) {
      line(format("$0 $1[1];", words));
      line("fail(\"a local array is too large for a GPU's thread; make it a Scratch\");");
    } else if (fixed && !buffer->is_shared && bytes <= kLocalBytes &&
               (bytes <= kLargestPerThread || !may_spill || buffer->dims.empty())) {
      line(format("$0 $1[$2];", {words[0], words[1], count}));
    } else if (may_spill) {
      takes_tape_ = true;
      line(format("$0* const $1 = tape.take<$0>($2);",
                  {words[0], words[1], size_of(module, *buffer)}));
    } else {
      throw Refusal("its tiles take all of a block's shared memory", "");
    }
  }

  std::string leave(const std::string& report) const override { return report + ";"; }

  void push(const Block& pushes) override {
    for (const Node* each : pushes) line("tape.push(" + name(each->args[0]) + ");");
  }

  void write(Node* node) override {
    const Buffer* buffer = node->buffer;
    const bool is_sum = buffer->space == Space::argument && buffer->role == Role::sum;
    // Outside a Team's loops one thread writes for all, once they have read the old value.
    const bool by_one = has_block_ && !in_team_ && buffer->is_shared;
    if (by_one && !is_sum) line("cuda::barrier();");
    if (by_one) open("if (threadIdx.x == 0)");
    // A Sum with no dims is the thread's own part of it.
    if (is_sum ? !buffer->dims.empty() : node->number != 0) {
      line(format("add_atomically(&$0, $1);",
                  {element(node), encoded(buffer, name(node->args[1]), node->args[1]->type)}));
    } else {
      Printer::write(node);
    }
    if (by_one) close();
    if (by_one && !is_sum) line("cuda::barrier();");
  }

  void team_loop(Node* node) {
    const Loop& loop = *node->loop;
    for (const Carried& each : loop.carried) define(each.result, name(each.init));
    line("cuda::barrier();");
    line("#pragma unroll 4");
    open(format(loop.reversed ? "for (u64 $0 = last_step($1); sign($0) >= 0; $0 -= blockDim.x)"
                              : "for (u64 $0 = threadIdx.x; sign($0) < sign($1); $0 += blockDim.x)",
                {name(loop.counter), name(loop.count)}));
    in_team_ = true;
    declare_escaping(node->body);
    block(node->body);
    in_team_ = false;
    for (const Carried* each : in_update_order(loop))
      line(name(each->result) + " = " + folded(*each, name) + ";");
    close();
    if (loop.carried.empty()) return line("cuda::barrier();");
    open("");
    for (const Carried& each : loop.carried) {
      const std::string own = name(each.result);
      line(format("const auto own_$0 = $0;", {own}));
      if (each.extreme) line(format("if (own_$1 != $1) $0 = 0;", {own, name(each.extreme)}));
      if (&each != &loop.carried[0]) line("cuda::barrier();");
      const char* kind = each.fold == Fold::min   ? "Least"
                         : each.fold == Fold::max ? "Most"
                                                  : "Plus";
      line(format("$0 = cuda::reduce_block<$1>($0);", {own, kind}));
    }
    close();
  }

  void statement(Node* node) override {
    // The simulator's findings, and a profiler's, name these lines.
    if (const std::size_t colon = node->place.rfind(':'); node->is_access() && colon != ~0UL) {
      line(format("#line $0 $1", {std::string(node->place.substr(colon + 1)),
                                  quoted(node->place.substr(0, colon))}));
    }
    const bool is_team = node->loop && node->loop->schedule == Schedule::team && !in_team_;
    return is_team ? team_loop(node) : Printer::statement(node);
  }

  bool has_block_, in_team_ = false, takes_tape_ = false;
  int tape_;
  int64_t shared_bytes_ = 0;
};

}  // namespace

DeviceCode emit_cuda(const Module& module, const Texts& params, bool has_block, int tape) {
  DeviceCode code = CudaPrinter(module, has_block, tape).run(params);
  code.text = "#include <ferrule/emitted/cuda.h>\nnamespace ferrule::detail::emitted {\n" +
              code.text + "}\n";
  return code;
}

}  // namespace ferrule::compiler
