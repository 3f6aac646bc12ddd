// Kernels that report how the runtime ran them.

#include <pthread.h>
#include <unistd.h>

#include <ferrule/ferrule.h>

#include <stdexcept>

using namespace ferrule;

/// The thread of each invocation, which first sleeps.
FERRULE_KERNEL void thread_of(In<int32_t> microseconds, Out<uint32_t> thread) {
  if (microseconds > 0) usleep(microseconds);
  thread = static_cast<uint32_t>(pthread_self() >> 12);
}

/// The same, where a Sum decides how the work is cut.
FERRULE_KERNEL void thread_beside_a_sum(In<int32_t> microseconds, Out<uint32_t> thread,
                                        Sum<int32_t> count) {
  thread_of(microseconds, thread);
  count += 1;
}

FERRULE_KERNEL void address_of(In<float, "n"> x, Out<uint32_t> low_bits) {
  low_bits = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(x.data()));
}

FERRULE_KERNEL void throws(In<float> x, Out<float> y) {
  if (x < 0) throw std::domain_error("negative input");
  require(x != 0, "caf\xe9, caf\xc3\xa9, \xf0\x9f\x8d\xb5, \xed\xa0\x80, \xe2\x82");
  y = x;
}

FERRULE_KERNEL void hungry(Scratch<float, "n"> work, Out<float> y) { y = work.size(); }

FERRULE_KERNEL void ramp(Index<"n"> i, Out<uint8_t, "n"> y) { y(i) = i % 251; }

FERRULE_KERNEL void next(In<uint8_t> x, Out<uint8_t> y) { y = x + 1; }

FERRULE_KERNEL void sine(In<float> x, Out<float> y) { y = sin(x); }
