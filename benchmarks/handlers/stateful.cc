// Handlers that keep a table: in a locked map by length, and in a static with no lookup at all.

#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "common.h"

static std::vector<float> make_ramp(int64_t n) {
  std::vector<float> ramp(n);
  std::iota(ramp.begin(), ramp.end(), 0.0f);
  return ramp;
}

static ffi::Error add(Floats x, const std::vector<float>& ramp, FloatsOut y) {
  for (int64_t i = 0, n = size(x); i < n; ++i) y->typed_data()[i] = x.typed_data()[i] + ramp[i];
  return ffi::Error::Success();
}

static ffi::Error add_ramp(Floats x, FloatsOut y) {
  static std::mutex mutex;
  static std::map<int64_t, std::vector<float>> ramps;
  const std::lock_guard lock(mutex);
  auto [entry, is_new] = ramps.try_emplace(size(x));
  if (is_new) entry->second = make_ramp(size(x));
  return add(x, entry->second, y);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(PlainAddRamp, add_ramp);

static ffi::Error add_fixed_ramp(Floats x, FloatsOut y) {
  static const std::vector<float> ramp = make_ramp(size(x));
  return add(x, ramp, y);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(FixedAddRamp, add_fixed_ramp);
