#include "jets.h"

#include <cmath>
#include <limits>

namespace jets {

double epsilon = 0;
bool is_doubtful = false;

namespace {

constexpr double kLargest = 1e7;
constexpr double kFunctionUlps = 4;

/// Sums of such numbers are exact in `float`, in any order.
bool is_short(double value) {
  return std::fabs(value) < 1024 && value * 1024 == std::floor(value * 1024);
}

Bounded operator-(Bounded a) { return {-a.value, a.error}; }

Bounded operator+(Bounded a, Bounded b) {
  const double rounding = epsilon * (std::fabs(a.value) + std::fabs(b.value));
  return {a.value + b.value, a.error + b.error + rounding};
}

Bounded operator*(Bounded a, Bounded b) {
  const double value = a.value * b.value;
  const double carried = std::fabs(a.value) * b.error + (std::fabs(b.value) + b.error) * a.error;
  return {value, carried + epsilon * std::fabs(value)};
}

Bounded inexact(double value, double slope, Bounded of) {
  return {value, std::fabs(slope) * of.error + kFunctionUlps * epsilon * std::fabs(value)};
}

Bounded inverse(Bounded a) {
  is_doubtful |= std::fabs(a.value) < 64 * a.error;
  return inexact(1 / a.value, 1 / (a.value * a.value), a);
}

/// Arithmetic on exact values does not round if its result is short.
Jet settled(Jet result, const Jet& x, const Jet& y) {
  Bounded& own = result.part[0];
  if (x.part[0].error == 0 && y.part[0].error == 0 && is_short(own.value)) own.error = 0;
  for (const Bounded& each : result.part) is_doubtful |= !(std::fabs(each.value) < kLargest);
  is_doubtful |= own.value != 0 && std::fabs(own.value) < 1e-15;
  return result;
}

/// From a function's value and its first two derivatives.
Jet chained(const Jet& x, Bounded value, Bounded first, Bounded second) {
  Jet result;
  result.part[0] = value;
  result.part[1] = first * x.part[1];
  result.part[2] = first * x.part[2];
  result.part[3] = first * x.part[3] + second * x.part[1] * x.part[2];
  return result;
}

double difference(const Jet& x, const Jet& y) {
  const double gap = x.part[0].value - y.part[0].value;
  const double error = x.part[0].error + y.part[0].error;
  is_doubtful |= error > 0 && std::fabs(gap) <= 4 * error;
  return gap;
}

}  // namespace

Jet::Jet(double value) { part[0] = {value, is_short(value) ? 0 : epsilon * std::fabs(value)}; }

Jet::operator int() const { return static_cast<int>(static_cast<std::int64_t>(*this)); }

Jet::operator std::int64_t() const {
  difference(*this, std::round(part[0].value));
  return static_cast<std::int64_t>(part[0].value);
}

Jet operator-(const Jet& x) {
  Jet result;
  for (int i = 0; i < 4; ++i) result.part[i] = -x.part[i];
  return result;
}

Jet operator+(const Jet& x, const Jet& y) {
  Jet result;
  for (int i = 0; i < 4; ++i) result.part[i] = x.part[i] + y.part[i];
  return settled(result, x, y);
}

Jet operator*(const Jet& x, const Jet& y) {
  const Bounded *a = x.part, *b = y.part;
  Jet result;
  result.part[0] = a[0] * b[0];
  result.part[1] = a[0] * b[1] + a[1] * b[0];
  result.part[2] = a[0] * b[2] + a[2] * b[0];
  result.part[3] = a[0] * b[3] + a[1] * b[2] + a[2] * b[1] + a[3] * b[0];
  return settled(result, x, y);
}

Jet operator/(const Jet& x, const Jet& y) {
  const Bounded over = inverse(y.part[0]);
  Jet result = x * chained(y, over, -(over * over), Bounded{2} * over * over * over);
  result.part[0].value = x.part[0].value / y.part[0].value;
  return settled(result, x, y);
}

Jet operator-(const Jet& x, const Jet& y) { return x + -y; }
void operator+=(Jet& x, const Jet& y) { x = x + y; }
void operator-=(Jet& x, const Jet& y) { x = x - y; }
void operator*=(Jet& x, const Jet& y) { x = x * y; }

bool operator==(const Jet& x, const Jet& y) { return difference(x, y) == 0; }
bool operator<(const Jet& x, const Jet& y) { return difference(x, y) < 0; }
bool operator>(const Jet& x, const Jet& y) { return difference(x, y) > 0; }
bool operator<=(const Jet& x, const Jet& y) { return difference(x, y) <= 0; }
bool operator>=(const Jet& x, const Jet& y) { return difference(x, y) >= 0; }

Jet extreme(const Jet* terms, std::int64_t count, bool largest) {
  Jet result;
  result.part[0].value = (largest ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (count == 0) return result;
  const Jet* best = terms;
  for (const Jet* each = terms; each < terms + count; ++each) {
    if ((each->part[0].value > best->part[0].value) == largest) best = each;
  }
  result.part[0] = best->part[0];
  double ties = 0;
  for (const Jet* each = terms; each < terms + count; ++each) {
    if (each != best && *each != *best) continue;
    ++ties;
    for (int i = 1; i < 4; ++i) result.part[i] = result.part[i] + each->part[i];
  }
  for (int i = 1; i < 4; ++i) result.part[i] = result.part[i] * Bounded{1 / ties};
  return result;
}

Jet min(const Jet& x, const Jet& y) {
  const Jet both[] = {x, y};
  return extreme(both, 2, false);
}

Jet max(const Jet& x, const Jet& y) {
  const Jet both[] = {x, y};
  return extreme(both, 2, true);
}

Jet abs(const Jet& x) { return x < 0 ? -x : x; }

Jet floor(const Jet& x) {
  difference(x, std::round(x.part[0].value));
  return std::floor(x.part[0].value);
}

Jet stop_gradient(const Jet& x) { return chained(x, x.part[0], {}, {}); }

Jet sin(const Jet& x) {
  const Bounded a = x.part[0], sine = inexact(std::sin(a.value), 1, a);
  return chained(x, sine, inexact(std::cos(a.value), 1, a), -sine);
}

Jet cos(const Jet& x) {
  const Bounded a = x.part[0], cosine = inexact(std::cos(a.value), 1, a);
  return chained(x, cosine, -inexact(std::sin(a.value), 1, a), -cosine);
}

Jet tanh(const Jet& x) {
  const Bounded y = inexact(std::tanh(x.part[0].value), 1, x.part[0]);
  const Bounded slope = Bounded{1} + -(y * y);
  return chained(x, y, slope, Bounded{-2} * y * slope);
}

Jet exp(const Jet& x) {
  const double value = std::exp(x.part[0].value);
  is_doubtful |= value < 1e-15;
  const Bounded y = inexact(value, value, x.part[0]);
  return chained(x, y, y, y);
}

Jet log(const Jet& x) {
  const Bounded a = x.part[0], over = inverse(a);
  return chained(x, inexact(std::log(a.value), over.value, a), over, -(over * over));
}

Jet sqrt(const Jet& x) {
  const double value = std::sqrt(x.part[0].value);
  const Bounded y = inexact(value, 0.5 / value, x.part[0]), slope = Bounded{0.5} * inverse(y);
  return chained(x, y, slope, Bounded{-0.5} * slope * inverse(x.part[0]));
}

}  // namespace jets
