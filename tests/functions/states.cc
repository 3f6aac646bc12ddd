// Functions that show which state they were given, and who else had it.

#include <ferrule/ferrule.h>
#include <ferrule/vec.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

using namespace ferrule;

static std::atomic<int> made = 0, alive = 0, constructing = 0, clashes = 0;

static void doze() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

struct Plan {
  explicit Plan(const auto&...) { ++alive; }
  Plan(const Plan&) = delete;
  ~Plan() { --alive; }

  int serial = ++made;
  std::atomic<int> holders = 0;
};

struct OtherPlan : Plan {
  using Plan::Plan;
};

FERRULE_EFFECT void counts(Out<int32_t> made_, Out<int32_t> alive_, Out<int32_t> clashes_) {
  made_ = made, alive_ = alive, clashes_ = clashes;
}

FERRULE_FUNCTION void serial(Context& ctx, In<int32_t> key, Out<int32_t> y, float unused = 0) {
  y = ctx.state<Plan>(key).serial;
}

/// Is built apart from the ops above.
template <class T>
FERRULE_FUNCTION void generic_serial(Context& ctx, In<T> key, Out<int32_t> y) {
  y = ctx.state<Plan>(int64_t(key)).serial;
}

struct Options {
  char mode;
  double scale;
  int shape[2];
  std::string_view name;
};

struct Letters {
  const char *first, *last;
  const char* begin() const { return first; }
  const char* end() const { return last; }
};

enum class Sign { plus, minus };
struct Forward {};
struct Backward {};

/// Each row has two spellings of one key.
FERRULE_FUNCTION void keys(Context& ctx, In<int32_t> unused, Out<int32_t, "27,2"> serials) {
  int32_t* next = serials.data();
  const auto take = [&](const auto&... arguments) {
    *next++ = ctx.state<Plan>(arguments...).serial;
  };
  const auto options = [](Options& to, int junk, int last, std::string_view name) -> Options& {
    std::memset(static_cast<void*>(&to), junk, sizeof to);
    to.mode = 'a', to.scale = 2, to.shape[0] = 3, to.shape[1] = last, to.name = name;
    return to;
  };
  const std::string ab = "ab", long_text(1000, 'x');
  const int numbers[] = {1, 2};
  static char letters[] = "abc";
  Options one, two;
  take(), take();
  take(-1), take(int64_t{-1});
  take(UINT64_MAX), take(UINT64_MAX);
  take(1.0), take(1.0);
  take(1.0f), take(1.0f);
  take(0.0), take(0.0);
  take(-0.0), take(-0.0);
  take("ab"), take(ab);
  take("a", "b"), take(ab.substr(0, 1).c_str(), std::string_view(ab).substr(1));
  take(long_text), take(std::string(1000, 'x'));
  take(long_text + "y"), take(std::string(1000, 'x') + "y");
  take(numbers), take(std::vector{1, 2});
  take(Vec<float, 2>(1, 2)), take(std::array{1.0f, 2.0f});
  take(std::span(numbers, 1)), take(std::initializer_list<int>{1});
  take(std::map<int, std::string>{{1, "ab"}}), take(std::map<int, std::string>{{1, ab}});
  take(std::filesystem::path("a/b")), take(std::filesystem::path("a") / "b");
  take(std::array{1}, 2), take(std::vector{1}, 2);
  take(options(one, 0, 4, "ab")), take(options(two, 0xff, 4, ab));
  take(options(one, 0, 5, "ab")), take(options(two, 0xff, 5, ab));
  take(Letters{letters, letters + 1}), ++letters[2], take(Letters{letters, letters + 1});
  take(Sign::minus), take(Sign::minus);
  take(Forward{}), take(Forward{});
  take(Backward{}), take(Backward{});
  take(std::tuple{'a', 2.0, ab}), take(std::tuple{'a', 2.0, std::string("ab")});
  take(std::optional(Complex<float>(1, 2))), take(std::optional(Complex<float>(1, 2)));
  take(std::optional<Complex<float>>()), take(std::optional<Complex<float>>());
  *next++ = ctx.state<OtherPlan>().serial, *next++ = ctx.state<OtherPlan>().serial;
}

struct Grid {
  std::vector<float> values;
  float step;
  auto begin() const { return values.begin(); }
  auto end() const { return values.end(); }
};

class Table {
 public:
  explicit Table(int rows) : rows_(rows) {}
  const int* begin() const { return cells_; }
  const int* end() const { return cells_ + 6; }

 private:
  int rows_, cells_[6] = {};
};

struct Window {
  const int *first, *last;
  const int* begin() const { return first; }
  const int* end() const { return last; }
};

struct Label {
  const std::string* text;
  int size;
  operator std::string_view() const { return *text; }
};

struct File {
  std::string path;
  int mode;
  const std::string& native() const { return path; }
};

struct Setting {
  const int* value;
  int unit;
  bool has_value() const { return value; }
  int operator*() const { return *value; }
};

