// The kernels of mapped.cc, with maths that fails the call for a huge argument.
#include <ferrule/ferrule.h>

template <class T>
FERRULE_INLINE T modest(T x) {
  ferrule::require(x * x < 1e20f, "it is too large");
  return x;
}

#define exp(x) exp(modest(x))
#define sin(x) sin(modest(x))
#define tanh(x) tanh(modest(x))

#include "mapped.cc"  // NOLINT(bugprone-suspicious-include)
