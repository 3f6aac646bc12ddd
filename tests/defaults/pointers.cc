// Kernels with pointers that only the general route can check. Each is right for one `k`, and the
// line that another gets wrong has its name in a comment.

#include <ferrule/ferrule.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <unordered_set>
#include <vector>

using namespace ferrule;

using Row = In<float, "n">;
using Table = In<float, "m,n">;

FERRULE_INLINE float pairwise(const float* p, int64_t n) {
  if (n == 1) return *p;  // of_view of_local of_heap of_global in_team
  return pairwise(p, n / 2) + pairwise(p + n / 2, n - n / 2);
}

FERRULE_KERNEL void of_view(Row x, In<int32_t> k, Out<float> y) { y = pairwise(x.data(), k); }

FERRULE_KERNEL void of_local(Row x, In<int32_t> k, Out<float> y) {
  float own[4];
  for (int i = 0; i < 4; ++i) own[i] = 2 * x(i);
  y = pairwise(own, k);
}

FERRULE_KERNEL void in_team(Team team, Row x, In<int32_t> k, Scratch<float, "n"> work,
                            Out<float> y) {
  auto tile = team.tile<float, 4>();
  team.for_each(4, [&](int64_t i) { tile(i) = work(i) = x(i); });
  const float sum = team.sum(4, [&](int64_t i) { return tile(i) * pairwise(work.data(), k); });
  team.once([&] { y = sum; });
}

FERRULE_INLINE float corner(Table x, const int* columns, int depth) {
  if (depth == 0) return x(0, columns[1]);  // by_axis
  return corner(x, columns, depth - 1) * corner(x, columns, depth / 2);
}

FERRULE_KERNEL void by_axis(Table x, In<int32_t> k, Out<float> y) {
  const int columns[] = {0, k};
  y = corner(x, columns, k > 0);
}

FERRULE_KERNEL void swapped(Table x, In<int32_t> k, Scratch<float, "m,n"> a,
                            Scratch<float, "m,n"> b, Out<float> y) {
  const Scratch<float, "m,n">*from = &a, *to = &b;
  a(0, 1) = x(0, 1);
  for (int step = 0; step < 2 * k; ++step, std::swap(from, to))
    (*to)(0, 1) = 2 * (*from)(0, k);  // swapped
  y = a(0, 1);
}

struct Shape {
  FERRULE_INLINE virtual float at(const float* p) const = 0;
};
struct Left : Shape {
  FERRULE_INLINE float at(const float* p) const override { return p[-1]; }  // by_virtual
};
struct Right : Shape {
  FERRULE_INLINE float at(const float* p) const override { return p[1]; }
};

FERRULE_KERNEL void by_virtual(Row x, In<int32_t> k, Out<float> y) {
  const Left left;
  const Right right;
  const Shape* const shapes[] = {&right, &left};
  y = shapes[x(0) > 0]->at(x.data() + k);
}

FERRULE_KERNEL void allocated(Row x, In<int32_t> k, Out<float> y) {
  auto* const own = static_cast<float*>(malloc(x.size() * sizeof(float)));
  for (int i = 0; i < x.size(); ++i) own[i] = x(i) * x(i);
  y = own[k];  // allocated
  free(own);
}

FERRULE_KERNEL void counted(Row x, In<int32_t> k, Out<int32_t, "4"> y) {
  for (int i = 0; i < x.size(); ++i)
    __atomic_fetch_add(y.data() + int(x(i)) / k, i + 1, __ATOMIC_RELAXED);  // counted
}

struct Span {
  const float* values;
  int count;
};

FERRULE_INLINE float sum_of(const Span* span, int node) {
  if (node >= span->count) return 0;
  const float own = span->values[node];  // kept kept_constant kept_by_each
  return sum_of(span, 2 * node + 1) * 2 + own + sum_of(span, 2 * node + 2) * 3;
}

FERRULE_KERNEL void kept(Row x, In<int32_t> k, Out<float> y) {
  float own[4];
  for (int i = 0; i < 4; ++i) own[i] = x(i);
  const Span span{own, k};
  y = sum_of(&span, 0);
}

