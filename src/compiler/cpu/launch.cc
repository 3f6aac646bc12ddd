// The loops over batch members and over the Index are part of the IR, so that what invocations
// share is hoisted out of them, and so that they are vectorised as any loop is.

#include "compiler/cpu/cpu.h"
#include "compiler/ir/rewriter.h"

namespace ferrule::compiler {
namespace {

class Launcher : public Rewriter {
 public:
  explicit Launcher(Module& module)
      : Rewriter(module), current_(module.add(Buffer{.name = "member", .type = Type::i64})) {}

  void run() {
    for (std::size_t i = 1; i < module.functions.size(); ++i) {
      member_ = b.load(current_, b.index(0));
      block(module.functions[i].body);
      module.functions[i].body = b.finish();
    }
    Value begin = b.make(Op::range, Type::i64, {}, static_cast<int64_t>(Range::begin));
    Value end = b.make(Op::range, Type::i64, {}, static_cast<int64_t>(Range::end));
    if (module.grid.empty()) {
      count(begin, end, Schedule::invocations, [&](Value member) { invocation(member); });
    } else {
      grid(begin, end);
    }
    module.kernel() = b.finish();
  }

 private:
  /// A run is never empty.
  void count(Value from, Value to, Schedule schedule, const std::function<void(Value)>& body) {
    body(
        b.binary(Op::add, from, b.open_loop(b.binary(Op::sub, to, from), schedule)->loop->counter));
    b.close_loop();
  }

  /// Cuts [from, to) into parts of `size`. `body` gets each one's number, and its own range.
  void cut(Value from, Value to, Value size, const std::function<void(Value, Value, Value)>& body) {
    Value first = b.binary(Op::udiv, from, size), last = b.binary(Op::udiv, b.plus(to, -1), size);
    count(first, b.plus(last, 1), Schedule::serial, [&](Value part) {
      Value start = b.binary(Op::mul, part, size);
      const auto within = [&](Value place) {
        return b.binary(Op::smin, b.binary(Op::smax, b.binary(Op::sub, place, start), b.index(0)),
                        size);
      };
      body(part, within(from), within(to));
    });
  }

  void grid(Value begin, Value end) {
    Value points = b.index(1), width = b.extent(module.grid.back());
    for (const int slot : module.grid) points = b.binary(Op::mul, points, b.extent(slot));
    coordinates_.resize(module.grid.size());
    cut(begin, end, points, [&](Value member, Value first, Value last) {
      const auto row = [&](Value from, Value to) {
        count(from, to, Schedule::invocations, [&](Value column) {
          coordinates_.back() = column;
          invocation(member);
        });
      };
      if (module.grid.size() == 1) return row(first, last);
      cut(first, last, width, [&](Value number, Value from, Value to) {
        for (std::size_t axis = module.grid.size() - 2; axis > 0; --axis) {
          coordinates_[axis] = b.binary(Op::urem, number, b.extent(module.grid[axis]));
          number = b.binary(Op::udiv, number, b.extent(module.grid[axis]));
        }
        coordinates_[0] = number;
        row(from, to);
      });
    });
  }

  void invocation(Value member) {
    member_ = member;
    b.write(Op::store, current_, b.index(0), member);
    block(module.kernel());
  }

  Value rewrite(Node* node) override {
    if (node->op == Op::coordinate) return coordinates_.at(node->number);
    const Buffer* array = node->buffer;
    if (!node->is_access() || array->space != Space::argument || array->stride == Stride::shared) {
      return copy(node);
    }
    Value pitch = array->stride == Stride::dense
                      ? b.times(b.size(array), array->parts)
                      : b.times(b.make(Op::stride, Type::i64, {}, array->slot), array->unit);
    Values args = get(node->args);
    args.push_back(b.binary(Op::mul, member_, pitch));
    return copy(node, args, node->buffer);
  }

  Buffer* current_;  // Tells the functions that the kernel calls which member it is.
  Value member_ = nullptr;
  Values coordinates_;
};

}  // namespace

void add_launch(Module& module) {
  for (Buffer& buffer : module.buffers) {
    if (buffer.space != Space::argument || buffer.role != Role::scratch) continue;
    buffer.space = Space::local;
    buffer.parts = 1;
  }
  Launcher(module).run();
}

}  // namespace ferrule::compiler
