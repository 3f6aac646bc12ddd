// Nests each function's blocks along its tree of dominators, so that no code is copied. A phi
// becomes a `select` on the paths that lead to it from its dominator.

#include "compiler/read/read.h"

#include "compiler/ir/rewriter.h"
#include "compiler/read/arithmetic.h"
#include "compiler/read/flow.h"
#include "compiler/read/instructions.h"

namespace ferrule::compiler {
namespace {

using llvm::Edge;
using llvm::Instruction;
using llvm::Region;

constexpr std::string_view kPrinting[] = {"printf",  "fprintf", "puts",   "fputs",
                                          "putchar", "fputc",   "fwrite", "fflush"};

class FunctionReader {
 public:
  FunctionReader(const llvm::Function& function, llvm::Instructions& instructions, Builder& builder)
      : instructions(instructions), function_(function), flow_(function), b(builder) {}

  void run() { part(flow_.body, 0); }

 private:
  /// Whether the edge is taken, given that the part `from` of the region runs.
  Value taken(const Region& region, const Edge& edge, int from) {
    Value test = leaves_.contains(edge) ? leaves_[edge] : b.truth(false);
    for (int i = region.part_of.at(edge.from); i != from; i = region.parts[i].dominator) {
      const auto runs = runs_.find(&region.parts[i]);
      test = b.both(runs == runs_.end() ? b.truth(false) : runs->second, test);
    }
    return test;
  }

  Value any_taken(const Region& region, const std::vector<Edge>& edges, int from) {
    Value any = b.truth(false);
    for (const Edge& edge : edges) any = b.either(any, taken(region, edge, from));
    return any;
  }

  Values incoming(const Instruction& phi, int from) {
    if (!phi.fault.empty()) throw Refusal(phi.fault, phi.place);
    const auto found = std::ranges::find(phi.labels, function_.blocks[from].name);
    return instructions.value(phi.operands.at(found - phi.labels.begin()));
  }

  /// The value of a phi, given that one of `edges` was taken.
  Values joined(const Instruction& phi, const Region& region, const std::vector<Edge>& edges,
                int from) {
    const auto all = mapped(edges, [&](const Edge& edge) { return incoming(phi, edge.from); });
    // The most common value needs no test.
    std::size_t usual = all.size() - 1;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (std::ranges::count(all, all[i]) > std::ranges::count(all, all[usual])) usual = i;
    }
    Values values = all.at(usual);
    for (std::size_t edge = all.size(); edge-- > 0;) {
      if (all[edge] == all[usual]) continue;
      Value test = taken(region, edges[edge], from);
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = b.select(test, all[edge][i], values[i]);
      }
    }
    return values;
  }

  std::vector<const Instruction*> phis(int block) const {
    std::vector<const Instruction*> found;
    for (const Instruction& each : function_.blocks[block].instructions) {
      if (each.opcode == "phi") found.push_back(&each);
    }
    return found;
  }

  void part(const Region& region, int number) {
    const Region::Part& own = region.parts[number];
    std::vector<Values> entering;
    for (const Instruction* phi : number > 0 ? phis(own.block) : decltype(phis(0))()) {
      entering.push_back(joined(*phi, region, own.entries, own.dominator));
      instructions.define(phi->name, entering.back());
    }
    if (own.loop) {
      loop(*own.loop, entering);
    } else {
      block(own.block);
    }
    for (const int next : own.dominated) {
      const Region::Part& inner = region.parts[next];
      Value runs = inner.always ? b.truth(true) : any_taken(region, inner.entries, number);
      runs_[&inner] = runs;
      b.when(runs, [&] { part(region, next); });
    }
  }

  void loop(const Region& body, std::vector<Values> params) {
    const int header = body.parts[0].block;
    const auto carried = phis(header);
    place(function_.blocks[body.repeats.at(0).from].instructions.back());
    Node* node = b.open_loop(nullptr);
    for (std::size_t i = 0; i < carried.size(); ++i) {
      for (Value& each : params.at(i)) each = b.carry(node, each);
      instructions.define(carried[i]->name, params[i]);
    }
    part(body, 0);
    for (std::size_t i = 0; i < carried.size(); ++i) {
      const Values next = joined(*carried[i], body, body.repeats, 0);
      for (std::size_t j = 0; j < next.size(); ++j) carried_of(params[i][j]).next = next[j];
    }
    node->loop->again = any_taken(body, body.repeats, 0);
    for (const Edge& exit : body.exits) {
      leaves_[exit] = body.exits.size() == 1 ? b.truth(true) : taken(body, exit, 0);
    }
    b.close_loop();
  }