FERRULE_KERNEL void kept_constant(Row x, In<int32_t> k, Out<float> y) {
  static constexpr float kWeights[] = {4, 3, 2, 1};
  const Span span{kWeights, k};
  y = x(0) * sum_of(&span, 0);
}

/// The outermost call's array is read while those of the others are alive.
FERRULE_INLINE float nested(const Span* outer, float value, int count, int depth) {
  const float own[] = {value, 2 * value, 3 * value};
  const Span span{own, outer ? 3 : count};
  if (depth == 0) return sum_of(outer, 0) + sum_of(&span, 0);
  return nested(outer ? outer : &span, value + 1, count, depth - 1) * 2;
}

FERRULE_KERNEL void kept_by_each(Row x, In<int32_t> k, Out<float> y) {
  y = nested(nullptr, x(0), k, int(x(1)));
}

struct Cursor {
  const float* at;
  int stride;
};

FERRULE_INLINE float take(Cursor& cursor, int count) {
  if (count > 1) {
    const float first = take(cursor, count / 2);
    return 10 * first + 10 * take(cursor, count - count / 2);
  }
  const float value = *cursor.at;
  cursor.at += cursor.stride;  // strides
  return value;
}

FERRULE_KERNEL void strides(Row x, In<int32_t> k, Out<float> y) {
  float own[4];
  for (int i = 0; i < 4; ++i) own[i] = x(i);
  Cursor column{own + 1, k};
  y = take(column, int(x(1)));
}

FERRULE_KERNEL void unset(Team team, Row x, In<int32_t> k, Out<float> y) {
  float own[100];
  auto tile = team.tile<float, 8>();
  for (int i = 0; i < k; ++i) own[i] = x(i % 4);
  team.for_each(k / 25, [&](int64_t i) { tile(i) = 1000; });
  team.once([&] { y = pairwise(own, 100) + pairwise(&tile(0), 8); });
}

FERRULE_KERNEL void read_first(Row x, In<int32_t> k, Out<float> direct) {
  float own[64];
  own[k] += x(1);
  for (int i = 0; i < 8 + k; ++i) direct += own[i];
}

FERRULE_KERNEL void read_first_by_recursion(Row x, In<int32_t> k, Out<float> y) {
  float own[64];
  own[k] += x(1);
  y = pairwise(own, 8 + k);
}

FERRULE_KERNEL void copies_unset(In<float, "64"> x, In<int32_t> k, Out<float> y, Out<float> z) {
  struct Row64 {
    float at[64];
  } row, unset;
  memcpy(&row, x.data(), sizeof row);
  row.at[k & 63] += 1;
  y = row.at[(k + 1) & 63];
  row = unset;
  row.at[k & 63] += 1;
  z = row.at[(k + 1) & 63];
}

FERRULE_KERNEL void strides_past_a_table(Row x, In<int32_t> k, Out<float> y) {
  const float table[] = {1, 2, 3, 4};
  Cursor column{table + 1, k};
  y = take(column, int(x(1)));
}

#if !defined(__CUDACC__)

struct Step {
  const Step* before;
  const float* values;
};

/// At the end of the path, it reads the array of the call that is `back` steps away.
float path(const Step* before, int depth, int back, int k) {
  const float own[] = {float(depth), float(2 * depth)};
  const Step step{before, own};
  if (depth > 0) return path(&step, depth - 1, back, k) + own[k > 5];
  for (before = &step; back > 0; --back) before = before->before;
  return before->values[k];
}

FERRULE_KERNEL void on_a_path(In<int32_t> back, In<int32_t> k, Out<float> y) {
  y = path(nullptr, 40, back, k);
}

FERRULE_KERNEL void of_heap(Row x, In<int32_t> k, Out<float> y) {
  const std::vector<float> own(x.begin(), x.end());
  y = pairwise(own.data(), k);
}

FERRULE_KERNEL void of_global(Row x, In<int32_t> k, Out<float> y) {
  static const std::vector<float> weights{1, 2, 3};
  static float table[] = {weights[2], weights[1], weights[0], 0.5};
  y = x(0) * pairwise(table, k);
}

