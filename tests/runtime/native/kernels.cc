// Kernels, through the real handlers and launch loops, against plain loops.

#include <atomic>

#include "ferrule/cpu/launch.h"
#include "harness.h"

namespace ferrule::test {
namespace {

using std::int64_t;
using N = Extent<0>;
using M = Extent<1>;
constexpr Stride kAny = Stride::any, kDense = Stride::dense, kShared = Stride::shared;

template <class Kernel>
Site site_of(const std::string& dims, const Attributes& attributes) {
  return {layout_of(Kernel{}, dims), detail::cpu::Launch<Kernel>::run, attributes};
}

/// Lengths on both sides of those at which the runtime changes its ways.
Shape random_batch(Random& random) {
  while (true) {
    Shape batch(random.below(5));
    for (int64_t& length : batch) {
      length = random.below(40) ? random.one_of({1, 2, 2, 3, 3, 5, 8, 17, 65, 257, 1025, 2100}) : 0;
    }
    if (volume(batch) <= 4500) return batch;
  }
}

/// The runtime checks what a build assumes, so any build must be right for any shapes.
void with_random_cases(const std::vector<void (*)(Pool&, Random&)>& builds) {
  with_each_pool([&](Pool& pool) {
    for (int i = 0; i < 12 * std::ssize(builds); ++i) {
      Random random(++current_seed);
      builds[i % builds.size()](pool, random);
    }
  });
}

void expect_values(Array& got, const std::vector<float>& values, int line = __builtin_LINE()) {
  Array expected = got;
  for (int64_t i = 0; i < std::ssize(values); ++i) expected.set(i, values[i]);
  expect(got.size() == std::ssize(values) && got.bytes == expected.bytes, "", __FILE__, line);
}

std::vector<float> values_of(Array& array) {
  std::vector<float> values(array.size());
  for (int64_t i = 0; i < array.size(); ++i) values[i] = array.get(i);
  return values;
}

void digits(In<int8_t> a, In<half> b, In<float> c, In<double> d, In<Complex<double>> e,
            InOut<float> f, Out<float> g) {
  g = static_cast<float>(a + 8 * (static_cast<float>(b) + 8 * (c + 8 * (d + 8 * e.imag()))));
  f += g;
}

template <Stride A, Stride B>
void check_digits(Pool& pool, Random& random) {
  using Kernel =
      Op<digits, InOf<int8_t, 0, A>, InOf<half, 1, A>, InOf<float, 2, B>, InOf<double, 3, A>,
         InOf<Complex<double>, 4, A>, InOutOf<float, 5>, OutOf<float, 6>>;
  const Shape batch = random_batch(random);
  std::vector<Array> in;
  for (const char* dtype : {"int8", "float16", "float32", "float64", "complex128"}) {
    in.emplace_back(dtype, random.part_of(batch), random);
  }
  Array start("float32", batch, random);
  std::vector<float> f = values_of(start), g(f.size());
  // XLA may also pass an InOut's buffer as an In, which must then be read as it was.
  const bool in_place = random.below(2), twice = in_place && random.below(2);
  if (twice) in[2] = start;
  for (int64_t i = 0; i < start.size(); ++i) {
    for (int k = 4; k >= 0; --k) g[i] = 8 * g[i] + in[k].get(in[k].member(batch, i));
    f[i] += g[i];
  }
  const Site site = site_of<Kernel>("", {});
  for (int run = 0; run < 2; ++run) {  // The first call of a site is paced in another way.
    Array before = start, apart("float32", batch), out("float32", batch);
    Array& after = in_place ? before : apart;
    expect_success(site.execute(
        pool, {&in[0], &in[1], twice ? &before : &in[2], &in[3], &in[4], &before}, {&after, &out}));
    expect_values(after, f);
    expect_values(out, g);
  }
}

void scalars_of_every_width_broadcast() {
  with_random_cases(
      {check_digits<kDense, kDense>, check_digits<kDense, kShared>, check_digits<kAny, kDense>});
}

/// A Sum that keeps some batch axes, and may start at an array, in place or not.
struct RandomSum {
  RandomSum(const char* dtype, const Shape& kept, const Shape& dims, Random& random)
      : start(dtype, kept + dims, random),
        result(dtype, kept + dims),
        started(random.below(2)),
        in_place(started && random.below(2)),
        expected(started ? values_of(start) : std::vector<float>(start.size())) {}

