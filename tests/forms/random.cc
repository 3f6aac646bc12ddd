// Ops that draw random numbers.

#include <ferrule/ferrule.h>
#include <ferrule/random.h>

using namespace ferrule;

FERRULE_KERNEL void block_at(Key key, In<uint32_t, "4"> counter, Out<uint32_t, "4"> words) {
  Random random(key, counter(2) | uint64_t{counter(3)} << 32,
                counter(0) | uint64_t{counter(1)} << 32);
  for (auto& word : words) word = random.bits();
}

FERRULE_KERNEL void streams(Index<"n"> i, Key key, Out<uint32_t, "n,m"> words) {
  Random random(key, i);
  for (int j = 0; j < words.shape(1); ++j) words(i, j) = random.bits();
}

template <class T>
FERRULE_KERNEL void draw(Index<"n"> i, const Key& key, In<T> spread, Out<T, "n"> flat,
                         Out<T, "n"> bell) {
  Random random(key, i);
  flat(i) = random.uniform<T>();
  bell(i) = spread * random.normal<T>();
}
