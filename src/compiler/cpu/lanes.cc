#include "compiler/cpu/lanes.h"

namespace ferrule::compiler {
namespace {

// Past this many nodes, the code for whole gangs and for the last one is the same.
constexpr int kLargestUnrolled = 600, kLargestRepeated = 60;
constexpr int kLongestUnguarded = 24;

/// Whether it is a loop that stores zeros side by side in a sparse buffer, and does nothing else.
bool only_clears_cells(const Node* node) {
  if (!node->loop || !node->loop->count || !node->loop->carried.empty() || node->body.empty())
    return false;
  const Node* store = node->body.back();
  if (store->op != Op::store || store->buffer->space != Space::sparse) return false;
  Linear index = Linear::of(store->args[0]);
  const auto is_plain = [&](Node* each) { return each == store || each->op == Op::add; };
  return store->args[1]->is_zero() && index.take(node->loop->counter) == 1 &&
         index.is_invariant_in(node) && all_of(node->body, is_plain);
}

}  // namespace

std::string CpuPrinter::body(const Block& nodes) {
  scope(nodes);
  line("return true;");
  return take_text();
}

bool CpuPrinter::fits(Value value) const {
  return value->type == Type::i64 && ranges_.of(value).fits(Type::i32);
}

std::string CpuPrinter::type_of(Value value) const {
  if (!shape(value).is_varying()) return type_name(value->type);
  if (value->type == Type::boolean) return "Mask";
  return "V<" + type_name(is_narrow(value) ? Type::i32 : value->type) + ">";
}

void CpuPrinter::declare(Value value) {
  Printer::declare(value);
  if (shape(value).kind == Shape::Kind::affine) line("u64 " + numbered("s", value) + "{};");
}

std::string CpuPrinter::step(Value value) const {
  const Shape own = shape(value);
  return own.step ? "u64(" + std::to_string(*own.step) + ")" : numbered("s", value);
}

std::string CpuPrinter::vector(Value value) const {
  if (shape(value).is_uniform()) return "splat(" + name(value) + ")";
  if (!shape(value).is_varying()) return format("ramp<u64>($0, $1)", {name(value), step(value)});
  return is_narrow(value) ? "convert<u64>(sign(" + name(value) + "))" : name(value);
}

std::string CpuPrinter::low_words(Value value) const {
  if (shape(value).is_varying()) return "convert<u32>(" + name(value) + ")";
  return format("ramp<u32>($0, $1)", {name(value), step(value)});
}

std::string CpuPrinter::as(Value like, Value value) const {
  return shape(like).is_varying() ? vector(value) : name(value);
}

void CpuPrinter::push(const Block& pushes) {
  const Texts values = mapped(pushes, [&](const Node* each) {
    // Only within one loop by lanes does a pop know that its push was uniform.
    const bool is_plain = !shapes_ || (plan_.invocations && shape(each->args[0]).is_uniform());
    return is_plain ? name(each->args[0]) : vector(each->args[0]);
  });
  line("if (!tape.push(" + joined(values) + ")) return false;");
}

std::string CpuPrinter::element(const Node* access) const {
  Value offset = Uniformity::member_offset(access);
  const std::string start = offset ? name(offset) + " + " : "";
  return format("$0[i64($1$2)]", {buffer_name(access->buffer), start, name(access->args[0])});
}

void CpuPrinter::call(const Node* node) {
  line("if (unlikely(stack.is_low())) " +
       leave("fail(" + quoted("the calls" + at(node) + " go too deep for the stack") + ")"));
  line(format("if (!function$0($1)) return false;", {node->number, call_}));
}

void CpuPrinter::statement(Node* node) {
  if (plan_.loops.contains(node)) return gang_loop(node);
  if (node->op == Op::call) return call(node);
  if (node->op == Op::external && node->number == kQuarantined) {
    return line(format(node->args.empty() ? "quarantine.release();" : "quarantine.add({$0, $1});",
                       {numbered("external", node), joined(names(node->args))}));
  }
  if (only_clears_cells(node)) {
    const Node* store = node->body.back();
    open("");
    define(node->loop->counter, "0");
    block({node->body.begin(), node->body.end() - 1});
    line(format("$0.clear($1, $2);",
                {buffer_name(store->buffer), name(store->args[0]), name(node->loop->count)}));
    return close();
  }
  if (node->op == Op::external) return call_external(node, numbered("external", node));
  if (!shapes_ || node->is_raw()) return Printer::statement(node);
  if (node->loop) return inner_loop(node);
  if (node->is_access()) return access(node);
  if (node->op == Op::gang_within) {
    return define(node, format("!unlikely(sign($0) < sign($1) || sign($0) + kLanes > sign($2))",
                               names(node->args)));
  }
  const auto is_uniform = [&](Value arg) { return shape(arg).is_uniform(); };
  if (all_of(node->args, is_uniform)) return Printer::statement(node);
  if (node->op == Op::branch) return masked_branch(node);
  if (node->op == Op::check) return check(node);
  if (node->op == Op::fail) {
    const auto first = [&](Value arg) { return format("first_of($0, $1)", {vector(arg), mask_}); };
    return line(leave(unmet_requirement(mapped(node->args, first))));
  }
  return shape(node).is_varying() ? varying_value(node) : affine_value(node);
}

void CpuPrinter::gang_loop(Node* node) {
  const Loop& loop = *node->loop;
  const Uniformity shapes(node, plan_);
  for (const Carried& each : loop.carried) define(each.result, name(each.init));
  open("");
  // Within the loop, each fold's name is that of its lanes.
  for (const Carried& each : loop.carried) {
    line(format("auto $0 = splat($1);", {numbered("lanes", each.result), name(each.init)}));
  }
  shapes_ = &shapes;
  mask_ = numbered("m", node);
  const Sites sites = sites_of(node->body);
  const std::string flush = group_windows(node->body, sites);
  group_gathers(node->body, {});
  group_additions(node->body, sites);
  open(format("const auto gang = [&](u64 $0, Mask $1, i64 count) FERRULE_INLINED",
              {name(loop.counter), mask_}));
  for (const Carried& each : loop.carried) {
    line(format("auto& $0 = $1;", {name(each.result), numbered("lanes", each.result)}));
  }
  if (node == plan_.invocations) restage(true);
  scope(node->body);
  for (auto each = loop.carried.rbegin(); each != loop.carried.rend(); ++each) {
    line(format(
        "$0 = select($1, $2, $0);",
        {name(each->result), mask_, folded(*each, [&](Value term) { return vector(term); })}));
  }
  if (node == plan_.invocations) restage(false);
  line("return true;");
  close(";");
  shapes_ = nullptr;
  // Even a small call may run such a loop often, and a load waits long for a masked store.
  const bool is_repeated = node->depth > 1 + std::min<int64_t>(std::ssize(module.grid), 2);
  const bool unrolls = count_nodes(node->body) <= (unrolled_     ? kLargestUnrolled
                                                   : is_repeated ? kLargestRepeated
                                                                 : 0);
  line(format("if (!for_gangs<$0, $1>($2, gang)) return false;",
              {unrolls ? "kIsHot" : "false", loop.reversed ? "true" : "false", name(loop.count)}));
  line(flush);
  for (const Carried& each : loop.carried) {
    std::string lanes = numbered("lanes", each.result);
    if (each.extreme) {
      lanes = format("select(mask($0 == $1), $2, decltype($2){})",
                     {numbered("lanes", each.extreme), name(each.extreme), lanes});
    }
    line(format("$0 = reduce<$1>($2);", {name(each.result), reduction(each), lanes}));
  }
  close();
}

void CpuPrinter::masked_branch(Node* node) {
  // Code that no lane needs is skipped, unless it is brief and harmless.
  const bool is_guarded =
      count_nodes(node->body) > kLongestUnguarded || any_node(node->body, [](Node* each) {
        return info(each->op).purity != Purity::pure ||
               (each->op == Op::maths && each->text != "fabs");
      });
  const std::string outer = std::exchange(mask_, numbered("m", node));
  line(format("const Mask $0 = $1 & $2;", {mask_, outer, name(node->args[0])}));
  const bool fails = node->is_failing_branch();
  open(!is_guarded ? "" : format(fails ? "if (unlikely(any($0)))" : "if (any($0))", {mask_}));
  block(node->body);
  close();
  mask_ = outer;
}

void CpuPrinter::inner_loop(Node* node) {
  const Loop& loop = *node->loop;
  const bool diverges = shapes_->diverges(node);
  const std::string outer = mask_, own = numbered("m", node), counter = name(loop.counter);
  for (const Carried& each : loop.carried) {
    define(each.result, as(each.result, each.init));
    if (each.fold != Fold::none) continue;
    line(format("$0 $1 = $2;",
                {type_of(each.param), numbered("c", each.param), as(each.param, each.init)}));
  }
  for (const Node* each : node->body) {
    if (each->is_access() && shapes_->walks_rows(each) && !shapes_->revisits_rows(each))
      line(format("Columns<$0> $1;", {type_name(stored_type(each->buffer)), numbered("k", each)}));
  }
  std::string count = loop.count ? name(loop.count) : "";
  if (diverges) line("Mask " + own + " = " + outer + ";");
  if (diverges && loop.count) {
    line(format("const u64 $0 = longest($1, $2);",
                {count = numbered("n", node), vector(loop.count), outer}));
  }
  open_steps(loop, count);
  if (diverges) mask_ = own;
  if (diverges && loop.count) {
    const std::string counts = fits(loop.count) ? low_words(loop.count) : vector(loop.count);
    line(format("$0 = $1 & mask(i$4($2) < sign($3));",
                {own, outer, counter, counts, fits(loop.count) ? 32 : 64}));
  }
  for (const Carried& each : loop.carried) {
    if (each.fold == Fold::none) define(each.param, numbered("c", each.param));
  }
  scope(node->body);
  const auto assign = [&](const std::string& variable, const std::string& text, bool is_masked) {
    line(format(is_masked ? "$0 = select($2, $1, $0);" : "$0 = $1;", {variable, text, own}));
  };
  for (auto each = loop.carried.rbegin(); each != loop.carried.rend(); ++each) {
    const auto spell = [&](Value term) { return as(each->result, term); };
    if (each->fold != Fold::none) {
      assign(name(each->result), folded(*each, spell), diverges);
      continue;
    }
    // Where the result is wanted too, one masked variable serves for both.
    const bool is_one = diverges && shape(each->param).is_varying() &&
                        (loop.reversed || uses_[each->result->id] > 0);
    assign(name(each->result), spell(each->next), diverges);
    assign(numbered("c", each->param), is_one ? name(each->result) : as(each->param, each->next),
           false);
  }
  const char* ends = diverges ? "if (!any($0 = $0 & $1)) break;" : "if (!$1) break;";
  if (loop.again) line(format(ends, {own, name(loop.again)}));
  close();
  mask_ = outer;
}

void CpuPrinter::affine_value(Node* node) {
  define(node, expression(node, names(node->args), "u64"));
  if (shape(node).step) return;
  const Texts steps = mapped(node->args, [&](Value arg) {
    const bool is_factor = node->op == Op::mul && shape(arg).is_uniform();
    return is_factor || arg->type == Type::boolean ? name(arg) : step(arg);
  });
  line((escapes(node) ? "" : "u64 ") + numbered("s", node) + " = " +
       expression(node, steps, "u64") + ";");
}

/// A comparison of consecutive integers with one number needs no vector of them.
std::string CpuPrinter::against_border(Op op, Value left, Value right) const {
  const Shape consecutive{Shape::Kind::affine, 1};
  const bool is_left = shape(left) == consecutive && shape(right).is_uniform();
  const auto is_modest = [&](Value each) {
    const Interval range = ranges_.of(each);
    return range.low > -(__int128{1} << 62) && range.high < __int128{1} << 62;
  };
  if (!is_left && !(shape(right) == consecutive && shape(left).is_uniform())) return "";
  if (!is_modest(left) || !is_modest(right)) return "";
  const Texts both = {name(is_left ? left : right), name(is_left ? right : left)};
  if (op == Op::eq)
    return format("lanes_below($1 - $0 + 1) & opposite(lanes_below($1 - $0))", both);
  if (op == Op::slt)
    return format(is_left ? "lanes_below($1 - $0)" : "lanes_from($1 - $0 + 1)", both);
  if (!is_left || ranges_.of(right).low < 0) return "";
  return format("lanes_below($1 - $0) & lanes_from(-$0)", both);
}

void CpuPrinter::varying_value(Node* node) {
  const Op op = node->op;
  const Values& operands = node->args;
  if (op >= Op::eq && op <= Op::ult) {
    const std::string test = against_border(op, operands[0], operands[1]);
    if (!test.empty()) return define(node, test);
  }
  if (op == Op::sext && is_narrow(node))
    return define(node, "convert<u32>(sign(" + name(operands[0]) + "))");
  // The low words of these come from the low words of their operands.
  const bool wraps = op == Op::select || (op >= Op::add && op <= Op::mul) ||
                     (op >= Op::bit_and && op <= Op::bit_xor);
  const bool orders = (op >= Op::smin && op <= Op::smax) || (op >= Op::eq && op <= Op::ult) ||
                      op == Op::from_signed || op == Op::sdiv || op == Op::srem;
  const bool all_fit = all_of(operands, [&](Value each) { return fits(each); });
  const bool in_words = (wraps && is_narrow(node)) ||
                        (orders && all_fit && (node->type != Type::i64 || fits(node))) ||
                        (op == Op::trunc && operands[0]->type == Type::i64);
  Texts args;
  for (Value arg : operands)
    args.push_back(in_words && arg->type == Type::i64 ? low_words(arg) : vector(arg));
  const bool keeps_exponent =
      op == Op::maths && node->text.starts_with("pow") && shape(operands[1]).is_uniform();
  if (keeps_exponent) args[1] = name(operands[1]);
  if (op == Op::select && shape(operands[0]).is_uniform()) args[0] = name(operands[0]);
  const bool divides =
      node->is_division() && !(operands[1]->is_constant() && operands[1]->number > 0);
  // An idle lane must not divide by zero.
  if (divides) args[1] = format("select($0, $1, decltype($1){} + 1)", {mask_, args[1]});
  const bool is_cut = is_narrow(node) && !in_words;
  std::string text = expression(node, args, is_cut ? "V<u64>" : type_of(node));
  if (divides && node->type >= Type::i32) {
    text = format(op >= Op::srem ? "($2 - $3 * quotient<$0$1>($2, $3))" : "quotient<$0$1>($2, $3)",
                  {op == Op::sdiv || op == Op::srem ? "i" : "u",
                   in_words ? 32 : bits_of(node->type), args[0], args[1]});
  }
  define(node, is_cut ? "convert<u32>(" + text + ")" : text);
}

}  // namespace ferrule::compiler
