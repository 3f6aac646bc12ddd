// Prints the checks, loads and stores of a gang.

#include "compiler/cpu/lanes.h"

namespace ferrule::compiler {

constexpr int64_t kLongestSifted = 256;

static const char* way_out(const Buffer* array, bool accumulates) {
  return !accumulates ? "out" : array->is_maximum ? "raise" : "add";
}

std::string CpuPrinter::at_first_lane(Value value) const {
  if (!is_inside(value, plan_.invocations) || value->op == Op::counter) return name(value);
  const Texts args = mapped(value->args, [&](Value arg) { return at_first_lane(arg); });
  return expression(value, args, type_name(value->type));
}

void CpuPrinter::restage(bool is_in) {
  std::set<const Buffer*> done;
  walk(plan_.invocations->body, [&](Node* node) {
    const Buffer* array = node->buffer;
    if (!node->is_access() || !plan_.staged.contains(array) || !done.insert(array).second) return;
    if (array->role == (is_in ? Role::out : Role::in)) return;
    const std::string size = size_of(module, array->row());
    const std::string pitch = array->stride == Stride::dense || array->row_axes > 0
                                  ? size
                                  : format("call.strides[$0] * $1", {array->slot, array->unit});
    const int64_t fixed = fixed_size(module, array->row()).value_or(0);
    if (is_in && array->role == Role::sum)
      return line(
          format("__builtin_memset($0, 0, $1 * kLanes * sizeof *$0);", {staged_name(array), size}));
    line(format("restage<Move::$0, $6>($1, $2 + i64($3), $4, $5, count);",
                {is_in ? "in" : way_out(array, array->role == Role::sum), staged_name(array),
                 buffer_name(array), at_first_lane(node->args.back()), pitch, size,
                 fixed < 8 ? fixed : 0}));
  });
}

void CpuPrinter::check(Node* node) {
  Value index = node->args[0], extent = node->args[1];
  std::string passes = against_border(Op::ult, index, extent);
  const bool in_words = fits(index) && fits(extent);
  const auto lanes = [&](Value each) { return in_words ? low_words(each) : vector(each); };
  if (passes.empty()) passes = format("mask($0 < $1)", {lanes(index), lanes(extent)});
  const std::string failing = format("$0 & opposite($1)", {mask_, passes});
  line(format("if (unlikely(any($0))) ", {failing}) +
       leave(check_failure(node, format("first_of($0, $1)", {vector(index), failing}))));
}

std::string CpuPrinter::place(const Node* access) const {
  const Buffer* buffer = access->buffer;
  Value index = access->args[0], offset = Uniformity::member_offset(access);
  std::string pointer = plan_.staged.contains(buffer) ? staged_name(buffer) : buffer_name(buffer);
  if (shapes_->is_widened(buffer)) {
    return shape(index).is_uniform()
               ? format("$0 + i64($1) * kLanes, Own{}", {pointer, name(index)})
               : format("$0, Scattered{sign($1 * u32(kLanes) + ramp<u32>(0, 1))}",
                        {pointer, low_words(index)});
  }
  if (offset) pointer += " + i64(" + name(offset) + ")";
  const Shape address = shapes_->address(access);
  const std::string pitch = offset ? step(offset) : "u64(0)";
  if (!address.is_varying()) {
    const std::string start = format("$0 + i64($1)", {pointer, name(index)});
    // A load that need not wait for its mask shortens each step of a loop that exits on data.
    const Node* loop = access->scope;
    while (!shapes_->is_of(loop) && !shapes_->diverges(loop)) loop = loop->scope;
    const bool diverges = !shapes_->is_of(loop);
    if (address.step == 1 && step(index) == "u64(1)" && diverges && buffer->is_read_only()) {
      return format("$0, Within{$1, u64($2)}",
                    {start, name(index), size_of(module, buffer->row())});
    }
    return address.step ? format("$0, Every<$1>{}", {start, *address.step})
                        : format("$0, Strided{i64($1 + $2)}", {start, step(index), pitch});
  }
  const bool in_words = plan_.invocations || (fits(index) && !offset);
  return format("$0, $1{sign($2 + ramp<$3>(0, $4))}",
                {pointer, address.step == 1 ? "Likely" : "Scattered",
                 in_words ? low_words(index) : vector(index), in_words ? "u32" : "u64", pitch});
}

void CpuPrinter::access(Node* node) {
  const bool is_plain = node->op != Op::accumulate && shapes_->address(node).is_uniform();
  if (is_plain && (node->op == Op::load || shape(node->args[1]).is_uniform()))
    return Printer::statement(node);
  const char* move = way_out(node->buffer, node->op == Op::accumulate);
  if (shapes_->walks_rows(node)) {
    const Loop& loop = *node->scope->loop;
    const Texts words = {numbered("k", node),
                         joined({place(node), mask_, name(loop.counter), name(loop.count)})};
    const char* load = shapes_->revisits_rows(node) ? "$0->load($1)" : "$0.load($1)";
    if (node->op == Op::load) return define(node, decoded(node->buffer, format(load, words)));
    return line(format("$0.write<Move::$2>($1, $3);", {words[0], words[1], move, written(node)}));
  }
  if (in_runs_.contains(node)) return load_from_run(node);
  if (scatters_.contains(node)) return add_to_runs(node);
  if (node->op == Op::load) {
    return define(node, decoded(node->buffer, format("load($0, $1)", {place(node), mask_})));
  }
  if (windows_.contains(node)) return add_through_window(node);
  // Few terms raise an element of a short array, and a gather finds them quickly.
  const bool sifts = node->buffer->is_maximum && is_scattered(node) &&
                     fixed_size(module, *node->buffer).value_or(INT64_MAX) <= kLongestSifted;
  // The lanes past the end of a gang have their own elements too, and a whole store is quicker.
  const bool is_whole = plan_.invocations && mask_ == numbered("m", plan_.invocations) &&
                        shapes_->is_widened(node->buffer) && shape(node->args[0]).is_uniform();
  line(format(sifts ? "update<Move::$0>($1, $2 & mask($3 > load($1, $2)), $3);"
                    : "update<Move::$0>($1, $2, $3);",
              {move, place(node), is_whole ? "splat(true)" : mask_, written(node)}));
}

}  // namespace ferrule::compiler
