// Kernels that fail for some `k`. The tests find each faulty line by its comment.
#include <ferrule/ferrule.h>

#include <array>
#include <cassert>
#include <vector>

using namespace ferrule;

using Row = In<float, "n">;
using Table = In<float, "h,w">;
using Whole = In<int32_t>;

FERRULE_KERNEL void neighbour(Index<"n"> i, Row x, Whole k, Out<float, "n"> y) {
  y(i) = x(i) - x(i - k);  // neighbour
}

FERRULE_KERNEL void column(Table x, Whole k, Out<float> y) {
  y = x(0, k);  // column
}

FERRULE_KERNEL void chosen(Table x, Whole k, Out<float> y) {
  y = *(x(0, 0) > 0 ? &x(0, k) : &x(k, 1));  // chosen
}

FERRULE_KERNEL void chosen_complex(In<Complex<float>, "h,w"> x, Whole k, Out<Complex<float>> y) {
  y = *(k > 0 ? &x(0, k) : &x(1, 0));  // chosen_complex
}

FERRULE_KERNEL void among_many(Table x, Whole k, Out<float> y) {
  const float* at = &x(0, 0);
  for (int i = 0; i < 6; ++i) at = k == i ? &x(0, i) : at;
  y = *at;  // among_many
}

FERRULE_KERNEL void chosen_row(Table x, Whole k, Out<float> y) {
  const auto row = k > 0 ? x[0] : x[1];
  y = row(k);  // chosen_row
}

FERRULE_KERNEL void casts_const_away(Row x, Whole k, Out<float> y) {
  if (k > 0) *const_cast<float*>(x.data()) = 9;  // casts_const_away
  y = 1;
}

FERRULE_KERNEL void too_long(Row x, Whole k, Out<float, "n"> y) {
  for (int64_t i = 0; i < x.size() + k; ++i) y(i) = x(0);  // too_long
}

FERRULE_KERNEL void wrapped(Row x, Whole k, Out<float> y) {
  const size_t count = x.size() - static_cast<uint8_t>(k);
  for (size_t i = 0; i < count; ++i) y += x(i);  // wrapped
}

FERRULE_KERNEL void far_choice(Index<"n"> i, Row x, Whole k, Out<float, "n"> y) {
  const int64_t far = int64_t{k} << 42, near = k + 1;
  y(i) = x(i) * (k > 0 ? x(far) : x(near));  // far_choice
}

FERRULE_KERNEL void in_a_search(Row x, Whole k, Out<float> y) {
  for (y = 1; y < 100;) y *= 1 + x(k);  // in_a_search
}

FERRULE_KERNEL void pointer(Table x, Whole k, Out<float> y) {
  const float* row = &x(1, 0);
  y = row[k];  // pointer
}

FERRULE_KERNEL void scratch(Row x, Whole k, Scratch<float, "n"> work, Out<float> y) {
  work(k) = x(0);  // scratch
  y = work(0);
}

FERRULE_KERNEL void tile(Team team, Row x, Whole k, Out<float> y) {
  auto part = team.tile<float, 4>();
  team.for_each(4, [&](int64_t i) { part(i + k) = x(i); });  // tile
  team.once([&] { y = part(1); });
}

FERRULE_KERNEL void local(Row x, Whole k, Out<float> y) {
  const float table[2][3] = {{x(0), x(1), x(2)}, {x(3), x(2), x(1)}};
  y = table[0][k];  // local
}

FERRULE_KERNEL void member(Row x, Whole k, Out<float> y) {
  const struct { std::array<float, 2> first, second; } both = {{x(0), x(1)}, {x(2), x(3)}};
  y = both.first[k];  // member
}

FERRULE_INLINE float total(const float* values, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += values[i];  // local_pointer fixed_overrun
  return sum;
}

FERRULE_KERNEL void local_pointer(Row x, Whole k, Out<float> y) {
  const float values[3] = {x(0), x(1), x(2)};
  y = total(values, k);
}

FERRULE_KERNEL void fixed_overrun(Row x, Whole k, Out<float> y) {
  const float values[3] = {x(0), x(1), x(2)};
  y = k > 0 ? total(values, 4) : x(0);
}

FERRULE_KERNEL void beside_the_heap(Row x, Whole k, Out<float> y) {
  const std::vector<float> copy(x.data(), x.data() + x.size());
  y = copy[0] * x.data()[k];  // beside_the_heap
}

FERRULE_KERNEL void quotient(Row x, Whole k, Out<float> y) {
  const int32_t whole = 1 / k;  // quotient
  y = x(0) * static_cast<float>(whole);
}

FERRULE_KERNEL void lowest(Row x, Whole k, Out<float> y) {
  const int32_t dividend = x(0) > 0 ? INT32_MIN : 5;
  const int32_t whole = dividend / k;  // lowest
  y = x(0) * static_cast<float>(whole);
}

FERRULE_KERNEL void asserts(Row x, Whole k, Out<float> y) {
  assert(k > 0);  // asserts
  y = x(0);
}

FERRULE_KERNEL void vast(Row x, Whole k, Out<float> y) {
  float values[5'000'000];
  for (int i = 0; i < k; ++i) values[i] = x(i % 4);
  y = values[k - 1];
}

FERRULE_INLINE float nested(float x, int depth) {
  return depth == 0 ? x : sin(nested(x, depth - 1));
}

FERRULE_KERNEL void bottomless(Row x, Whole k, Out<float> y) { y = nested(x(0), k); }
