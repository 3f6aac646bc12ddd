// Functions and effects for checked builds.

#include <ferrule/ferrule.h>
#include <strings.h>

#include <cstdio>
#include <string>
#include <thread>
#include <vector>

using namespace ferrule;

FERRULE_FUNCTION void spread(Context& ctx, In<float, "...,n"> x, Out<float, "...,n"> y, int fault) {
  const std::vector<float> scale(1, 2);
  ctx.parallel_for(x.shape(0), [&](int64_t row) {
    const bool last = row == x.shape(0) - 1;
    for (int64_t j = 0; j < x.shape(1) - (last && fault == 1); ++j) {
      if (!last || fault != 2) y(row, j) = 0;
      y(row, j) += scale[0] * x(row + (last && fault == 3), j);
    }
  });
}

FERRULE_FUNCTION void threaded(In<uint8_t, "n"> x, Out<uint8_t, "n"> y) {
  std::thread([&] {
    for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i);
  }).join();
}

FERRULE_EFFECT void logged(In<uint8_t, "n"> x, Out<uint8_t, "n"> y, std::string_view path,
                           int skip = 0) {
  FILE* file = fopen(std::string(path).c_str(), "a");
  fputs("ran\n", file);
  fclose(file);
  void (*volatile copy)(const void*, void*, size_t) = bcopy;
  copy(x.data(), y.data(), x.size() - skip);
}
