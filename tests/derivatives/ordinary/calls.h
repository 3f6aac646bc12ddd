// Recursion, calls that are chosen when the kernel runs, and variables that outlive it.

#include <array>
#include <functional>
#include <memory>
#include <vector>

inline T pairwise(const T* x, int n) {
  if (n == 1) return *x;
  return std::sin(pairwise(x, n / 2)) * pairwise(x + n / 2, n - n / 2) + x[0];
}

CASE(recursion) { return pairwise(x, n); }

struct Best {
  T value;
  int depth;
};

struct Point {
  T at[5];
};

inline Best descend(Point point, Best best, T& visited) {
  if (best.depth > 2) return best;
  visited += point.at[best.depth] * best.value;
  point.at[best.depth + 1] *= point.at[0];
  const Best left = descend(point, {best.value * point.at[1], best.depth + 1}, visited);
  const Best right = descend(point, {best.value + point.at[2], best.depth + 2}, visited);
  return left.value > right.value ? left : right;
}

CASE(recursion_with_structs) {
  T visited = 0;
  const Best best = descend({{x[0], x[1], x[2], x[3], x[4]}}, {x[5], slot(x[6], 2)}, visited);
  return best.value * best.depth + visited;
}

struct Shape {
  virtual ~Shape() = default;
  virtual T size(T scale) const = 0;
};

struct Disc : Shape {
  explicit Disc(T radius) : radius(radius) {}
  T size(T scale) const override { return radius * radius * scale; }
  T radius;
};

struct Rod : Shape {
  explicit Rod(const T* length) : length(length) {}
  T size(T scale) const override { return *length * std::cos(scale); }
  const T* length;
};

CASE(virtual_calls) {
  std::vector<std::unique_ptr<Shape>> shapes;
  for (int i = 0; i < n; ++i) {
    if (x[i] > 0) shapes.push_back(std::make_unique<Disc>(x[i]));
    if (x[i] < 1) shapes.push_back(std::make_unique<Rod>(x + i));
  }
  T sum = 0;
  for (const auto& each : shapes) sum += each->size(x[0]) * (dynamic_cast<Rod*>(&*each) ? 2 : 1);
  return sum;
}

CASE(function_objects) {
  std::function<T(T)> f = [&](T v) { return v * x[0]; };
  for (int i = 1; i < slot(x[1], 4); ++i) f = [f, by = x[i]](T v) { return std::sin(f(v)) * by; };
  return f(x[5]);
}

inline T cube(T v) { return v * v * v; }

CASE(function_pointers) {
  T (*const table[])(T) = {cube, [](T v) { return 2 * v; }, std::sin, std::exp};
  return table[slot(x[0], 4)](x[1]) * table[slot(x[2], 4)](x[3]);
}

const std::vector<double> kWeights = {0.5, 1.5, 2.5};
double gain = std::exp(0.5);

CASE(tables_with_constructors) {
  static const std::vector<T> table = [] {
    std::vector<T> made;
    for (int i = 0; i < 5; ++i) made.push_back(std::cos(T(i)));
    return made;
  }();
  return x[0] * x[1] * kWeights[slot(x[2], 3)] * table[slot(x[3], 5)] * gain;
}

CASE(workspace_of_a_thread) {
  thread_local std::vector<T> work;
  work.assign(x, x + n);
  for (int i = 1; i < n; ++i) work[i] *= std::sin(work[i - 1]);
  return work[slot(x[0], n)];
}
