// Each call keeps an array of LENGTH integers while the next one runs.

#include <ferrule/ferrule.h>

using namespace ferrule;

#if !defined(LENGTH)
#define LENGTH 1
#endif

FERRULE_INLINE int total_from(int level) {
  int own[LENGTH];
  for (int i = 0; i < LENGTH; ++i) own[i] = level * (i + 1);
  const int below = level > 0 ? total_from(level - 1) : 0;
  return below + own[(level + (below < 0)) % LENGTH];
}

FERRULE_KERNEL void descend(In<int32_t> depth, Out<int32_t> total) { total = total_from(depth); }