FERRULE_KERNEL void copied(Row x, In<int32_t> k, Out<float> y) {
  std::vector<float> own(k);
  std::copy(x.begin(), x.end(), own.begin());  // copied
  y = own[k - 1];
}

FERRULE_KERNEL void walked(Row x, In<int32_t> k, Out<float> y) {
  const std::vector<float> own(x.begin(), x.end());
  const float* p = own.data();
  while (*p < k) ++p;  // walked
  y = *p;
}

/// As in Fortran, `p` starts at one.
float from_one(const float* p, int low, int high) {
  if (low == high) return p[low];  // one_based
  return from_one(p, low, (low + high) / 2) + from_one(p, (low + high) / 2 + 1, high);
}

FERRULE_KERNEL void one_based(Row x, In<int32_t> k, Out<float> y) {
  const std::vector<float> before(6), own(x.begin(), x.end());
  y = from_one(own.data() - 1, k, 4) + from_one(before.data() - 1, 1, 6);
}

FERRULE_KERNEL void regrown(Row x, In<int32_t> k, Out<float> y) {
  auto* own = static_cast<float*>(malloc(sizeof(float)));
  own[0] = x(0);
  own = static_cast<float*>(realloc(own, k * sizeof(float)));
  for (int i = 1; i < x.size(); ++i) own[i] = own[i - 1] * x(i);  // regrown
  y = own[k - 1];
  free(own);
}

FERRULE_KERNEL void exchanged(Row x, In<int32_t> k, Out<float> y) {
  std::vector<float> longer(x.begin(), x.end()), shorter(2, 5);
  float *p = longer.data(), *q = shorter.data();
  for (int step = 0; step < k; ++step) std::swap(p, q);
  y = p[int(x(2))];  // exchanged
}

struct Walk {
  const float* values;
  std::vector<int> seen;
};

void visit(Walk& walk, int node, int count) {
  if (node >= count) return;
  visit(walk, 2 * node + 1, count);
  walk.seen.push_back(int(walk.values[node]));  // in_context
  visit(walk, 2 * node + 2, count);
}

FERRULE_KERNEL void in_context(Row x, In<int32_t> k, Out<float> y) {
  Walk walk{x.data(), {}};
  visit(walk, 0, k);
  for (const int digit : walk.seen) y = 10 * y + digit;
}

FERRULE_KERNEL void listed(Row x, In<int32_t> k, Out<float> y) {
  const float evens[] = {x(0), x(2)}, all[] = {x(0), x(1), x(2), x(3)};
  std::vector<const float*> rows(x.size());
  for (int i = 0; i < x.size(); ++i) rows[i] = i % 2 ? evens : all;
  y = rows[int(x(1))][k + 2] + rows[int(x(0))][k];  // listed
}

FERRULE_KERNEL void lines(In<uint8_t, "n"> text, Out<int32_t> count) {
  static const std::vector<int> separator{'\n'};
  const uint8_t *p = text.data(), *const end = p + text.size();
  for (; (p = static_cast<const uint8_t*>(memchr(p, separator[0], end - p))); ++p) count += *p > 0;
}

FERRULE_KERNEL void hashed(In<uint8_t, "n"> text, In<float> scale, Out<float> y) {
  std::vector<std::string_view> pairs;
  for (int64_t i = 0; i + 1 < text.size(); ++i)
    pairs.emplace_back(reinterpret_cast<const char*>(text.data()) + i, 2);
  y = scale * float(std::unordered_set(pairs.begin(), pairs.end()).size());
}

FERRULE_KERNEL void catching(Row x, In<int32_t> k, Out<float> y) {
  try {
    if (k < 0) throw std::invalid_argument("k is negative");
    y = x.data()[k];
  } catch (const std::invalid_argument&) {
    y = -1;
  }
}

FERRULE_KERNEL void throwing(Row x, In<int32_t> k, Out<float> y) {
  if (k < 0) throw std::invalid_argument("k is negative");
  y = x.data()[k];  // throwing
}

#endif
