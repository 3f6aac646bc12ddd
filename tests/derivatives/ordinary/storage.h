// Memory that holds different types at different times, or whose layout a copy does not follow.

#include <algorithm>
#include <cstring>
#include <variant>

struct Tagged {
  char tag;
  double value;
};

struct Triple {
  Narrow x, y, z;
};

CASE(a_member_in_anothers_padding) {
  union {
    Tagged tagged;
    Triple triple;
  } all[8];
  for (int i = 0; i < n; ++i) all[i].triple = {Narrow(x[i]), Narrow(x[i] * x[0]), Narrow(x[1])};
  const Triple& one = all[slot(x[2], 8)].triple;
  return one.x * one.y + one.z;
}

CASE(unions_in_an_array) {
  struct {
    T weight;
    union {
      long count;
      T value;
    };
  } all[8];
  for (int i = 0; i < n; ++i) {
    all[i].weight = x[i];
    if (x[i] > 0) all[i].value = x[i] * x[0];
    if (x[i] <= 0) all[i].count = i;
  }
  const auto& one = all[slot(x[1], 8)];
  return one.weight > 0 ? one.value * one.weight : one.count * one.weight;
}

CASE(variants_in_an_array) {
  std::variant<int, T> all[8];
  for (int i = 0; i < n; ++i) {
    if (x[i] > 0) all[i] = x[i] * x[0];
    if (x[i] <= 0) all[i] = i;
  }
  return std::visit([&](auto v) -> T { return (v + 1) * x[2]; }, all[slot(x[1], 8)]);
}

CASE(moves_inside_a_struct) {
  struct {
    int size;
    T items[8];
  } list{n, {}};
  for (int i = 0; i < n; ++i) list.items[i] = x[i] * x[0];
  std::copy(list.items + 1, list.items + 1 + slot(x[1], 7), list.items);
  return list.items[slot(x[2], 8)] * list.size;
}

CASE(the_start_of_a_struct) {
  struct Record {
    int first, second;
    T value;
  } whole{1, 2, x[0]}, part{3, 4, x[1]};
  unsigned char bytes[sizeof whole];
  std::memcpy(bytes, &whole, sizeof whole);
  std::memcpy(&part, bytes, x[2] > 0 ? sizeof whole : 4 * slot(x[3], 3));
  return part.value * part.value * part.second;
}

CASE(an_array_of_any_length) {
  T sum = 0;
  for (int length = 2; length <= n; length += 3) {
    T row[length];
    for (int i = 0; i < length; ++i) row[i] = x[i] * x[length - 1];
    sum += row[slot(x[0], length)];
  }
  return sum;
}