  void add_to_call(std::vector<Array*>& operands, std::vector<Array*>& results) {
    if (in_place) result = start;
    if (started) operands.push_back(in_place ? &result : &start);
    results.push_back(&result);
  }

  Array start, result;
  bool started, in_place;
  std::vector<float> expected;
};

/// The axes that two sums keep: often the same leading ones, as under `vmap`, but also any others.
std::pair<Shape, Shape> random_kept(const Shape& batch, Random& random) {
  if (random.below(2)) return {random.part_of(batch), random.part_of(batch)};
  Shape kept(batch.begin(), batch.begin() + random.below(std::ssize(batch) + 1));
  kept.resize(batch.size(), 1);
  return {kept, kept};
}

void check_sums(const Site& site, Pool& pool, const std::vector<Array*>& arguments, Array& out,
                const std::vector<float>& expected, RandomSum& first, RandomSum& second) {
  for (int run = 0; run < 2; ++run) {
    std::vector<Array*> operands = arguments, results{&out};
    first.add_to_call(operands, results);
    second.add_to_call(operands, results);
    expect_success(site.execute(pool, operands, results));
    expect_values(out, expected);
    expect_values(first.result, first.expected);
    expect_values(second.result, second.expected);
  }
}

std::string starts_of(const RandomSum& first, const RandomSum& second) {
  return {"01"[first.started], "01"[second.started]};
}

void rows(In<float, "n"> a, In<float> b, Scratch<float, "n"> c, Out<float, "n"> d, Sum<int32_t> e,
          Sum<half, "n"> f) {
  for (int64_t j = 0; j < a.size(); ++j) c(j) = a(j) + b;
  for (int64_t j = 0; j < a.size(); ++j) d(j) = c(a.size() - 1 - j);
  for (int64_t j = 0; j < a.size(); ++j) f(j) += c(j);
  e -= static_cast<int32_t>(b);
}

template <Stride Row, Stride Sums>
void check_rows(Pool& pool, Random& random) {
  using Kernel = Op<rows, InOf<float, 0, Row, N>, InOf<float, 1, kDense>, ScratchOf<float, 2, N>,
                    OutOf<float, 3, N>, SumOf<int32_t, 4, Sums>, SumOf<half, 5, Sums, N>>;
  const Shape batch = random_batch(random);
  const int64_t n = random.below(4);
  const auto kept = random_kept(batch, random);
  Array a("float32", random.part_of(batch) + Shape{n}, random);
  Array b("float32", random.part_of(batch), random), d("float32", batch + Shape{n});
  RandomSum e("int32", kept.first, {}, random), f("float16", kept.second, {n}, random);
  std::vector<float> reversed(d.size());
  for (int64_t i = 0; i < volume(batch); ++i) {
    const float shift = b.get(b.member(batch, i));
    e.expected[e.start.member(batch, i)] -= shift;
    for (int64_t j = 0; j < n; ++j) {
      const float value = a.get(a.member(batch, i) * n + j) + shift;
      reversed[i * n + n - 1 - j] = value;
      f.expected[f.start.member(batch, i) * n + j] += value;
    }
  }
  check_sums(site_of<Kernel>("n", {starts_of(e, f), {-1}}), pool, {&a, &b}, d, reversed, e, f);
}

void sums_keep_any_axes_beside_scratch_and_staged_scalars() {
  with_random_cases(
      {check_rows<kAny, kAny>, check_rows<kDense, kShared>, check_rows<kShared, kDense>});
}

void outer(Index<"n,m"> at, In<float, "n"> a, In<float, "m"> b, Out<float, "n,m"> c, Sum<double> d,
           Sum<float, "m"> e) {
  c(at) = a(at[0]) * b(at[1]);
  d += c(at);
  e(at[1]) += c(at);
}

using Outer = Op<outer, glue::Grid<N, M>, InOf<float, 0, kAny, N>, InOf<float, 1, kAny, M>,
                 OutOf<float, 2, N, M>, SumOf<double, 3, kAny>, SumOf<float, 4, kAny, M>>;

void check_outer(Pool& pool, Random& random) {
  const Shape batch = random_batch(random);
  const int64_t n = random.below(4), m = random.below(2 + 300 / (1 + volume(batch)));
  const auto kept = random_kept(batch, random);
  Array a("float32", random.part_of(batch) + Shape{n}, random);
  Array b("float32", random.part_of(batch) + Shape{m}, random), c("float32", batch + Shape{n, m});
  RandomSum d("float64", kept.first, {}, random), e("float32", kept.second, {m}, random);
  std::vector<float> products(c.size());
  for (int64_t at = 0; at < c.size(); ++at) {
    const int64_t i = at / (n * m), row = at / m % n, column = at % m;
    products[at] = a.get(a.member(batch, i) * n + row) * b.get(b.member(batch, i) * m + column);
    d.expected[d.start.member(batch, i)] += products[at];
    e.expected[e.start.member(batch, i) * m + column] += products[at];
  }
  check_sums(site_of<Outer>("nm", {starts_of(d, e), {n, -1}}), pool, {&a, &b}, c, products, d, e);
}

void each_point_of_a_grid_runs_once() { with_random_cases({check_outer, check_outer}); }

void scatter(In<float> a, In<int32_t> b, Sum<float, "n"> c) {
  require(a < 100, "too large");
  if (a < -100) throw std::runtime_error("too small");
  c(b) += a / 7;
}

using Scatter =
    Op<scatter, InOf<float, 0, kDense>, InOf<int32_t, 1, kDense>, SumOf<float, 2, kAny, N>>;

void concurrent_calls_of_one_site_give_the_same_bits() {
  with_each_pool([](Pool& pool) {
    for (const int64_t n : {5, 70'000}) {  // The second is added up in slices, on several threads.
      Random random(++current_seed);
      const int64_t count = n == 5 ? 3000 : 2 * n;
      if (n > 5 && pool.size != 2) continue;
      Array a("float32", {count}, random), b("int32", {count});
      for (int64_t i = 0; i < count; ++i) b.set(i, static_cast<float>(random.below(n)));
      Array alone("float32", {1, n});
      expect_success(site_of<Scatter>("n", {"0", {n}}).execute(pool, {&a, &b}, {&alone}));
      const Site site = site_of<Scatter>("n", {"0", {n}});
      at_once(4, [&](int) {
        for (int run = 0; run < 3; ++run) {
          Array c("float32", {1, n});
          expect_success(site.execute(pool, {&a, &b}, {&c}));
          expect(c.bytes == alone.bytes);
        }
      });
    }
  });
}

void failure_anywhere_fails_that_call_alone() {
  with_each_pool([](Pool& pool) {
    const Site site = site_of<Scatter>("n", {"0", {4}});
    at_once(4, [&](int kind) {
      Random random(current_seed = kind);
      for (int run = 0; run < 8; ++run) {
        const int64_t count = 1 + random.below(3000), place = random.below(count);
        Array a("float32", {count}, random), b("int32", {1}), c("float32", {1, 4});
        a.set(place, kind == 0 ? 200.0f : kind == 1 ? -200.0f : 0.0f);
        b.set(0, kind == 2 ? 4 : 3);
        const std::string error = site.execute(pool, {&a, &b}, {&c});
        const char* const messages[] = {"op: too large", "op: too small", "op: index 4 is out"};
        kind < 3 ? expect_error(error, messages[kind]) : expect_success(error);
      }
    });
  });
}

std::thread::id caller;
std::atomic<int> helpers_failing;

// The caller stays until two helpers have come, which then both fail.
void fail_on_helpers(Out<float> a) {
  const bool is_caller = std::this_thread::get_id() == caller;
  if (!is_caller) ++helpers_failing;
  while (helpers_failing < 2) std::this_thread::yield();
  require(is_caller, "on a helper");
  a = 1;
}

void failure_on_helper_threads_reaches_the_caller() {
  Pool pool(8);
  caller = std::this_thread::get_id();
  for (int run = 0; run < 10; ++run) {
    helpers_failing = 0;
    Array a("float32", {500});
    using Kernel = Op<fail_on_helpers, OutOf<float, 0>>;
    expect_error(site_of<Kernel>("", {}).execute(pool, {}, {&a}), "op: on a helper");
  }
}

void frame_that_does_not_fit_is_refused_or_stays_in_bounds() {
  Pool pool(2);
  const Site site = site_of<Outer>("nm", {"01", {-1, -1}});
  int refused = 0, accepted = 0;
  for (int i = 0; i < 1500; ++i) {
    Random random(++current_seed);
    std::vector<Array> arrays{{"float32", {2, 1, 3}}, {"float32", {1, 2, 4}},
                              {"float32", {2, 1, 4}}, {"float32", {2, 2, 3, 4}},
                              {"float64", Shape{2}},  {"float32", {2, 1, 4}}};
    for (int64_t edits = 1 + random.below(2); edits > 0; --edits) {
      Array& array = arrays[random.below(6)];
      Shape shape = array.shape;
      if (random.below(4) == 0) shape.resize(random.below(5), 1);
      if (!shape.empty()) shape[random.below(std::ssize(shape))] = random.below(5);
      array = Array(random.below(10) ? array.dtype->name : "int8", shape);
    }
    std::vector<Array*> operands, results;
    const int64_t split = random.below(10) ? 3 : random.below(7);
    for (int k = 0; k < 6; ++k) (k < split ? operands : results).push_back(&arrays[k]);
    const std::string error = site.execute(pool, operands, results);
    expect(error.empty() || error.starts_with("op: "), error);
    ++(error.empty() ? accepted : refused);
  }
  expect(refused > 1000 && accepted > 50);
}

void length(Out<int32_t> a, std::string_view text) {
  a = 0;
  for (const char c : text) a += c != 0;
}

void attributes_that_do_not_fit_are_refused() {
  for (const Attributes& wrong : {Attributes{"", {4}}, {"00", {4}}, {"0", {}}, {"0", {4, 4}}}) {
    expect_error(site_of<Scatter>("n", wrong).refusal, "do not fit");
  }
  using Length = Op<length, OutOf<int32_t, 0>, glue::Static<std::string_view, 0>>;
  const auto site = [](FerruleText text) {
    return site_of<Length>("", {"", {}, std::string(reinterpret_cast<char*>(&text), 8) + "abc"});
  };
  expect_error(site({8, 4}).refusal, "do not fit");
  expect_error(site({UINT32_MAX, 2}).refusal, "do not fit");
  Pool pool(1);
  Array a("int32", {});
  expect_success(site({8, 3}).execute(pool, {}, {&a}));
  expect_values(a, {3});
}

}  // namespace
}  // namespace ferrule::test

int main() {  // NOLINT(bugprone-exception-escape): that fails the run, as it should.
  using namespace ferrule::test;
  FERRULE_RUN_TEST(scalars_of_every_width_broadcast);
  FERRULE_RUN_TEST(sums_keep_any_axes_beside_scratch_and_staged_scalars);
  FERRULE_RUN_TEST(each_point_of_a_grid_runs_once);
  FERRULE_RUN_TEST(concurrent_calls_of_one_site_give_the_same_bits);
  FERRULE_RUN_TEST(failure_anywhere_fails_that_call_alone);
  FERRULE_RUN_TEST(failure_on_helper_threads_reaches_the_caller);
  FERRULE_RUN_TEST(frame_that_does_not_fit_is_refused_or_stays_in_bounds);
  FERRULE_RUN_TEST(attributes_that_do_not_fit_are_refused);
}
