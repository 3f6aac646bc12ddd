// Loops that look as if they could be reversed in any order or without a record, and cannot.

#include <ferrule/ferrule.h>

#include <algorithm>

using namespace ferrule;

template <class U>
FERRULE_INLINE void turn(U& p, U& q, const U& angle) {
  const U next = p * cos(angle) - q / 2;
  q = p / 2 + q * angle;
  p = next;
}

template <class T>
FERRULE_INLINE T padded(In<T, "n"> x, int64_t i) {
  if (i < 0) return 1;
  return x(i);
}

/// Iterations see each other's writes, through variables, references and arrays.
template <class T>
FERRULE_KERNEL void in_order(In<T, "n"> x, InOut<T, "n"> y, Out<T, "n"> halves, Out<T> last) {
  const int n = x.size();
  for (int i = 0; i < n; ++i) y(i) *= x(i);
  for (int i = 0; i < n - 1; ++i) y(i) = y(i + 1) * sin(y(i));
  for (int i = 0; i < n; ++i) halves(i) = y(i);
  for (int i = 0; i < n; ++i) halves(i / 2) = padded<T>(x, i - 1) / 2;
  T sum = 0, p = x(0);
  for (int i = n - 1; i > 0; i -= 2) {
    sum += y(i);
    halves(i) += sin(sum);
  }
  for (int i = 0; i < n; ++i) {
    if (x(i) < -1) continue;
    if (x(i) > 1.5) break;
    turn(p, sum, x(i) / 4);
  }
  for (int i = 0; i < n; ++i) y(n > 99 ? i : 1) *= static_cast<T>(cos(p / 99));
  T ring[3] = {p};
  for (int i = 0; i < n; ++i) sum += ring[i % 3] = std::max<T>(ring[(i + 2) % 3], x(i)) / 2;
  for (int i = 0; i < n; ++i) ring[i % 3] = sin(ring[i % 3]);
  last = p * sum + ring[1];
}

template <class T>
FERRULE_INLINE T at_least(T part, T whole, T yes, T no) {
  return part >= whole ? yes : no;
}

template <class T>
FERRULE_INLINE void scale(Out<T> y, T by) {
  y *= by;
}

/// Tests whose outcome depends on the order of a sum.
template <class T>
FERRULE_KERNEL void rounding(Team team, In<T, "n"> x, Out<T> y) {
  const int n = x.size();
  T whole = 0, again = 0, part = 0;
  for (int i = 0; i < n; ++i) whole += x(i);
  for (int i = 0; i < n; ++i) again += x(i);
  int k = 0;
  while (k < n) {
    part += x(k);
    ++k;
  }
  const T shared = team.sum(n, [&](int64_t i) { return x(i); });
  y = (part == whole ? x(0) : x(1)) + at_least(part, again, x(2), x(3));
  if (shared < part) return scale<T>(y, x(4));
}

/// Each way to take a maximum gives ties another share, and the root is singular at one element.
template <class T>
FERRULE_KERNEL void ties(In<T, "n"> x, Out<T, "3"> y) {
  T halving = x(0), first = 9, length = 0;
  for (int i = 0; i < x.size(); ++i) halving = max(halving, min(x(i), 2));
  for (int i = 0; i < x.size(); ++i) {
    if (x(i) < first) first = x(i);
  }
  for (int i = 0; i < x.size(); ++i) length += sqrt((x(i) - x(0)) * (x(i) - x(0)));
  y(0) = halving;
  y(1) = first;
  y(2) = length;
}

/// Each index and test changes its course somewhere along a row.
template <class T>
FERRULE_KERNEL void borders(Index<"h,w"> at, In<T, "h,w"> u, In<T, "w"> gain, Out<T, "h,w"> v) {
  const auto [i, j] = at;
  const int64_t w = u.shape(1);
  if (j == 2 * i) {
    v(at) = gain(j);
    return;
  }
  T sum = i > 0 ? u(i - 1, j) : 0;
  if (static_cast<size_t>(j - 3) < static_cast<size_t>(w - 6)) sum += u(i, j - 3) * u(i, j + 3);
  v(at) = sum * u(i, j == 0 ? w - 1 : j - 1) + gain((j + 5) % w) * gain(max(j, 20)) * gain(j / 2);
}

/// Members share an array, and each has a sum, a count, a recurrence and a loop of its own length.
template <class T>
FERRULE_KERNEL void series(In<T> x, In<T, "n"> terms, Out<T> y, Sum<T> total) {
  T sum = 0, state[2] = {x};
  int above = 0;
  for (int k = 0; k < terms.size(); ++k) {
    sum += terms(k) * x;
    above += terms(k) > x;
  }
  for (int k = terms.size() - 1; k >= 0; --k) {
    state[1] += terms(k) * state[0] / 8;
    state[0] = state[0] / 2 - state[1];
    total += state[1];
  }
  for (int k = 0; k < above; ++k) sum -= terms(k) * state[0];
  y = sum * above;
}

template <class U, class V>
FERRULE_INLINE void add_to(U&& total, V term) {
  total += term;
}

// Each of these two writes to a variable through a reference.

template <class T>
FERRULE_KERNEL void chosen(In<T, "n"> x, Out<T, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) {
    T square = 0, plain = 0;
    T& side = i % 2 ? plain : square;
    side = x(i);
    y(i) = square * square + plain;
  }
}

template <class T>
FERRULE_KERNEL void forwarded(In<T, "n"> x, Out<T, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) {
    T factor = i % 2;
    if (i % 2 == 0) add_to(factor, x(i));
    y(i) = factor * x(i);
  }
}

template <class T>
FERRULE_KERNEL void switched(In<T, "n"> x, Out<T, "n"> y) {
  for (int64_t i = 0; i < x.size(); ++i) {
    switch (i % 2) {
      case 0:
        y(i) = x(i) * x(i);
        break;
      default:
        y(i) = x(i);
    }
  }
}
