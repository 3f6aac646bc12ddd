// Dual numbers along two directions at once, which also bound what rounding may do to each part.
// A right build may fuse and reorder operations, so the bound is what a comparison allows.

#ifndef FERRULE_TESTS_COMPILER_FUZZING_JETS_H_
#define FERRULE_TESTS_COMPILER_FUZZING_JETS_H_

#include <cstdint>

namespace jets {

struct Bounded {
  double value = 0, error = 0;
};

struct Jet {
  Bounded part[4];  // The value, its derivative along each direction, and along both.

  Jet() = default;
  Jet(double value);  // NOLINT(google-explicit-constructor)
  explicit operator int() const;
  explicit operator std::int64_t() const;
};

/// The relative error of one operation.
extern double epsilon;
/// Set when rounding could have changed a decision, or a value grows past all meaning.
extern bool is_doubtful;

Jet operator-(const Jet& x);
Jet operator+(const Jet& x, const Jet& y);
Jet operator-(const Jet& x, const Jet& y);
Jet operator*(const Jet& x, const Jet& y);
Jet operator/(const Jet& x, const Jet& y);
void operator+=(Jet& x, const Jet& y);
void operator-=(Jet& x, const Jet& y);
void operator*=(Jet& x, const Jet& y);

bool operator==(const Jet& x, const Jet& y);
bool operator<(const Jet& x, const Jet& y);
bool operator>(const Jet& x, const Jet& y);
bool operator<=(const Jet& x, const Jet& y);
bool operator>=(const Jet& x, const Jet& y);

Jet min(const Jet& x, const Jet& y);
Jet max(const Jet& x, const Jet& y);
Jet abs(const Jet& x);
Jet floor(const Jet& x);
Jet stop_gradient(const Jet& x);
Jet sin(const Jet& x);
Jet cos(const Jet& x);
Jet tanh(const Jet& x);
Jet exp(const Jet& x);
Jet log(const Jet& x);
Jet sqrt(const Jet& x);

/// The largest or the smallest of the terms. Those that tie share the derivative equally.
Jet extreme(const Jet* terms, std::int64_t count, bool largest);

}  // namespace jets

#endif  // FERRULE_TESTS_COMPILER_FUZZING_JETS_H_
