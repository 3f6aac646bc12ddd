// Ops that make objects, and take them.

#include <ferrule/ferrule.h>

#include <memory>
#include <vector>

using namespace ferrule;

static int alive = 0;

struct Table {
  explicit Table(In<float, "n"> given) : values(given.begin(), given.end()) { ++alive; }
  Table(const Table&) = delete;
  ~Table() { --alive; }
  std::vector<float> values;
};

template <class T>
struct Counter {
  T count;
};

FERRULE_OBJECT Table table_of(In<float, "n"> values) {
  require(values.size() > 0, "a table needs values");
  return Table(values);
}

template <class T>
FERRULE_OBJECT std::unique_ptr<Counter<T>> counter(In<T> start) {
  return std::make_unique<Counter<T>>(Counter<T>{start});
}

FERRULE_EFFECT void tables_alive(Out<int32_t> count) { count = alive; }
FERRULE_EFFECT void bump(Counter<int32_t>& counter, Out<int32_t> count) { count = ++counter.count; }

FERRULE_FUNCTION void scale(const Table& table, In<float> x, Out<float> y) {
  y = table.values[0] * x;
}

template <class T>
FERRULE_KERNEL void polynomial(const Table& table, In<T> x, Out<T> y) {
  for (const float value : table.values) y = y * x + value;
}

FERRULE_FUNCTION void peek(const Counter<int32_t>& counter, Out<int32_t> count) {
  count = counter.count;
}

struct Window {
  const Table* table;
};

static void close(Window* window) { delete window; }

FERRULE_OBJECT std::unique_ptr<Window, void (*)(Window*)> window_on(const Table& table) {
  return {new Window{&table}, close};
}