struct Phasor {
  using value_type = float;
  float x, y, frequency = 0;
  float real() const { return x; }
  float imag() const { return y; }
};

/// Each key is of a class that looks like a standard one, and depends on `n` in one way.
FERRULE_FUNCTION void lookalikes(Context& ctx, In<int32_t> n, Out<int32_t, "9"> serials) {
  static int number, one = 1;
  static std::string text, same = "same";
  number = n, text = std::to_string(n);
  int32_t* next = serials.data();
  const auto take = [&](const auto& argument) { *next++ = ctx.state<Plan>(argument).serial; };
  take(Grid{{1, 2}, float(n)});
  take(Table(n));
  take(Label{&same, n});
  take(File{"a", n});
  take(Setting{&one, n});
  take(Phasor{1, 2, float(n)});
  take(Window{&number, &number + 1});
  take(Label{&text, 1});
  take(Setting{&number, 1});
}

struct Fragile : Plan {
  explicit Fragile(int) {
    static int attempts = 0;
    if (++attempts < 3) throw std::runtime_error("no plan today");
  }
};

FERRULE_FUNCTION void fragile(Context& ctx, In<int32_t> key, Out<int32_t> y) {
  y = ctx.state<Fragile>(key).serial;
}

struct Slow : Plan {
  explicit Slow(int) {
    clashes += ++constructing != 1;
    doze();
    --constructing;
  }
};

/// Holds one state while it takes another, twice, the second time from several threads.
FERRULE_FUNCTION void hold_two(Context& ctx, In<int32_t> first, In<int32_t> second,
                               Out<bool> same) {
  Slow& a = ctx.state<Slow>(first);
  clashes += ++a.holders != 1;
  doze();
  Slow& b = ctx.state<Slow>(second);
  clashes += ++b.holders != 1;
  std::atomic<int> others = 0;
  ctx.parallel_for(4, [&](int64_t) { others += &ctx.state<Slow>(second) != &b; });
  doze();
  same = others == 0;
  --a.holders, --b.holders;
}

struct Outer : Plan {
  Outer(Context& ctx, int key) {
    ctx.parallel_for(2, [&](int64_t i) { inner[i] = ctx.state<Plan>(key + i).serial; });
  }
  int inner[2];
};

FERRULE_FUNCTION void nested(Context& ctx, In<int32_t> key, Out<int32_t> y) {
  y = ctx.state<Outer>(ctx, key).inner[1];
}

/// Takes many other states while it holds one, and says whether that one lasted.
FERRULE_FUNCTION void crowd(Context& ctx, In<int32_t> count, Out<bool> lasted) {
  const int serial = ctx.state<Plan>("held").serial;
  for (int i = 0; i < count; ++i) ctx.state<Plan>("crowd", i);
  lasted = ctx.state<Plan>("held").serial == serial;
}

FERRULE_FUNCTION void alive_after(Context& ctx, In<int32_t> key, Out<int32_t> y) {
  ctx.state<Plan>(key);
  y = alive;
}

struct Loud {
  explicit Loud(int key) : key(key) { std::printf("made %d\n", key), std::fflush(stdout); }
  ~Loud() { std::printf("destroyed %d\n", key), std::fflush(stdout); }
  int key;
};

FERRULE_FUNCTION void loud(Context& ctx, In<int32_t> key, Out<int32_t> y) {
  y = ctx.state<Loud>(key).key;
}

/// Keeps the value that it found at an address.
struct Snapshot : Plan {
  /// Has no fields that a key could visit.
  class Cursor {
   public:
    explicit Cursor(const float* at) : at_(at) {}
    float read() const { return *at_; }

   private:
    const float* at_;
  };

  explicit Snapshot(const float* at) : value(*at) {}
  explicit Snapshot(Cursor cursor) : value(cursor.read()) {}
  float value;
};

/// Each element of `seen` is `x(1)` or `scalar`, by way of a state whose key is another address.
FERRULE_FUNCTION void by_address(Context& ctx, In<float, "2"> x, In<float> scalar,
                                 Out<float, "7"> seen, Scratch<float, "3"> spare) {
  spare(2) = seen(6) = x(1);
  seen(0) = ctx.state<Snapshot>(x.data() + 1).value;
  seen(1) = ctx.state<Snapshot>(Snapshot::Cursor(x.data() + 1)).value;
  seen(2) = ctx.state<Snapshot>(spare.data() + 2).value;
  seen(3) = ctx.state<Snapshot>(&scalar).value;
  ctx.parallel_for(2, [&](int64_t i) { seen(4 + i) = ctx.state<Snapshot>(&scalar).value; });
  seen(6) = ctx.state<Snapshot>(seen.data() + 6).value;
}

FERRULE_FUNCTION void address_serials(Context& ctx, In<float, "n"> x, Out<int32_t, "3"> serials) {
  static const float kTable[] = {1, 2};
  serials(0) = ctx.state<Plan>(x.data()).serial;
  serials(1) = ctx.state<Plan>(x.data()).serial;
  serials(2) = ctx.state<Plan>(&kTable[1]).serial;
}
