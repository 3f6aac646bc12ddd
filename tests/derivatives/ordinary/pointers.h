// Pointers, references and control flow that the data decide.

#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <span>
#include <variant>

CASE(chosen_reference) {
  T above = 1, below = 2;
  for (int i = 0; i < n; ++i) (x[i] > 0 ? above : below) *= x[i];
  return above + 2 * below;
}

CASE(swapped_buffers) {
  T first[8], second[8], *from = first, *to = second;
  for (int i = 0; i < n; ++i) from[i] = x[i];
  for (int step = 0; step <= slot(x[0], 4); ++step) {
    for (int i = 0; i < n; ++i) to[i] = from[i] * from[(i + 1) % n] / 2 + x[i];
    std::swap(from, to);
  }
  return from[slot(x[1], 8)];
}

CASE(ends_of_arrays) {
  T first[8], second[8];
  for (int i = 0; i < n; ++i) first[i] = x[i] * x[0], second[i] = x[i] * x[1];
  const T* ends[] = {first + n, second + n, x + n};
  return ends[slot(x[2], 3)][-1 - slot(x[3], 4)];
}

CASE(spans) {
  static constexpr T kTable[] = {1, 2, 3, 4};
  const T own[] = {x[0] * x[1], x[2], x[3] * x[3]};
  const std::span<const T> all[] = {{x, size_t(n)}, own, kTable};
  T product = x[4];
  for (const T each : all[slot(x[5], 3)].subspan(1)) product *= each;
  return product;
}

CASE(switches_and_returns) {
  T sum = 0;
  for (int i = 0; i < n; ++i) {
    switch (slot(x[i], 7)) {
      case 0:
        sum += x[i];
        [[fallthrough]];
      case 1:
        sum *= x[i];
        break;
      case 2:
        continue;
      case 3:
        if (i > 3) return sum * x[0];
        break;
      default:
        sum -= x[i] * x[i];
    }
    sum = std::sin(sum);
  }
  return sum;
}

struct Circle {
  T radius;
  T area() const { return 3 * radius * radius; }
};

struct Box {
  T width, height;
  T area() const { return width * height; }
};

CASE(chosen_variant) {
  std::variant<Circle, Box> shape = Circle{x[0]};
  if (x[1] > 0) shape = Box{x[2], x[3]};
  return std::visit([](const auto& each) { return each.area(); }, shape);
}

CASE(pointer_to_member) {
  const Box box{x[0] * x[1], x[2] * x[3]};
  T Box::*side = x[4] > 0 ? &Box::width : &Box::height;
  return box.*side * box.width;
}

CASE(bits_that_only_move) {
  unsigned char bytes[sizeof(T)];
  std::memcpy(bytes, x + slot(x[0], 8), sizeof(T));
  T back;
  std::memcpy(&back, bytes, sizeof(T));
  return back * (std::bit_cast<unsigned>(float(x[1])) >> 31 ? x[2] : x[3]);
}

CASE(lambdas) {
  const auto scaled = [](T by) { return [by](T v) mutable { return by *= v; }; };
  auto step = scaled(x[0]);
  T sum = 0;
  for (int i = 0; i < n; ++i) sum += std::invoke(step, x[i]);
  return sum;
}

CASE(gnu_vectors) {
  typedef T Four __attribute__((vector_size(4 * sizeof(T))));
  Four a, b = {x[4], x[5], x[6], x[7]};
  std::memcpy(&a, x, sizeof a);
  const Four c = a * b + a;
  return c[slot(x[0], 4)] * c[1];
}
