// A function that keeps a table for each length, as a library keeps a plan.

#include <ferrule/ferrule.h>

#include <vector>

using namespace ferrule;

struct Ramp {
  explicit Ramp(int64_t n) : values(n) {
    for (int64_t i = 0; i < n; ++i) values[i] = float(i);
  }
  std::vector<float> values;
};

FERRULE_FUNCTION void add_ramp(Context& ctx, In<float, "n"> x, Out<float, "n"> y) {
  const Ramp& ramp = ctx.state<Ramp>(x.size());
  for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i) + ramp.values[i];
}
