// Functions with each kind of parameter, and each way to fail.

#include <ferrule/ferrule.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace ferrule;

static std::atomic<int> live_guards = 0;

struct Guard {
  Guard() { ++live_guards; }
  ~Guard() { --live_guards; }
};

FERRULE_FUNCTION void guards(In<int32_t> unused, Out<int32_t> count) { count = live_guards; }

template <class T, int Power = 1>
FERRULE_FUNCTION void every_kind(const Context& ctx, In<T, "n"> x, In<T> gain,
                                 InOut<T, "n"> running, Scratch<T, "n+1"> prefix, Out<T> last,
                                 Sum<T, "n"> total, Sum<int32_t> members,
                                 std::string_view mode = "add", float shift = 0) {
  prefix(0) = T(shift);
  for (int64_t i = 0; i < x.size(); ++i) {
    prefix(i + 1) = prefix(i) + x(i) * (Power == 2 ? T(gain * gain) : gain);
    running(i) += prefix(i + 1);
    mode == "add" ? total(i) += x(i) : total(i) -= x(i);
  }
  last = prefix(x.size());
  members += ctx.stream() == nullptr;
}

FERRULE_FUNCTION void ticket(In<int32_t> restart, Out<int32_t> number) {
  static thread_local int next = 0;
  number = next = restart ? 0 : next + 1;
}

FERRULE_FUNCTION void fail(Context& ctx, In<int32_t> way, In<bool> in_loop, Sum<float, "2"> sum) {
  const Guard outer;
  const auto body = [&](int64_t i) {
    const Guard inner;
    if (i != 77) return;
    if (way == 1) throw std::out_of_range("the library said no");
    if (way == 2) throw 42;
    require(way != 3, "way must not be three");
    sum(way == 4 ? 2 : 1) += 1;
  };
  in_loop ? ctx.parallel_for(100, body) : body(77);
}

FERRULE_FUNCTION void catch_from_loop(Context& ctx, In<int32_t> bad, Out<int32_t> caught) {
  caught = -1;
  try {
    ctx.parallel_for(1000, [&](int64_t i) {
      if (i == bad) throw static_cast<int>(i);
    });
  } catch (int i) {
    caught = i;
  }
}

FERRULE_FUNCTION void outer_product(Context& ctx, In<float, "m"> a, In<float, "n"> b,
                                    Out<float, "m,n"> c) {
  ctx.parallel_for(a.size(), [&](int64_t i) {
    ctx.parallel_for(b.size(), [&](int64_t j) { c(i, j) = a(i) * b(j); });
  });
}

/// Whether two iterations ever ran at once. The first waits for company if there can be any.
FERRULE_FUNCTION void overlaps(Context& ctx, In<int32_t> unused, Out<bool> met,
                               Out<int32_t> threads) {
  std::atomic<int> inside = 0;
  std::atomic<bool> seen = false;
  threads = ctx.thread_count();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  ctx.parallel_for(2, [&](int64_t) {
    if (++inside == 2) seen = true;
    while (threads > 1 && !seen && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    --inside;
  });
  met = seen;
}

FERRULE_FUNCTION void histogram(Context& ctx, In<float, "m,n"> weight, In<int32_t, "m,n"> bin,
                                Sum<float, "k"> bins, Sum<Complex<float>> total,
                                bool own_threads = false) {
  const auto add_row = [&](int64_t i) {
    ctx.parallel_for(weight.shape(1), [&](int64_t j) {
      bins(bin(i, j)) += weight(i, j);
      total -= Complex<float>(1, 2);
    });
  };
  if (!own_threads) return ctx.parallel_for(weight.shape(0), add_row);
  std::vector<std::jthread> threads;
  for (int64_t i = 1; i < weight.shape(0); ++i) threads.emplace_back(add_row, i);
  add_row(0);
}

FERRULE_FUNCTION void whole(In<float, "...,n"> x, In<float, "..."> gain, In<float, "n"> offset,
                            Scratch<float, "...,n"> work, Out<float, "...,n"> y,
                            Out<int32_t, "..."> members) {
  const int64_t n = x.shape(1);
  for (int64_t i = 0; i < x.size(); ++i) work.data()[i] = x.data()[i] * gain.data()[i / n];
  for (int64_t i = 0; i < x.size(); ++i) y.data()[i] = work.data()[i] + offset(i % n);
  for (int64_t b = 0; b < x.shape(0); ++b) members(b) = x.shape(0);
}

FERRULE_FUNCTION void whole_sum(In<float, "..."> x, In<float, "..."> y, Sum<float> dot,
                                Sum<int32_t> calls) {
  for (int64_t b = 0; b < x.size(); ++b) dot += x(b) * y(b);
  calls += 1;
}
