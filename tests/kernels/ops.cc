// One kernel for each thing that a declaration can say.

#include <ferrule/ferrule.h>

using namespace ferrule;

/// Multiplies and adds.
template <class T>
FERRULE_KERNEL void madd(In<T> a, In<T> b, In<T> c, Out<T> y) {
  y = a * b + c;
}

template <class T>
FERRULE_KERNEL void gain_dot(In<T, "n"> x, In<T, "n"> w, In<T> gain, Out<T> y) {
  T total = 0;
  for (int64_t i = 0; i < x.size(); ++i) total += x(i) * w(i);
  y = gain * total;
}

template <class T>
FERRULE_KERNEL void matmul(Index<"m,n"> at, In<T, "m,k"> a, In<T, "k,n"> b, Out<T, "m,n"> c) {
  auto [i, j] = at;
  T total = 0;
  for (int64_t k = 0; k < a.shape(1); ++k) total += a(i, k) * b(k, j);
  c(i, j) = total;
}

template <class T>
FERRULE_KERNEL void evens(Index<"(n+1)/2"> i, In<T, "n"> x, Out<T, "(n+1)/2"> y) {
  y(i) = x(2 * i);
}

template <class T>
FERRULE_KERNEL void coordinates(Index<"a,b,c"> at, Out<T, "a,b,c"> code, T base = 10) {
  code(at) = (at[0] * base + at[1]) * base + at[2];
}

template <class T>
FERRULE_KERNEL void differences(In<T, "n"> x, Out<T, "n-1"> y) {
  for (int64_t i = 0; i < y.size(); ++i) y(i) = x(i + 1) - x(i);
}

template <class T>
FERRULE_KERNEL void index_add(In<T, "d"> row, In<int32_t> index, Sum<T, "n,d"> table) {
  for (int64_t j = 0; j < row.size(); ++j) table(index, j) += row(j);
}

template <class T>
FERRULE_KERNEL void balance(In<T> credit, In<T> debit, Sum<T> total) {
  total += credit;
  total -= debit;
}

template <class T>
FERRULE_KERNEL void grid_sums(Index<"h,w"> at, In<T, "h,w"> x, Sum<T> total, Sum<T, "w"> columns) {
  total += x(at);
  columns(at[1]) += x(at);
}

template <class T>
FERRULE_KERNEL void advance(InOut<T, "n"> state, InOut<int32_t> count, In<T, "n"> push) {
  for (int64_t i = 0; i < state.size(); ++i) state(i) += push(push.size() - 1 - i);
  ++count;
}

template <class T>
FERRULE_KERNEL void median(In<T, "n"> x, Scratch<T, "n"> sorted, Out<T> middle) {
  for (int64_t i = 0; i < x.size(); ++i) {
    int64_t j = i;
    for (; j > 0 && sorted(j - 1) > x(i); --j) sorted(j) = sorted(j - 1);
    sorted(j) = x(i);
  }
  middle = sorted(x.size() / 2);
}

template <class T>
FERRULE_KERNEL void summary(Team team, In<T, "n"> x, Out<T> total, Out<T> high, Out<T> low,
                            Out<int32_t> positive) {
  auto at = [&](int64_t i) { return x(i); };
  auto sum = team.sum(x.size(), at), max = team.max(x.size(), at), min = team.min(x.size(), at);
  auto count = team.sum(x.size(), [&](int64_t i) { return x(i) > 0; });
  team.once([&] {
    total = sum;
    high = max;
    low = min;
    positive = count;
  });
}

/// Reverses each block of 16, through a tile, and then the whole row, through scratch memory.
template <class T>
FERRULE_KERNEL void shuffle(Team team, In<T, "n"> x, Scratch<T, "n"> work, Out<T, "n"> y) {
  for (int64_t first = 0; first < x.size(); first += 16) {
    auto block = team.tile<T, 16>();
    team.for_each(16, [&](int64_t i) { block(i) = x(first + i); });
    team.for_each(16, [&](int64_t i) { work(first + i) = block(15 - i); });
  }
  team.sync();
  team.for_each(x.size(), [&](int64_t i) { y(i) = work(x.size() - 1 - i); });
}

template <class T>
FERRULE_KERNEL void histogram(Team team, In<int32_t, "m"> bin, Sum<T, "n"> counts) {
  team.for_each(bin.size(), [&](int64_t i) { counts(bin(i)) += 1; });
}

// NOLINTNEXTLINE(bugprone-exception-escape): in a kernel, `require` leaves without throwing.
FERRULE_INLINE float checked_at(auto table, int32_t index) noexcept {
  require(index >= 0 && index < table.size(), "the index must lie in the table");
  return table(index);
}

FERRULE_KERNEL void lookup(In<float, "n"> table, In<int32_t> index, Out<float> value) {
  value = checked_at(table, index);
}

FERRULE_KERNEL void lookup_sum(Team team, In<float, "n"> table, In<int32_t, "m"> index,
                               Out<float> total) {
  float sum = team.sum(index.size(), [&](int64_t i) { return checked_at(table, index(i)); });
  team.once([&] { total = sum; });
}

FERRULE_KERNEL void statics(Out<float, "4"> seen, Out<uint32_t, "2"> halves, float lambda,
                            bool flag = true, int8_t small = -3, uint64_t large = 1,
                            std::string_view text = "ab") {
  seen(0) = lambda;
  seen(1) = flag;
  seen(2) = small;
  seen(3) = 0;
  for (const char c : text) seen(3) += static_cast<float>(static_cast<unsigned char>(c) + 1000);
  halves(0) = large >> 32;
  halves(1) = large;
}

template <class T, int Power = 2, bool Negate = false, int Offset = Power * 10>
FERRULE_KERNEL void power(In<T> x, Out<T> y, T floor = std::numeric_limits<T>::lowest()) {
  T result = 1;
  for (int i = 0; i < Power; ++i) result *= x;
  y = max((Negate ? -result : result) + Offset, floor);
}

template <int N>
FERRULE_KERNEL void last(In<float, "N"> x, Out<float> y) {
  y = x(N - 1);
}

template <class T>
FERRULE_KERNEL void rotate(In<Complex<T>> z, In<T> angle, Out<Complex<T>> turned, Out<T> size) {
  turned = z * Complex<T>(cos(angle), sin(angle));
  size = abs(z);
}

template <class T>
FERRULE_KERNEL void choose(In<bool> first, In<T> a, In<T> b, Out<T> y) {
  y = first ? a : b;
}

FERRULE_KERNEL void widened(In<int64_t> count, In<double> part, Out<float> y) {
  y = static_cast<float>(static_cast<double>(count) + part);
}

template <class T>
FERRULE_KERNEL void mean_step(In<T, "n"> x, Out<T> y) {
  y = (x(x.size() - 1) - x(0)) / static_cast<int>(sqrt(x.size()));
}

FERRULE_KERNEL void spellings(const Team& team, const In<long long, "n">& x,
                              Out<unsigned long long> total, const long long& offset = 1) {
  const auto sum = team.sum(x.size(), [&](int64_t i) { return x(i); });
  team.once([&] { total = sum + offset; });
}
