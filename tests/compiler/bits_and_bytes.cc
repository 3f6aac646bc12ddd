// Kernels whose integers wrap, or that take memory as another type.

#include <ferrule/ferrule.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

using namespace ferrule;

FERRULE_KERNEL void low_bits(In<int64_t> x, Out<int64_t, "4"> y) {
  struct {
    int64_t value : 40;
  } field{};
  field.value = x;
  y(0) = int64_t{static_cast<int32_t>(x)} * 4;
  y(1) = static_cast<int64_t>(static_cast<uint64_t>(x) << 16) >> 16;
  y(2) = field.value;
  y(3) = int64_t{static_cast<int16_t>(x)} << 24;
}

FERRULE_KERNEL void by_low_word(In<int64_t> key, In<float, "n"> table, Out<float> y) {
  y = table.data()[static_cast<int>(key)];
}

FERRULE_KERNEL void wide_switch(In<int64_t> a, In<int64_t> b, Out<int64_t> y) {
  switch (static_cast<__int128>(a) * b) {
    case 0:
      y = 10;
      break;
    case 5:
      y = a;
      break;
    case 77:
      y = b + 1;
      break;
    default:
      y = -1;
  }
}

FERRULE_KERNEL void chase(In<uint32_t> a, In<uint32_t> b, Out<uint32_t> y) {
  uint32_t sum = 0;
  for (uint32_t p = a, q = b; p < q; p += 3, q += 1) sum = sum * 3 + p;
  y = sum;
}

FERRULE_KERNEL void halved(Index<"n"> i, In<int32_t, "n"> x, InOut<int32_t, "m,2"> y) {
  const int64_t k = i - x.size() / 2;
  int32_t& own = y(k / 2 + y.shape(0) / 2, k & 1);
  own = 3 * own + x(i);
}

FERRULE_KERNEL void parsed(In<uint8_t, "256"> x, In<int64_t> k, Out<uint32_t> y) {
  struct {
    uint32_t id;
    uint8_t a, b;
    uint16_t c;
  } records[32];
  std::memcpy(records, x.data(), sizeof records);
  y = records[k].id;
}

FERRULE_KERNEL void packed(In<float, "n"> x, Out<float, "4*n"> y) {
  struct {
    float x, y, z;
    int id;
  } points[16];
  for (int i = 0; i < x.size(); ++i) points[i] = {x(i), x(i), x(i), 0x40000000};
  std::memcpy(y.data(), points, sizeof points[0] * x.size());
}

FERRULE_KERNEL void registers(In<float> x, In<int64_t> k, Out<float> y) {
  struct {
    union {
      int whole;
      float real;
    } cells[4];
    float offset;
  } machine{};
  machine.cells[0].real = x;
  machine.cells[1].real = 2 * x;
  machine.offset = 1;
  y = machine.cells[k].real + machine.offset;
}

FERRULE_KERNEL void dropped(In<float, "4"> x, In<int64_t> k, Out<float> y) {
  struct {
    struct {
      float distance;
      int id;
    } items[4];
    int count;
  } best;
  for (int i = 0; i < 4; ++i) best.items[i] = {x(i), i};
  std::copy(best.items + k + 1, best.items + 4, best.items + k);
  y = best.items[1].distance;
}

template <class Items>
struct Padded {
  float operator[](std::size_t i) const { return i <= last ? items[i] : 0; }
  Items items;
  std::size_t last;
};

FERRULE_KERNEL void padded(In<float, "4"> x, In<int64_t> k, In<int64_t> last, Out<float> y) {
  y = Padded<std::array<float, 4>>{{x(0), x(1), x(2), x(3)}, static_cast<std::size_t>(last)}[k];
}

struct Tagged {
  int tag;
  union {
    const char* text;
    float number;
  };
};

Tagged power(Tagged base, int64_t n) {
  if (n == 0 || base.tag) return base;
  Tagged product{};
  product.number = power(base, n - 1).number * power(base, n / 2).number;
  return product;
}

FERRULE_KERNEL void beside_a_pointer(In<float> x, In<int64_t> n, Out<float> y) {
  Tagged base{};
  base.number = x;
  y = power(base, n).number;
}

FERRULE_KERNEL void swapped_bytewise(In<float, "n"> x, Out<float> y) {
  std::vector<float> all(x.begin(), x.end());
  for (int64_t i = 0; i < x.size() / 2; ++i) {
    char* const first = reinterpret_cast<char*>(&all[i]);
    std::swap_ranges(first, first + 4, reinterpret_cast<char*>(&all[x.size() - 1 - i]));
  }
  for (int64_t i = 0; i < x.size(); ++i) y += static_cast<float>(i + 1) * all[i];
}

FERRULE_KERNEL void compared(In<float> x, Out<float> of_vector, Out<float> contracted) {
#pragma clang fp contract(fast)
  using Four __attribute__((vector_size(16))) = float;
  const Four v = {x, x, 1, 1}, chosen = v == 2 ? v * v : 3 * v - 2;
  of_vector = chosen[0] + chosen[1];
  contracted = x == 2 ? x * x : 3 * x - 2;
}
