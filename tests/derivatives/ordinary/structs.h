// Structs that are copied, chosen and returned, which LLVM moves as integers and as bytes.

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <utility>

struct Hit {
  T distance;
  int id;
};

struct Vec {
  T x, y, z;

  Vec operator+(Vec o) const { return {x + o.x, y + o.y, z + o.z}; }
  Vec operator*(T by) const { return {x * by, y * by, z * by}; }
  T dot(const Vec& o) const { return x * o.x + y * o.y + z * o.z; }
};

struct Body {
  char kind;
  Vec at;
  double mass;
  short count;
  bool is_fixed;
};

struct Bag {
  T items[8];
  int size;
};

inline Hit nearer(Hit a, Hit b) { return a.distance < b.distance ? a : b; }

CASE(nearest_hit) {
  Hit best{9, -1};
  for (int i = 0; i < n; ++i) best = nearer(best, {x[i] * x[i], i});
  return best.distance * x[best.id];
}

CASE(swapped_hits) {
  Hit hits[8];
  for (int i = 0; i < n; ++i) hits[i] = {x[i] * x[0], i};
  std::swap(hits[slot(x[1], 8)], hits[slot(x[2], 8)]);
  const Hit chosen = hits[slot(x[3], 8)];
  return chosen.distance * chosen.id + hits[0].distance;
}

CASE(mixed_fields) {
  Body bodies[4] = {};
  for (int i = 0; i < n / 2; ++i) {
    bodies[i] = {char(i), {x[i], x[i + 1], x[i + 2]}, x[i] * x[7], short(i + 1), x[i] > 0};
  }
  bodies[slot(x[0], 4)] = bodies[slot(x[1], 4)];
  T sum = 0;
  for (const Body& each : bodies) {
    sum += (each.at + bodies[slot(x[2], 4)].at * 2).dot(each.at) * each.count;
    if (each.is_fixed) sum += each.mass * each.kind;
  }
  return sum;
}

CASE(array_inside_a_struct) {
  Bag bag{};
  bag.size = 2 + slot(x[0], 6);
  std::copy(x, x + bag.size, bag.items);
  const Bag other = bag;
  return other.items[slot(x[1], 8)] * bag.items[slot(x[2], 8)] * other.size;
}

CASE(chosen_arrays) {
  const std::array<T, 2> a{x[0], x[1] * x[2]}, b{x[3] * x[3], x[4]};
  std::array<T, 2> c = x[5] > 0 ? a : b;
  for (int i = 0; i < n; ++i) c = x[i] > c[0] ? std::array<T, 2>{c[1], x[i] * c[0]} : c;
  return c[0] * c[1];
}

inline std::optional<T> root_of(T v) {
  if (v < 0) return std::nullopt;
  return std::sqrt(v);
}

CASE(optionals) {
  std::optional<T> roots[8], last = x[2];
  for (int i = 0; i < n; ++i) {
    roots[i] = root_of(x[i]);
    if (roots[i]) last = roots[i];
  }
  return roots[slot(x[0], 8)].value_or(x[1]) * (n > 0 ? last.value() : 2);
}

CASE(pairs_and_tuples) {
  std::tuple<int, T, double> best{0, x[0], x[1]};
  std::pair<T, T> range{x[0], x[0]};
  for (int i = 1; i < n; ++i) {
    best = std::max(best, std::tuple<int, T, double>{slot(x[i], 3), x[i], x[i - 1]});
    range = std::minmax({range.first, range.second, x[i]});
  }
  const auto [k, a, b] = best;
  return a * b * (k + 1) + range.first * range.second;
}

struct Tally {
  T value;
  int count;
};

[[gnu::noinline]] inline Tally counted(Tally tally, T v) {
  if (v > 0) return {tally.value, tally.count + 1};
  return {tally.value * v, tally.count ^ 2};
}

CASE(an_integer_changes_beside_a_float) {
  Tally tally{x[0], 0};
  for (int i = 0; i < n; ++i) tally = counted(tally, x[i]);
  return tally.value * tally.count;
}

CASE(small_fields) {
  struct Flagged {
    bool is_set;
    unsigned level : 3;
    Narrow value;
  } all[8];
  for (int i = 0; i < n; ++i) all[i] = {x[i] > 0, unsigned(i), Narrow(x[i] * x[1])};
  const Flagged one = x[0] > 0 ? all[slot(x[2], 8)] : all[slot(x[3], 8)];
  return one.is_set ? one.value * one.level : one.value * one.value;
}
