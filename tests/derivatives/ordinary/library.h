// Parts of the standard library that call code which was built long ago.

#include <algorithm>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <valarray>

CASE(messages) {
  if (x[0] > 99) std::cout << "large: " << x[0] << std::endl;
  if (x[1] > 99) throw std::runtime_error("too large: " + std::to_string(x[1]));
  return x[0] * x[1] * (std::string(n, 'a') + "bc").size();
}

CASE(random_numbers) {
  std::mt19937 twister(n);
  std::minstd_rand small(n);
  const double normal = std::normal_distribution<double>(x[0], x[1] * x[1])(twister);
  return normal * std::uniform_real_distribution<double>(x[2], 9)(small);
}

CASE(valarrays) {
  const std::valarray<T> row(x, n), waves = std::sin(row) * row.sum();
  return waves[slot(x[0], n)];
}

CASE(stable_sort) {
  T row[8];
  std::copy(x, x + n, row);
  std::stable_sort(row, row + n);
  return row[1] * row[6];
}
