// Functions, through the real handlers: `parallel_for`, sums from any thread, and states.

#define FERRULE_HOST_OPS

#include <atomic>
#include <stdexcept>

#include "ferrule/cpu/function.h"
#include "harness.h"

namespace ferrule::test {
namespace {

using std::int64_t;
using N = Extent<0>;
using glue::ContextParam;

template <class Function>
Site site_of(const std::string& dims, const Attributes& attributes) {
  return {layout_of(Function{}, dims, false),
          detail::cpu::Function<Function, detail::glue::Fixed<1>>::run, attributes};
}

void increment(Context& ctx, InOut<float, "n,n"> a) {
  ctx.parallel_for(a.shape(0), [&](int64_t i) {
    ctx.parallel_for(a.shape(1), [&](int64_t j) {
      require(a(i, j) < 100, "too large");
      a(i, j) += 1;
    });
  });
}

void nested_loops_run_each_iteration_once_or_fail() {
  with_each_pool([](Pool& pool) {
    const Site site =
        site_of<Op<increment, ContextParam, InOutOf<float, 0, N, N>>>("n", {"", {-1}});
    at_once(3, [&](int thread) {
      for (int run = 0; run < 10; ++run) {
        Random random(current_seed = 100 * thread + run);
        const int64_t n = random.one_of({0, 1, 2, 7, 30});
        Array before("float32", {2, n, n}, random), after = before;
        expect_success(site.execute(pool, {&after}, {&after}));
        for (int64_t i = 0; i < after.size(); ++i) expect(after.get(i) == before.get(i) + 1);
        if (n == 0) continue;
        after.set(random.below(after.size()), 200);
        expect_error(site.execute(pool, {&after}, {&after}), "op: too large");
      }
    });
  });
}

void add_from_everywhere(Context& ctx, In<float, "n"> a, Sum<float, "n"> b, Sum<float> c) {
  const auto add = [&](int64_t i) { b((i * i) % a.size()) += a(i); };
  std::thread own([&] { ctx.parallel_for(a.size(), add); });
  ctx.parallel_for(a.size(), [&](int64_t i) {
    add(i);
    ctx.parallel_for(2, [&](int64_t) { c += a(i) / 7; });
  });
  own.join();
}

void sums_take_terms_from_any_thread() {
  using Function = Op<add_from_everywhere, ContextParam, InOf<float, 0, Stride::any, N>,
                      SumOf<float, 1, Stride::any, N>, SumOf<float, 2, Stride::any>>;
  with_each_pool([](Pool& pool) {
    const Site site = site_of<Function>("n", {"00", {-1}});
    for (int run = 0; run < 6; ++run) {
      Random random(++current_seed);
      const Shape batch{2, 2};
      const int64_t n = random.one_of({0, 1, 5, 300});
      Array a("float32", batch + Shape{n}, random), b("float32", random.part_of(batch) + Shape{n});
      Array c("float32", {}), again = c;
      expect_success(site.execute(pool, {&a}, {&b, &c}));
      expect_success(site.execute(pool, {&a}, {&b, &again}));
      expect(c.bytes == again.bytes);
      std::vector<float> expected(b.size());
      for (int64_t i = 0; i < a.size(); ++i) {
        expected[b.member(batch, i / n) * n + (i % n) * (i % n) % n] += 2 * a.get(i);
      }
      for (int64_t i = 0; i < b.size(); ++i) expect(b.get(i) == expected[i]);
    }
  });
}

std::atomic<int> alive;
int unguarded_planner;  // As FFTW's, which constructors and destructors share without a lock.

/// Nothing in it is atomic, so a second holder would be a race.
struct Plan {
  explicit Plan(int key) : key(key) {
    if (key < 0) throw std::runtime_error("no such plan");
    ++unguarded_planner, ++alive;
  }
  Plan(const Plan&) = delete;
  ~Plan() { ++unguarded_planner, --alive; }

  int key;
  int uses = 0;
};

// Calls take their states in any order, so they also wait for each other in circles.
void use_plans(Context& ctx, In<int32_t, "n"> a, Out<int32_t, "n"> b) {
  ctx.parallel_for(a.size(), [&](int64_t i) { b(i) = ctx.state<Plan>(a(i)).key; });
  for (int64_t i = 0; i < a.size(); ++i) {
    Plan& plan = ctx.state<Plan>(a(i));
    const int uses = ++plan.uses;
    std::this_thread::yield();
    require(plan.uses == uses, "another call holds the state");
  }
}

void states_have_one_holder_and_are_all_destroyed() {
  using Function =
      Op<use_plans, ContextParam, InOf<int32_t, 0, Stride::any, N>, OutOf<int32_t, 1, N>>;
  constexpr int kCapacity = 64;
  for (const int keys : {3, 3 * kCapacity}) {
    with_each_pool([&](Pool& pool) {
      const Site site = site_of<Function>("n", {"", {-1}});
      at_once(4, [&](int thread) {
        for (int run = 0; run < 8; ++run) {
          Random random(current_seed = 100 * thread + run);
          Array a("int32", {4, 3}), b = a;
          for (int64_t i = 0; i < a.size(); ++i) a.set(i, static_cast<float>(random.below(keys)));
          expect_success(site.execute(pool, {&a}, {&b}));
          expect(a.bytes == b.bytes);
          a.set(random.below(a.size()), -1);
          expect_error(site.execute(pool, {&a}, {&b}), "op: no such plan");
        }
      });
      // Calls that end together may leave the trimming to the next one.
      Array a("int32", {1}), b = a;
      a.set(0, 0);
      expect_success(site.execute(pool, {&a}, {&b}));
      expect(alive > 0 && alive <= std::min(keys, kCapacity), std::to_string(alive));
    });
    expect(alive == 0);
  }
}

}  // namespace
}  // namespace ferrule::test

int main() {  // NOLINT(bugprone-exception-escape): that fails the run, as it should.
  using namespace ferrule::test;
  FERRULE_RUN_TEST(nested_loops_run_each_iteration_once_or_fail);
  FERRULE_RUN_TEST(sums_take_terms_from_any_thread);
  FERRULE_RUN_TEST(states_have_one_holder_and_are_all_destroyed);
}
