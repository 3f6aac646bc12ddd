// The IR: single assignments in a tree of branches and loops.
//
// A value that is computed in a branch can be used after it, and means nothing if the branch was
// not taken, so a `select` joins two paths. A value leaves a loop only as one of its results.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compiler/ir/ops.h"

namespace ferrule::compiler {

using std::int64_t;
using std::uint64_t;
using std::ranges::all_of, std::ranges::any_of, std::ranges::none_of;
using std::ranges::count_if, std::ranges::find_if;

bool contains(const auto& range, const auto& element) {
  return std::ranges::find(range, element) != std::end(range);
}

/// What `function` gives for each element, in their order.
template <class Range, class Function>
auto mapped(const Range& range, const Function& function) {
  std::vector<std::decay_t<std::invoke_result_t<Function, decltype(*range.begin())>>> all;
  std::ranges::transform(range, std::back_inserter(all), function);
  return all;
}

struct Node;
using Value = Node*;
using Values = std::vector<Value>;
using Block = std::vector<Node*>;

/// Code that the compiler does not take. Any other exception is a fault of the compiler.
class Refusal : public std::runtime_error {
 public:
  /// `cause` completes "because ...". `place` is the user's "file:line", or empty.
  explicit Refusal(const std::string& cause, std::string_view place = {})
      : std::runtime_error(cause), place(place) {}

  std::string place;
};

enum class Space : std::uint8_t {
  argument,  // An array of the call.
  local,     // Private to an invocation.
  constant,
  text,    // A static string.
  global,  // Has a real address, and is reached through `raw`.
  frame,   // The same, for the length of one call of a function.
  raw,     // All memory that has an address, which is the index.
  sparse,  // Zeros at any index, until they are written.
  tape,    // One value that is pushed on the thread's tape, and later popped.
};

inline constexpr int64_t kSmallFrame = 1024;  // One of up to this many bytes is never on the heap.

enum class Role : std::uint8_t { in, out, inout, sum, scratch };

/// How the arrays of neighbouring batch members lie.
enum class Stride : std::uint8_t { any, dense, shared };

/// A scalar within an object, or within each element of an array.
struct Field {
  int64_t offset;
  Type type;
};

struct Buffer;

/// The array that holds what lies `offset` bytes into each record, which its first axes name.
struct Column {
  Buffer* array;
  int64_t offset, axes;
};

struct Buffer {
  int id = 0;
  std::string name;
  Space space = Space::local;
  Type type = Type::i8;   // As the kernel sees an element.
  int64_t count = 1;      // It has this many elements, times the product of `dims`.
  std::vector<int> dims;  // Slots of extents.

  // Until it is split into one buffer for each field, an object is an array of this layout.
  std::vector<Field> fields;
  int64_t period = 0;
  // The kernel takes an argument with these for an array of structs or vectors of `record_bytes`.
  std::vector<Column> columns;
  int64_t record_bytes = 0;
  std::string bytes;                               // Of a constant or a global.
  std::vector<std::pair<int64_t, Buffer*>> links;  // Where among them an address is to be added.
  bool is_external = false;                        // A global that another library defines.
  bool per_thread = false, is_constant = false;
  bool has_array = true;   // False for a scalar, or a struct of those.
  bool is_punned = false;  // A union, or bytes, may hold other types than its `fields` say.
  int64_t margin = 0;      // The bytes that lie free after it, and ahead of a frame too.

  bool is_tile = false;
  bool is_unset = false;   // Nothing clears it as its life begins.
  bool per_step = false;   // Each step of a Team's loop has its own.
  bool is_common = false;  // Invocations that run together touch different elements of one.

  // Of an argument. With `parts` > 1, `unit` numbers of each part lie side by side in turn.
  Role role = Role::in;
  int origin = -1;  // Among the array parameters of the kernel.
  int slot = -1;    // In the call; negative if the call does not have it.
  Type stored = Type::none;
  Stride stride = Stride::any;
  int unit = 1, part = 0, parts = 1;
  bool is_active = false;  // It has derivatives.

  // What a gradient reads and writes for this buffer.
  Buffer* cotangent = nullptr;
  Buffer* gradient = nullptr;
  Buffer* snapshot_of = nullptr;  // See `take_snapshots`.

  bool is_contended = false;    // The points of the Index add to it, and do nothing else.
  bool is_exclusive = false;    // A Sum to whose elements no two points of the Index both add.
  bool is_maximum = false;      // A Sum in which `accumulate` keeps the larger unsigned integer.
  bool starts_at_zero = false;  // The launch clears it.

  // On the CPU, the leading axes that name an invocation's own row. An index counts from there.
  int row_axes = 0;

