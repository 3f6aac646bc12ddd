// One kernel for each group of the things that lanes understand. Each writes a row for each case.

#include <ferrule/ferrule.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

using namespace ferrule;

namespace shapes {
namespace {

constexpr int kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};
enum { kThree = 3 };

template <class T>
struct Pair {
  T low, high;
};

struct Found {
  Pair<float> range;
  int steps;
};

template <class T, int Scale = 2>
FERRULE_INLINE auto scaled(const T& x, T shift = 1) {
  return x * Scale + shift;
}

FERRULE_INLINE float twice(float x) { return 2 * x; }
FERRULE_INLINE float twice(float x, float y) { return 2 * (x + y); }

// Its arguments are not in the order of Ferrule's.
template <class T>
FERRULE_INLINE T lerp(T t, T from, T to) {
  return from + t * (to - from);
}

template <int N>
FERRULE_INLINE void sort(float (&values)[N], int count) {
  for (int i = 1; i < count; ++i) {
    for (int j = i; j > 0 && values[j - 1] > values[j]; --j) std::swap(values[j - 1], values[j]);
  }
}

FERRULE_INLINE Found bisect(float target) {
  Found found{Pair<float>{0, 64}, 0};
  while (true) {
    const float middle = (found.range.low + found.range.high) / 2;
    if (middle == target || ++found.steps == 9) return found;
    if (middle < target) {
      found.range.low = middle;
    } else {
      found.range = Pair<float>{found.range.low, middle};
    }
  }
}

}  // namespace

FERRULE_KERNEL void language(Index<"n"> i, In<float, "n"> x, In<int32_t, "n"> k,
                             Out<float, "12,n"> out, int times = 2) {
  using Limits = float;
  constexpr int kSize = kThree + 7;
  const float v = x(i);
  out(0, i) = scaled(v) + shapes::scaled<int, 3>(k(i), 2) + twice(v) + twice(v, 1);
  out(1, i) = lerp(0.25f, v, 8.0f);
  out(2, i) = kPrimes[k(i) & 7] + std::min(v, std::numeric_limits<Limits>::max());

  float values[kSize] = {v, 3, -v, float(k(i)), 1};
  values[k(i) & 7] += 2;
  sort(values, 3 + (k(i) & 3));
  out(3, i) = values[0] + 2 * values[2] + 4 * values[k(i) & 3];

  int64_t counts[2][3] = {};
  for (int step = 0; step < k(i) % 5; ++step) counts[step & 1][1] += step * 5000000000;
  out(4, i) = (counts[0][1] - counts[1][1]) % 1000003;

  auto [range, steps] = bisect(abs(v));
  out(5, i) = range.high - range.low + steps;

  int n = k(i) & 3, before = n++;
  if constexpr (kSize > 5) before += times;
  out(6, i) = before * 10 + n;

  out(7, i) = 0;
  for (int step = 0; step < times; ++step) out(7, i) += v > 0 and not(k(i) & 1) ? v : 1;

  const auto halved = [=](float y) {
    if (y < v) return float(0);
    return y / 2;
  };
  out(8, i) = halved(3) + halved(-v);
  out(9, i) = k(i) != 0 && 100 / k(i) > 3 ? 100 % k(i) : -1;
  out(10, i) = x(min(i + 2, x.size() - 1)) - x(max(i - 1, 0)) + x((i + 5) % x.size());
  out(11, i) = x(x.size() - 1 - i) + (i > 0 ? x(i - 1) : 0) + x(clamp(int(i) - 20, 0, 0));
}

}  // namespace shapes

template <class T>
FERRULE_KERNEL void maths(In<T> x, In<int32_t> k, Out<T, "12"> out) {
  T sine, cosine;
  sincos(x, &sine, &cosine);
  out(0) = sine + 2 * cosine;
  out(1) = std::exp(-fabs(x)) + expf(float(k % 3));
  out(2) = pow(x, 2) + pow(fabs(x), 0.5) + pow(T(-1.25), k % 7);
  out(3) = atan2(x, k) + hypot(x, 3);
  out(4) = lround(x) + floor(x / 3) + fmod(x, 3);
  out(5) = max(x, 0.0);
  out(6) = std::max(T(1), x);
  out(7) = clamp(x, -1, 2.5f);
  out(8) = isnan(x) + 2 * isinf(x) + 4 * signbit(x) + 8 * isfinite(x);
  out(9) = abs(k) + abs(x) * std::numbers::pi_v<T>;
  out(10) = tgamma(T(k & 3) + 1) + rsqrt(x * x + 1);
  out(11) = min(uint32_t(k), -1) + fma(x, 2, k);
}

/// Every step rounds to `T`, which may be short.
template <class T>
FERRULE_KERNEL void stored(In<T> x, In<T, "m"> table, In<int32_t> k, InOut<T> state, Out<T> out) {
  T value = x;
  for (int step = 0; step < (k & 3); ++step) value = value + table((k + step) & 7);
  if (k & 4) state = value > x ? value : state;
  out = value;
}

template <class T>
FERRULE_KERNEL void orbit(In<Complex<T>> c, Out<Complex<T>> end, Out<int32_t> steps,
                          Sum<Complex<T>> total) {
  Complex<T> z(0, c.imag() / 4);
  for (steps = 0; steps < 6 && norm(z) < 4; ++steps) z = z * z + c;
  if (abs(z) > 1) z = 1 / z - conj(c) * real(z);
  end = exp(-z / 8) + polar(T(2), arg(c));
  total += c;
}

FERRULE_KERNEL void sums(In<int32_t> k, Sum<int32_t> total, Sum<float, "8"> bins,
                         Sum<int64_t, "2,4"> pairs) {
  for (int left = k & 15; left > 0; left /= 2) {
    total -= left;
    bins(left % 8) += 0.5;
    if (left & 1) pairs(1, 2) += left;
  }
  if (k > 1000) bins(k) += 1;
  require(k > -1000, "k is too small");
}