  void place(const Instruction& instruction) {
    if (!instruction.place.empty()) b.place = b.module.intern(instruction.place);
  }

  void read(const Instruction& instruction) {
    place(instruction);
    const std::string& opcode = instruction.opcode;
    if (opcode == "ret" && !instruction.operands.empty()) {
      instructions.send(instructions.value(instruction.operands[0]));
    }
    const bool is_control = opcode == "phi" || opcode == "br" || opcode == "switch" ||
                            opcode == "ret" || opcode == "unreachable";
    if (!is_control || !instruction.fault.empty()) instructions.read(instruction);
  }

  void block(int number) {
    if (flow_.is_doomed[number]) return doomed({-1, number});
    for (const Instruction& each : function_.blocks[number].instructions) read(each);
    const Instruction& last = function_.blocks[number].instructions.back();
    std::map<int, Value> tests;
    const auto add = [&](std::size_t label, Value test) {
      Value& known = tests[flow_.numbers.at(last.labels.at(label))];
      known = known ? b.either(known, test) : test;
    };
    Value otherwise = b.truth(true);
    if (last.opcode == "br" && !last.operands.empty()) {
      otherwise = instructions.scalar(last.operands[0]);
      add(1, b.negate(otherwise));
    }
    for (std::size_t i = 1; last.opcode == "switch" && i < last.operands.size(); ++i) {
      const auto side = [&](std::size_t at) { return instructions.scalar(last.operands[at]); };
      Value is_case = llvm::compare_integers(b, "eq", *last.operands[0].type, side(0), side(i));
      otherwise = b.both(otherwise, b.negate(is_case));
      add(i, is_case);
    }
    if (!last.labels.empty()) add(0, otherwise);
    for (const auto& [to, test] : tests) {
      const Edge edge{number, to};
      if (flow_.is_doomed[to]) b.when(test, [&] { doomed(edge); });
      leaves_[edge] = flow_.successors[number].size() == 1 ? b.truth(true) : test;
    }
  }

  /// Follows an edge to the failure that it leads to.
  void doomed(Edge edge) {
    for (;;) {
      const std::vector<Instruction>& all = function_.blocks[edge.to].instructions;
      for (const Instruction& each : all) {
        place(each);
        if (each.opcode == "phi") instructions.define(each.name, incoming(each, edge.from));
        if (instructions.read_failure(each, all)) return;
        read(each);
        if (!each.operands.empty() && each.operands.back().name == "ferrule.fail") return;
      }
      if (all.back().labels.empty()) break;
      edge = {edge.to, flow_.numbers.at(all.back().labels[0])};
    }
    b.fail("the kernel did what C++ leaves undefined" +
           (b.place.empty() ? "" : ", at or after " + std::string(b.place)));
  }

  llvm::Instructions& instructions;
  const llvm::Function& function_;
  llvm::Flow flow_;
  Builder& b;
  /// Whether an edge is taken, given that its block runs, or the last loop read that it leaves.
  std::map<Edge, Value> leaves_;
  std::map<const Region::Part*, Value> runs_;
};

/// A call through a pointer becomes a choice among all the functions. A derivative runs after its
/// kernel, and does not print again.
void settle_calls(Module& module) {
  const std::vector<int> uses = count_uses(module);
  bool has_foreign_memory = false;
  walk(module, [&](Node* node) {
    const bool is_given =
        node->op == Op::external && node->type == Type::i64 && node->text != "__dynamic_cast";
    const bool is_variable = node->buffer && node->buffer->is_external;
    has_foreign_memory |= node->op == Op::forge || (is_given && !is_allocation(node)) ||
                          (is_variable && !node->buffer->name.starts_with("_ZT"));
  });
  Rewriter r(module);
  r.run([&, &b = r.b](Node* node) -> Value {
    if (node->op != Op::external) return r.copy(node);
    const bool only_prints = contains(kPrinting, node->text) && uses[node->id] == 0;
    if (only_prints && module.route != Route::general) return nullptr;
    if (!node->text.empty()) return r.copy(node);
    if (module.route == Route::general && has_foreign_memory)
      throw Refusal("it calls through a pointer, to code that may be a library's", node->place);
    Value is_known = b.truth(false);
    for (int number = 1; number < std::ssize(module.functions); ++number) {
      Value is_it = b.equal(r.get(node->args[0]), llvm::Symbols::pointer_to(number));
      b.when(is_it, [&] { b.make(Op::call, Type::none, {}, number); });
      is_known = b.either(is_known, is_it);
    }
    b.fail_if(b.negate(is_known),
              "the kernel calls through a pointer" + b.here() +
                  " to code that Ferrule cannot see; put its definition in the source");
    return nullptr;
  });
}