  /// Has the size of what an index reaches.
  Buffer row() const {
    return {.space = space, .count = count, .dims = {dims.begin() + row_axes, dims.end()}};
  }
  bool is_result() const { return is_argument(Role::out) || is_argument(Role::inout); }
  bool is_argument(Role with) const { return space == Space::argument && role == with; }
  bool is_read_only() const {
    return space == Space::constant || space == Space::text || is_argument(Role::in);
  }
  bool is_in_raw_memory() const { return space >= Space::global && space <= Space::raw; }
};

/// How a loop combines a term from each step, in any order.
enum class Fold : std::uint8_t {
  none,
  sum,
  min,
  max,
  tied,  // The sum over the steps at which another fold has its extreme.
};

/// Without a fold, `param` is `init` in the first step, then the `next` of the one before, and
/// `result` is the last `next`. With a fold, `next` is the term, and `init` the identity.
struct Carried {
  Value init, param, next, result;
  Fold fold = Fold::none;
  Value extreme = nullptr;  // For `tied`, the result of the other fold.
};

enum class Schedule : std::uint8_t {
  serial,
  team,         // A Team shares the steps.
  independent,  // No step needs another, as was proved.
  invocations,  // Each step is an invocation.
  relay,        // On CUDA, threads share the steps and take turns.
};

/// Runs at least once. It ends after `count` steps or else, if it has none, when `again` is false.
struct Loop {
  Value counter = nullptr, count = nullptr, again = nullptr;
  std::vector<Carried> carried;
  Schedule schedule = Schedule::serial;
  bool reversed = false;  // The counter goes down to zero.
  bool is_open = false;   // It is being built.
  /// The steps that a CUDA thread takes at a time. If negative, one unless it divides the count.
  int width = 1;

  /// Zero unless the count is a constant.
  int64_t fixed_count() const;
  /// How many of the carried values need the step before.
  int64_t chained() const { return std::ranges::count(carried, Fold::none, &Carried::fold); }
  bool has_folds() const { return chained() < std::ssize(carried); }
};

struct Node {
  Op op;
  Type type = Type::none;
  Values args;
  int64_t number = 0;  // Of a constant: its value, sign-extended, or the bits of a double.
  Buffer* buffer = nullptr;
  std::string_view text;
  std::string_view place;

  int id = 0;
  Node* scope = nullptr;  // The innermost loop around it.
  int depth = 0;          // The number of loops around it.
  Node* owner = nullptr;  // The loop of a counter, a param or a result.
  Block body;             // Of a branch or a loop.
  Loop* loop = nullptr;

  bool is_constant() const { return op == Op::constant; }
  bool is(int64_t value) const { return is_constant() && !is_float(type) && number == value; }
  bool is_zero() const { return is_constant() && number == 0; }
  /// Whether it is a positive constant whose bits are the lowest few.
  bool is_low_mask() const {
    return is_constant() && number > 0 && number < INT64_MAX && (number & (number + 1)) == 0;
  }
  double real() const { return std::bit_cast<double>(number); }
  bool negates(const Node* test) const { return op == Op::negation && args[0] == test; }
  bool is_opposite_of(const Node* test) const { return negates(test) || test->negates(this); }
  bool is_division() const { return op >= Op::sdiv && op <= Op::urem; }
  bool is_min_or_max() const { return op >= Op::smin && op <= Op::umax; }
  bool compares_integers() const { return op >= Op::eq && op <= Op::ult; }
  bool changes_width() const { return op >= Op::trunc && op <= Op::sext; }
  bool writes() const { return op == Op::store || op == Op::accumulate; }
  bool is_access() const { return op == Op::load || writes(); }
  bool touches_memory() const { return is_access() || op == Op::copy || op == Op::fill; }
  /// Whether it has the same value wherever its operands do.
  bool is_function() const {
    return op == Op::load ? buffer && buffer->is_read_only() : info(op).purity != Purity::effect;
  }
  bool can_fail() const { return op == Op::check || op == Op::fail; }
  bool uses_tape() const { return op == Op::push || op == Op::pop; }
  bool is_raw() const { return buffer && buffer->space == Space::raw; }
  bool is_invocations_loop() const { return loop && loop->schedule == Schedule::invocations; }
  bool is_teams_loop() const { return loop && loop->schedule == Schedule::team; }
  bool is_in_team() const { return scope && (scope->is_teams_loop() || scope->is_in_team()); }
  bool is_failing_branch() const {
    return op == Op::branch && !body.empty() && body.back()->op == Op::fail;
  }
};

/// Takes its arguments and leaves its results in memory.
struct Function {
  std::string name;
  Block body;
};

/// How much of C++ a module may have. Each takes all that the one before does.
enum class Route : std::uint8_t {
  direct,      // Every pointer is followed to its array.
  values,      // Also the heap, and calls of libraries.
  general,     // Also recursion, variables, atomics, and exceptions that nothing catches.
  survey,      // Also what it cannot know the meaning of. It is analysed, and never run.
  derivative,  // The same, with no result to give but a derivative.
};

struct Module {
  Route route = Route::direct;