/// Quotients of large integers, and loads that do not change within a loop.
FERRULE_KERNEL void modular(Index<"n"> i, In<int32_t, "n,2"> pairs, const In<int32_t>& limit,
                            Out<int64_t, "n"> out, int64_t modulus = 1000000007) {
  const int64_t far = i * 7;
  int64_t power = 1;
  for (int step = 0; step < limit; ++step) {
    power = power * abs(pairs(i, 1)) % modulus;
    if (far < pairs.shape(0)) power += pairs(far, 0) & 255;
  }
  out(i) = power + (i + 3) % pairs.shape(0) + (i - 40) % 21 + (int(i) + 90) % 37;
}

FERRULE_INLINE int halvings(int n) {
  int count = 0;
  for (; n > 1; n /= 2) ++count;
  return count;
}

FERRULE_KERNEL void teamed(Team team, In<int32_t, "n"> k, Scratch<int32_t, "n"> counts,
                           Out<int32_t, "n"> out, Out<int32_t> range, Sum<int32_t> total) {
  team.for_each(k.size(), [&](int64_t i) { counts(i) = halvings(abs(k(i))); });
  const auto count = [&](int64_t i) { return counts(i); };
  const int most = team.max(k.size(), count), least = team.min(k.size(), count);
  const int all = team.sum(k.size(), [&](int i) { return counts(i) > least; });
  team.for_each(k.size(), [&](auto i) {
    out(i) = counts(i) * all + counts(0);
    total += most;
  });
  team.once([&] { range = most - least; });
}

/// Conditions on coordinates, which one scalar test decides for most gangs.
FERRULE_KERNEL void borders(Index<"n"> at, In<int32_t, "n"> x, Out<int32_t, "7,n"> out, int edge) {
  const int64_t j = at[0], n = x.size();
  const int narrow = int(j) - edge;
  for (int row = 0; row < 7; ++row) out(row, j) = 0;
  if (j < edge) out(0, j) += 1;
  if (j <= edge) out(0, j) += 2;
  if (edge < narrow) out(0, j) += 4;
  if (narrow >= n - 70) out(0, j) += 8;
  if (j == edge || !(j != n - 1)) out(0, j) += 16;
  if (narrow < 40u) out(0, j) += 32;  // Negative values are large here.
  if (j + 1 > edge && (edge > 5 || x(j) > 0)) out(0, j) += 64;
  if (j >= edge && j < n - edge) {
    out(1, j) = 1;
  } else {
    out(1, j) = 2;
  }
  for (int step = -2; step <= 2; ++step) {
    const int64_t k = j + int64_t{step} * edge;
    if (k < 0 || k >= n) continue;
    out(2, j) += x(k);
    if (k == 64) break;
  }
  out(3, j) = x(clamp(j - edge, 0, n - 1)) + 100 * x(min(j + edge, n - 1));
  out(4, j) = x((j + edge) % n) + 100 * x((j + 3 * n - 1) % n);
  out(5, j) = (j - edge) % n + x(((j - edge) % n + n) % n);
  if (j > n - edge) return;
  out(6, j) = x(j) * x(j) + x(j);
}

FERRULE_INLINE int steps_to(int target, int& other) {
  int steps = 0;
  for (other = 0; steps * steps < target; ++steps) other += 2;
  return steps;
}

/// Variables that are the same in all lanes of a loop, and some that only seem to be.
FERRULE_KERNEL void counters(In<int32_t> k, In<int32_t, "n"> table, Out<int32_t> found,
                             Out<int32_t, "7"> out, Sum<int32_t> looks) {
  for (found = 0; found < table.size() && table(found) < k;) ++found;
  int all = 0, some = 0, late = 0, inner = 0;
  for (; all < 20; all++) {
    if (all == k) break;
    if (k % 2) ++some;
    for (int i = 0; i < all % 3; ++i) ++inner;
    if (all + some == 5) continue;
    ++late;
  }
  int changed = 0;
  if (k > 3) changed = 2;
  while (changed < k) changed += 3;
  int again = 1;
  for (int round = 0; round < 2; ++round) {
    do again *= 2;
    while (again < k);
  }
  int other = 0;
  out(0) = all, out(1) = some, out(2) = late, out(3) = inner, out(4) = changed, out(5) = again;
  out(6) = steps_to(k, other);
  const auto noted = [&](int place) {
    looks += 1;
    return place & 7;
  };
  out(6) += 100 * other + table(noted(k)) * table(noted(k));
}

/// Costly values that all gangs share. The last loop outgrows its table.
FERRULE_KERNEL void weights(Index<"n"> at, In<float, "n"> x, In<float> width, Out<float, "3,n"> out,
                            float scale, int gap, int steps) {
  const int64_t j = at[0];
  float sum = 0, drift = scale;
  for (int a = -gap; a <= gap; ++a) {
    const float shifted = a * scale;
    for (int b = 0; b < 30; ++b) {
      const int square = b * b;
      if (a == 0) continue;
      const int ratio = b / a;
      sum += x(j) * exp(-(square + shifted) / (width * width)) + ratio;
    }
  }
  out(0, j) = sum;
  sum = 0;
  for (float t = 0; t < 4; t += 0.25f) {
    drift += width;
    sum += x(j) * sqrt(t + drift) + exp(-t * scale);
    if (sum > 50) break;
  }
  out(1, j) = sum;
  sum = 0;
  for (int step = 0; step < steps; ++step) sum += x(j) * exp(-step * scale / steps) / width;
  out(2, j) = sum;
}
