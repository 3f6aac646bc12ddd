// Ops whose arrays hold vectors, matrices and structs.

#include <ferrule/ferrule.h>
#include <ferrule/vec.h>

#include <algorithm>
#include <numeric>

using namespace ferrule;

template <class T>
FERRULE_KERNEL void algebra(In<Mat<T, 2, 3>> m, In<Vec<T, 3>> a, In<Vec<T, 3>> b, Out<Vec<T, 2>> y,
                            Out<Mat<T, 2, 2>> gram) {
  const auto [first, second, third] = b;
  y = m * cross(a, b) / length(a) - 0.5 * dot(a, b) +
      Vec<T, 2>{first, second * third} * (a * transpose(m));
  gram = m * transpose(m) + Mat<T, 2, 2>{{first, 1}, {0, third}};
  gram *= Mat<T, 2, 2>{1, 2, 3, second};
}

template <class T, int N>
FERRULE_KERNEL void pairs(Index<"n"> i, In<Vec<T, N>, "n"> x, Out<Vec<T, N>, "n"> pull) {
  for (const auto& other : x) pull(i) += (other - x(i)) / (1 + dot(other, other));
}

FERRULE_KERNEL void pick(In<Mat<float, 2, 3>, "n"> table, In<std::array<int32_t, 3>> at,
                         Out<float> y) {
  y = table(at[0])[at[1]][at[2]];
}

template <class T>
FERRULE_KERNEL void splat(In<Vec<T, 2>> v, In<int32_t> bin, Sum<Vec<T, 2>, "bins"> totals,
                          Sum<Mat<T, 2, 2>> moments) {
  totals(bin) += v;
  totals(0)[1] -= 1;
  moments += Mat<T, 2, 2>{v * v[0], v * v[1]};
}

template <class T>
struct Motion {
  Vec<T, 2> place, speed;
};

template <class T>
struct Body {
  Motion<T> motion;
  bool fixed;
  T mass;
  int32_t hits;
};

template <class T>
FERRULE_INLINE void advance(Body<T>& body, T dt) {
  if (body.fixed) return;
  body.motion.speed[1] -= dt / body.mass;
  body.motion.place += dt * body.motion.speed;
  body.hits += body.motion.place[1] < 0;
}

template <class T>
FERRULE_KERNEL void step_one(InOut<Body<T>> body, In<T> dt) {
  advance(body, dt);
}

template <class T>
FERRULE_KERNEL void step_all(Index<"n"> i, InOut<Body<T>, "n"> bodies, In<T> dt) {
  auto& body = bodies(i);
  advance(body, dt);
}

template <class T>
FERRULE_KERNEL void step_copies(In<Body<T>, "n"> old, In<T> dt, Out<Body<T>, "n"> bodies) {
  std::copy(old.begin(), old.end(), bodies.begin());
  for (Body<T>& body : bodies) advance(body, dt);
}

FERRULE_FUNCTION void step_on_host(InOut<Body<float>, "...,n"> bodies, float dt) {
  for (auto& body : bodies) advance(body, dt);
}

FERRULE_KERNEL void part_of(In<Motion<float>, "n"> all, In<int32_t> i, In<int32_t> k,
                            Out<float> y) {
  y = all(i).place[k];
}

template <class T>
FERRULE_INLINE T total(In<T, "n"> row) {
  return std::accumulate(row.begin(), row.end(), T(0));
}

template <class T>
FERRULE_KERNEL void rows(Index<"m"> i, In<T, "m,n"> x, In<int32_t> last, Out<T, "m,n"> y,
                         Sum<T, "m,2"> sums) {
  for (int j = 0; j <= last; ++j) y[i][j] = x[i](j) / total(x[i]);
  sums[i][1] += x[i].size();
}

FERRULE_KERNEL void bounds(Team team, In<Vec<float, 3>, "n"> x, Out<Vec<float, 3>, "3"> y,
                           Out<Mat<float, 1, 1>> one) {
  const auto total = team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] {
    y(0) = min(x(0), x(1));
    y(1) = clamp(x(0), Vec<float, 3>{}, max(x(1), x(2)));
    y(2) = total;
    one = 2 * Mat<float, 1, 1>{Vec<float, 1>{total[0]}};
  });
}

template <class T>
struct Computed {
  std::conditional_t<sizeof(T) < 4, float, T> wide;
  T own;
};

template <class T>
FERRULE_KERNEL void computed_field(In<Computed<T>> x, Out<T> y) {
  y = x.wide;
}

template <class T>
FERRULE_KERNEL void computed_value(In<T> x, Out<T> y,
                                   std::conditional_t<std::is_same_v<T, int>, double, float> k) {
  y = x * T(k);
}

FERRULE_KERNEL void assembly(Index<"n"> i, InOut<Motion<float>, "n"> all) {
  asm volatile("nop");
  all(i).place += all(i).speed;
}

struct Edge {
  float gradient, cotangent;
};

FERRULE_KERNEL void named_as_derivatives(In<Edge> edge, Out<Edge> next) {
  next = {edge.gradient * edge.gradient * edge.cotangent, 3 * edge.cotangent};
}

FERRULE_KERNEL void of_integers(In<Vec<uint8_t, 2>> cell, Out<Vec<float, 2>> centre,
                                Out<float> size) {
  centre = cell + 0.5f;
  size = length(cell);
}

FERRULE_KERNEL void of_wide(In<Complex<double>> x, Out<float> y) {
  y = (x * x * Complex<double>(1, 2)).real();
}
