"""Lanes that are not running touch nothing, even where their addresses or divisors are bad."""

import numpy as np

from processes import run_python

SOURCE = """
#include <ferrule/ferrule.h>
using namespace ferrule;

template <class T>
FERRULE_KERNEL void edges(Index<"n-3"> i, In<T, "n"> x, In<int32_t, "n"> k, Out<T, "5,n-3"> out,
                          int zero = 0) {
  const int64_t n = x.size();
  out(0, i) = x(i + 3);
  out(1, i) = i >= 5 ? x(i - 5) : 0;
  out(2, i) = k(i) >= 0 && k(i) < n ? x(k(i)) : 0;
  T total = 0;
  for (int64_t at = i; at < n; at += 999) total += x(at);
  out(3, i) = total;
  out(4, i) = k(i) == 0 ? 0 : (int64_t(1) << 40) / k(i) % 7;
  if (k(i) == 1234567) {
    require(zero > 0, "no lane gets here");
    out(0, i + n * n) = x(n) + 1 / zero;
  }
}
"""

SCRIPT = """
import ctypes, mmap, sys
import jax, numpy as np, ferrule

page = mmap.PAGESIZE
op = ferrule.load_inline(sys.argv[1], cxx_flags=["-O1"]).edges
for dtype in (np.float32, np.int16):
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard in (0, 2):
        address = ctypes.c_void_p(memory.ctypes.data + guard * page)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    x = memory[page : 2 * page].view(dtype)
    n = x.size
    x[:] = np.arange(n)
    guarded = jax.dlpack.from_dlpack(x)
    assert guarded.unsafe_buffer_pointer() == x.ctypes.data

    k = np.resize(np.int32([-1, n, 0, n - 1, 2**31 - 1, -(2**31), 7]), n)
    assert op.explain(guarded, k).lanes
    i, used = np.arange(n - 3), k[:-3].astype(np.int64)
    expected = [
        i + 3,
        np.maximum(i - 5, 0),
        np.where((used >= 0) & (used < n), used, 0),
        [sum(range(start, n, 999)) for start in i],
        np.sign(used) * (2**40 // np.maximum(abs(used), 1) % 7),
    ]
    np.testing.assert_array_equal(op(guarded, k), expected)
"""


def test_guarded_accesses_beside_unreadable_pages():
    run_python(SCRIPT, SOURCE, env={"FERRULE_LANES": "always"})


LAST_SEEN = """#include <ferrule/ferrule.h>
using namespace ferrule;
FERRULE_KERNEL void last_seen(In<float, "n"> x, In<float, "n"> g, Out<float> y) {
  float seen = 0;
  bool found = false;
  for (int k = 0; x(k) > -1.5f; ++k) {
    const float v = x(k + 1);
    seen = v > 0 && g(k) > 0 ? v : seen;
    if ((found = g(k + 1) > 1.2f)) break;
  }
  if (found) y = seen * g(0); else y = -1;
}
"""


def test_a_lane_keeps_its_result_when_the_others_skip_a_branch(by_lanes):
    def last_seen(x, g):
        seen = 0
        for k in range(np.argmax(x <= -1.5)):
            seen = x[k + 1] if x[k + 1] > 0 and g[k] > 0 else seen
            if g[k + 1] > 1.2:
                return seen * g[0]
        return -1

    x, g = np.random.default_rng(0).standard_normal((2, 256, 64), np.float32)
    x[:, 60] = -9
    got = by_lanes(LAST_SEEN, "last_seen", x, g)
    np.testing.assert_array_equal(got, list(map(last_seen, x, g)))


def test_a_masked_load_stays_ahead_of_a_store_to_its_element(by_lanes):
    source = """#include <ferrule/ferrule.h>
    using namespace ferrule;
    FERRULE_KERNEL void replace(Index<"n"> i, In<int32_t, "n"> steps, InOut<float, "k,n"> state,
                                Out<float, "n"> last) {
      float old = 0;
      for (int k = 0; k < steps(i); ++k) {
        old = state(k, i);
        state(k, i) = k;
      }
      last(i) = old;
    }"""
    steps, state = np.arange(37, dtype=np.int32) % 3 + 1, np.full((4, 37), 100, np.float32)
    np.testing.assert_array_equal(by_lanes(source, "replace", steps, state).last, 100)
