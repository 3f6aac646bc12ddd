// Correct kernels that use elements in every way that a plain reference allows.

#include <ferrule/ferrule.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <type_traits>

using namespace ferrule;

FERRULE_INLINE float first(In<float, "n"> x) { return x(0); }

FERRULE_KERNEL void references(In<float, "n"> x, Out<float, "n"> y, Out<Complex<float>, "n"> c,
                               Out<half, "n"> narrow, Out<float> top, Scratch<float, "n"> work) {
  static_assert(std::is_same_v<decltype(y(0)), float&> && std::is_same_v<decltype(top), float&>);
  std::copy(x.data(), x.data() + x.size(), work.data());
  std::sort(work.data(), work.data() + work.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    float& r = y(i);
    r = __builtin_nanf("");
    *&y(i) = work(i);
    auto v = y(i);
    v += 1;
    y(i) = sin(y(i)) + v;
    c(i).real(y(i));
    c(i).imag(c(i).real() * 2);
    narrow(i) = i % 2 ? __builtin_nanf("") : x(i);
  }
  std::swap(y(0), y(y.shape(-1) - 1));
  top = first(y);
}

/// A call through a volatile pointer reaches the C library itself, where no store is seen.
template <class T>
FERRULE_KERNEL void library_copy(In<T, "n"> x, Out<T, "n"> y, InOut<int32_t> runs,
                                 Sum<int32_t> members, Scratch<T, "n"> work, Out<T, "n"> again) {
  void (*volatile copy)(const void*, void*, size_t) = bcopy;
  copy(x.data(), &y(0), sizeof(T) * x.size());
  copy(x.data(), work.data(), sizeof(T) * x.size());
  for (int64_t i = 0; i < x.size(); ++i) again(i) = work(i);
  runs += 1;
  members += 1;
}

FERRULE_KERNEL void library_scratch(Index<"n"> at, In<uint8_t, "n"> x, Out<uint8_t, "n"> y,
                                    Scratch<uint8_t> work) {
  void (*volatile copy)(const void*, void*, size_t) = bcopy;
  copy(&x(at), &work, 1);
  y(at) = work;
}

FERRULE_KERNEL void stencil(Index<"h,w"> at, In<float, "h,w"> x, InOut<float, "h,w"> z,
                            Out<float, "h,w"> y, Sum<float> total, InOut<int32_t> count) {
  auto [i, j] = at;
  y(at) = 0;
  y(at) += x(i, j) + x(i, (j + 1) % x.shape(1));
  if (j % 2) z(i, j) += z(i, j - 1);
  total += x(at);
  std::atomic_ref(count).fetch_add(1);
}
