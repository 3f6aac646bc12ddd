#include <ferrule/ferrule.h>

using namespace ferrule;

FERRULE_KERNEL void turned(In<float, "m"> a, In<float, "n"> b, In<int32_t> shift,
                           Scratch<float, "min(m,n)"> products, Out<float, "max(m,n)"> y) {
  const int64_t size = products.size();
  for (int64_t i = 0; i < size; ++i) products(i) = a(i) * b(i);
  for (int64_t i = 0; i < size; ++i) y(i + shift) = products(size - 1 - i);
}

struct Pair {
  float left;
  int32_t right;
};

FERRULE_KERNEL void neighbour(In<Pair, "n"> pairs, In<int32_t> i, In<int32_t> side, Out<float> y) {
  const Pair* chosen = &pairs(i);
  if (side > 3) ++chosen;
  y = chosen->left + static_cast<float>(chosen->right);
}