  /// The first is the kernel.
  std::deque<Function> functions;
  /// Runs once, before any invocation; negative if there is none.
  int initialiser = -1;
  std::string alone;          // Why no two invocations may run at once, if that is so.
  std::string unseen_writes;  // Why a survey may not see them all.
  std::deque<Buffer> buffers;
  /// For each axis of the Index, the slot of its extent.
  std::vector<int> grid;
  bool in_turn = false;         // The first point of each member runs them all.
  bool has_quarantine = false;  // See `kQuarantined`.
  int folded = 1;               // On the CPU, how many points of further axes each invocation runs.
  /// Each extent, as an expression of those that the call gives. Any that is fixed is a constant.
  struct Extent {
    char op;  // One of "+-*/<>", 'c' for the constant `left`, or 'n' for the call's extent `left`.
    int64_t left, right;
  };
  std::vector<Extent> extents;

  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Block& kernel() { return functions.front().body; }
  int node_count() const { return static_cast<int>(nodes_.size()); }

  Node* add(Node node);
  Loop* add_loop() { return &loops_.emplace_back(); }
  Buffer* add(Buffer buffer);
  /// The one buffer of `Space::raw`.
  Buffer* raw();
  Buffer* sparse_integers(std::string name) {
    return add(Buffer{.name = std::move(name), .space = Space::sparse, .type = Type::i64});
  }
  /// The slot of a new extent.
  int fixed_extent(int64_t length) {
    extents.push_back({'c', length, 0});
    return static_cast<int>(extents.size()) - 1;
  }
  /// Of extents that are all constants.
  std::vector<int64_t> lengths(const std::vector<int>& slots) const;
  Value constant(Type type, int64_t number);
  Value real(Type type, double value);
  std::string_view intern(std::string text) { return *texts_.insert(std::move(text)).first; }

 private:
  std::deque<Node> nodes_;
  std::deque<Loop> loops_;
  std::map<std::pair<Type, int64_t>, Value> constants_;
  std::unordered_set<std::string> texts_;
};

/// Visits each node of a block, before those that it holds.
void walk(const Block& block, const std::function<void(Node*)>& visit);
void walk(const Module& module, const std::function<void(Node*)>& visit);
/// For an analysis: visits each node, again and again until that leaves all its `state` as it was.
void walk_until_settled(const auto& code, const auto& visit, const auto&... state) {
  for (std::optional<decltype(std::tuple(state...))> before; before != std::tie(state...);) {
    before.emplace(state...);
    walk(code, visit);
  }
}
/// Those that pass, in the order of a walk.
Values nodes_where(const auto& code, const std::function<bool(Node*)>& test) {
  Values found;
  walk(code, [&](Node* node) {
    if (test(node)) found.push_back(node);
  });
  return found;
}
/// The first that passes, or null.
Node* find_node(const Block& block, const std::function<bool(Node*)>& test);
inline bool any_node(const Block& block, const std::function<bool(Node*)>& test) {
  return find_node(block, test) != nullptr;
}

/// Other operators' symbols also start with "_Zn" and "_Zd".
inline bool is_allocator(std::string_view name) {
  return name == "malloc" || name.starts_with("_Znw") || name.starts_with("_Zna");
}
inline bool is_releaser(std::string_view name) {
  const bool is_standard = name.ends_with("Pv") || name.ends_with('m') || name.ends_with("_t");
  return name == "free" || (is_standard && (name.starts_with("_Zdl") || name.starts_with("_Zda")));
}
inline bool is_allocation(const Node* node) { return is_allocator(node->text); }
inline bool is_release(const Node* node) { return is_releaser(node->text); }

inline bool has_op(const Values& all, Op op) { return std::ranges::count(all, op, &Node::op) > 0; }

int count_nodes(const Block& block);
/// For the id of each node, the branch or the loop that holds it, or null.
Values parents_of(const Module& module);

/// All that a node uses, a loop's bounds and carried values included.
Values operands_of(const Node* node);
/// For the id of each node, how many times it is among those.
std::vector<int> count_uses(const Module& module);
/// A value and what it is computed from in up to `depth` steps, the nearest first. They end at
/// a loop's own values, and at those that pass `ends`.
Values sources_of(Value value, int depth = INT32_MAX, const std::function<bool(Value)>& ends = {});
/// The entry that has this param or result.
Carried& carried_of(const Node* value);
/// Calls `flow(from, to)` for each way in which a loop passes a value on. Other nodes have none.
void visit_flows(const Node* node, const auto& flow) {
  if (!node->loop) return;
  for (const Carried& each : node->loop->carried) {
    flow(each.init, each.param);
    flow(each.next, each.param);
    flow(each.next, each.result);
  }
}
bool is_inside(const Node* value, const Node* loop);

/// The kernel's value for an axis of the Index, or a new one if it has no use for that.
Value coordinate_of(Module& module, int axis);

/// " at file:line", or nothing.
std::string at(const Node* node);

struct ById {
  template <class T>
  bool operator()(const T* a, const T* b) const {
    return a->id < b->id;
  }
};

/// The type in which a buffer's elements lie in memory.
Type stored_type(const Buffer* buffer);
/// The number of elements, if it is a constant.
std::optional<int64_t> fixed_size(const Module& module, const Buffer& buffer);
std::set<Buffer*, ById> buffers_used(const Module& module);

std::string print(const Module& module);
/// Throws `std::logic_error` if the module breaks a rule of the IR.
void verify(const Module& module);

}  // namespace ferrule::compiler
