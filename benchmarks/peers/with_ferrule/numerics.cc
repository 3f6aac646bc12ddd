// Solvers and sampling, as a reader of the guide would write them.
// Do not reshape them to suit the tool: what it makes of ordinary code is what is measured.
#include <ferrule/ferrule.h>

using namespace ferrule;

/// Solves a tridiagonal system by the Thomas algorithm. Each diagonal is indexed by its row.
template <class T>
FERRULE_KERNEL void tridiagonal(In<T, "n"> lower, In<T, "n"> diagonal, In<T, "n"> upper,
                                In<T, "n"> rhs, Scratch<T, "n"> ratio, Out<T, "n"> x) {
  const int64_t n = x.size();
  ratio(0) = upper(0) / diagonal(0);
  x(0) = rhs(0) / diagonal(0);
  for (int64_t i = 1; i < n; ++i) {
    T scale = 1 / (diagonal(i) - lower(i) * ratio(i - 1));
    ratio(i) = upper(i) * scale;
    x(i) = (rhs(i) - lower(i) * x(i - 1)) * scale;
  }
  for (int64_t i = n - 2; i >= 0; --i) x(i) -= ratio(i) * x(i + 1);
}

/// Solves a positive definite system, of which it reads the lower triangle.
template <class T>
FERRULE_KERNEL void cholesky(In<T, "n,n"> matrix, In<T, "n"> rhs, Scratch<T, "n,n"> root,
                             Out<T, "n"> x) {
  const int64_t n = x.size();
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      T rest = matrix(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= root(i, k) * root(j, k);
      root(i, j) = i == j ? sqrt(rest) : rest / root(j, j);
    }
  }
  for (int64_t i = 0; i < n; ++i) {
    T rest = rhs(i);
    for (int64_t k = 0; k < i; ++k) rest -= root(i, k) * x(k);
    x(i) = rest / root(i, i);
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    T rest = x(i);
    for (int64_t k = i + 1; k < n; ++k) rest -= root(k, i) * x(k);
    x(i) = rest / root(i, i);
  }
}

/// A number strictly between 0 and 1, from a hash of a counter.
FERRULE_INLINE float random_share(uint32_t counter) {
  uint32_t bits = counter * 0x9e3779b1u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
  return (static_cast<float>(bits >> 9) + 0.5f) / (1 << 23);
}

/// A standard normal number, by the Box-Muller transform.
FERRULE_INLINE float random_normal(uint32_t counter) {
  return sqrt(-2 * log(random_share(2 * counter))) *
         cos(6.2831853f * random_share(2 * counter + 1));
}

/// What an Asian call struck at 1 pays on each path of a year's geometric Brownian motion.
template <class T>
FERRULE_KERNEL void monte_carlo(Index<"paths"> path, In<T> spot, In<T> rate, In<T> volatility,
                                In<int32_t> stream, Out<T, "paths"> payoff, int steps = 32) {
  const T dt = T(1) / steps;
  const T drift = (rate - volatility * volatility / 2) * dt, spread = volatility * sqrt(dt);
  const uint32_t first = (stream * payoff.size() + path) * steps;
  T price = spot, total = 0;
  for (int step = 0; step < steps; ++step) {
    price *= exp(drift + spread * random_normal(first + step));
    total += price;
  }
  payoff(path) = exp(-rate) * max(total / steps - 1, T(0));
}
