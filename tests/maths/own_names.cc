// A user's functions with the names of Ferrule's. Each gives 7, which Ferrule's would not.

#include <ferrule/math.h>

using namespace ferrule;
using real = float;

#define CHECK(...) \
  if (!(__VA_ARGS__)) return __LINE__

#if defined(TEMPLATES)
template <class T>
T clamp(T, float, float) {
  return 7;
}
template <class T>
T lerp(float, T, T) {
  return 7;
}
auto max(auto a, auto b) { return 7 + 0 * sqrt(a + b); }
template <class A, class B>
A min(const A&, const B&) {
  return 7;
}
template <class T>
T rsqrt(T) {
  return 7;
}
#elif defined(FOR_INDICES)
int clamp(int, int, int) { return 7; }
#else
real clamp(real, real, real) { return 7; }
real lerp(real, real, real) { return 7; }
double max(double, double) { return 7; }
float min(float, float) { return 7; }
double rsqrt(double) { return 7; }
#endif

template <class T>
T erf(T) {
  return 7;
}

extern "C" int first_failure(float x, float) {
#if defined(FOR_INDICES)  // It must not be given floats to truncate.
  CHECK(clamp(2, 0, 1) == 7 && clamp(x / 4, 0, 1) == 0.5);
#else
  CHECK(clamp(x, 0.0f, 1.0f) == 7 && clamp(x, 0, 1) == 7 && clamp(half(x), 0.0, 1.0) == 7);
  CHECK(lerp(x, x, x) == 7 && lerp(0.5, x, x) == 7);
  CHECK(max(x, x) == 7 && max(x, 0) == 7 && min(x, x) == 7 && min(x, 0.0) == 7);
  CHECK(rsqrt(x) == 7 && erf(x) == 7);
  CHECK(ferrule::clamp(x, 0, 1) == 1 && ferrule::max(x, 0) == 2);
#endif
  return 0;
}
