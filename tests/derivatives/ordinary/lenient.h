// What g++ takes, and the standard does not.

constexpr double kRootOfTwo = std::sqrt(2.0), kHalf = 0.5;
constexpr double kInverse = 1 / kRootOfTwo;

struct Constants {
  static constexpr T kLogOfThree = std::log(T(3));
};

constexpr double width(double variance) { return std::sqrt(variance); }

CASE(maths_in_constants) {
  constexpr T kWidth = width(3);
  static constexpr T kTable[] = {std::exp(T(1)), std::cos(T(1))};
  return x[0] * x[1] * kInverse * kHalf + x[2] * Constants::kLogOfThree * kWidth +
         kTable[slot(x[3], 2)] * x[4];
}

CASE(every_function_in_a_constant) {
  using namespace std;
  constexpr double kAll[] = {trunc(-2.5),       floor(-2.5),    ceil(2.5),
                             round(2.5),        fabs(-3.0),     std::abs(-3.0),
                             sqrt(1e-4),        std::sqrt(2),   cbrt(-5.0),
                             exp(-0.3),         exp2(3.7),      log(0.01),
                             log2(8.0),         log10(1000.0),  sin(4.0),
                             cos(100.0),        tan(-1.0),      asin(0.9),
                             acos(-1.0),        atan(7.0),      sinh(0.1),
                             cosh(2.0),         tanh(-3.0),     pow(2.5, -1.5),
                             std::pow(-2.0, 3), std::pow(3, 2), std::pow(2.0f, 0.5f),
                             atan2(-1.0, -2.0), sqrtf(3.0f),    ::sqrt(3)};
  static_assert(int(std::log10(1000.0)) == 3 && std::sin(M_PI) == 1.2246467991473532e-16);
  T sum = 0;
  for (const double each : kAll) sum += each * x[0];
  return sum + std::sqrt(x[1] * x[1] + 1) + exp(x[2]) + pow(x[3], 2);
}

CASE(narrowing_in_braces) {
  const T pair[] = {0.5 * x[0], n};
  return pair[0] * pair[1] * x[1];
}