/// A function of a library, such as `sin`, whose address is taken.
void read_declaration(const llvm::Function& function, llvm::Symbols& symbols, Builder& b) {
  if (function.params.empty()) {
    if (b.module.route == Route::general)
      throw Refusal("it takes the address of " + llvm::demangled(function.name));
    return b.fail("the derivative calls " + llvm::demangled(function.name) +
                  " through a pointer, and Ferrule cannot see its code");
  }
  const llvm::Type* type = function.params[0].type;
  Instruction call{.name = "result", .opcode = "call", .type = type, .operands = function.params};
  call.operands.push_back({llvm::Operand::Kind::global, type, function.name});
  llvm::Instructions instructions(b, symbols, Space::frame);
  instructions.receive(function.params);
  instructions.read(call);
  instructions.send(instructions.value({llvm::Operand::Kind::local, type, call.name}));
}

void read_function(const llvm::Function& function, llvm::Symbols& symbols, Builder& b,
                   const std::vector<Buffer*>* arrays) {
  if (function.blocks.empty()) return read_declaration(function, symbols, b);
  llvm::Instructions instructions(b, symbols, arrays ? Space::local : Space::frame);
  FunctionReader reader(function, instructions, b);
  for (int axis = 0; arrays && axis < std::ssize(b.module.grid); ++axis) b.coordinate(axis);
  if (!arrays) instructions.receive(function.params);
  for (std::size_t i = 0; arrays && i < arrays->size(); ++i) {
    instructions.define(function.params.at(i).name, {b.address((*arrays)[i])});
  }
  instructions.enter(function);
  reader.run();
  instructions.leave();
}

void read_unit(const llvm::Unit& unit, const std::vector<Buffer*>& arrays, Builder& b) {
  llvm::Symbols symbols(unit, b.module);
  const llvm::Function* entry = symbols.find("ferrule_invocation");
  if (!entry) throw Refusal("LLVM's text lacks the kernel");
  symbols.number(*entry);
  const auto constructors = unit.globals.find("llvm.global_ctors");
  std::vector<int> initialisers;
  for (std::size_t i = 0; i < symbols.functions.size(); ++i) {
    read_function(*symbols.functions[i], symbols, b, i == 0 ? &arrays : nullptr);
    b.module.functions.push_back({llvm::demangled(symbols.functions[i]->name), b.finish()});
    if (!symbols.has_variables || constructors == unit.globals.end() || !initialisers.empty())
      continue;
    for (const llvm::Operand& each : constructors->second.value.parts) {
      const llvm::Function* function = symbols.find(each.parts.at(1).name);
      if (function) initialisers.push_back(symbols.number(*function));
    }
  }
  // A library could not call what stands for a function here.
  walk(b.module, [&](Node* node) {
    if (node->op != Op::external || node->number != kReachesMemory ||
        !symbols.has_function_pointers || b.module.route == Route::survey)
      return;
    throw Refusal("it calls " + llvm::demangled(std::string(node->text)) +
                      ", whose code Ferrule cannot see, and which may call back",
                  node->place);
  });
  if (b.module.route >= Route::general) settle_calls(b.module);
  if (initialisers.empty()) return;
  for (const int number : initialisers) b.make(Op::call, Type::none, {}, number);
  b.module.initialiser = static_cast<int>(b.module.functions.size());
  b.module.functions.push_back({"initialiser", b.finish()});
}

}  // namespace

Buffer& mailbox_of(Module& module, int64_t bytes) {
  const auto found = std::ranges::find(module.buffers, kMailbox, &Buffer::name);
  const Buffer first{.name = std::string(kMailbox), .space = Space::global, .per_thread = true};
  Buffer& mailbox = found == module.buffers.end() ? *module.add(first) : *found;
  mailbox.count = std::max(mailbox.count, bytes);
  mailbox.bytes.resize(mailbox.count);
  return mailbox;
}

bool varies_by_build(std::string_view text) {
  const auto is_called = [&](auto name) {
    return text.find("@" + std::string(name) + "(") != text.npos;
  };
  return text.ends_with("@ferrule.next_pass") || any_of(kPrinting, is_called);
}

void read(Module& module, std::string_view text, const std::vector<Buffer*>& arrays) {
  llvm::Unit unit;
  llvm::parse(text, unit);
  Builder b(module);
  try {
    read_unit(unit, arrays, b);
    verify(module);
  } catch (Refusal& refusal) {
    if (refusal.place.empty()) refusal.place = b.place;
    throw;
  } catch (const std::logic_error& error) {
    throw Refusal(std::string("LLVM's text for it is not well formed: ") + error.what(), b.place);
  }
}

}  // namespace ferrule::compiler
