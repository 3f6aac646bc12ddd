// Each maths function over arrays: as a plain loop, and as emitted code has it, on vectors.

#include <ferrule/math.h>

#if defined(__SSE__)
extern "C" void flush_subnormals(bool on) {
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x8040U) | (on ? 0x8040U : 0U));
}
#endif

#if defined(__AVX512F__)
[[maybe_unused]] constexpr int kBytes = 64;
#elif defined(__AVX__)
[[maybe_unused]] constexpr int kBytes = 32;
#else
[[maybe_unused]] constexpr int kBytes = 16;
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOOP(T, name, ...)                                                                    \
  extern "C" void name##_##T##_loop(const T* xs, const T* ys, T* __restrict out, int64_t n) { \
    for (int64_t i = 0; i < n; ++i) {                                                         \
      [[maybe_unused]] const T x = xs[i], y = ys[i];                                          \
      out[i] = ferrule::name(__VA_ARGS__);                                                    \
    }                                                                                         \
  }
#if defined(FERRULE_EMITTED)
#define LOOPS(T, name, ...)                                                                     \
  LOOP(T, name, __VA_ARGS__)                                                                    \
  extern "C" void name##_##T##_vector(const T* xs, const T* ys, T* __restrict out, int64_t n) { \
    using V = T __attribute__((vector_size(kBytes)));                                           \
    for (int64_t i = 0; i < n; i += kBytes / sizeof(T)) {                                       \
      V x, y;                                                                                   \
      __builtin_memcpy(&x, xs + i, kBytes);                                                     \
      __builtin_memcpy(&y, ys + i, kBytes);                                                     \
      const V result = ferrule::detail::math::name(__VA_ARGS__);                                \
      __builtin_memcpy(out + i, &result, kBytes);                                               \
    }                                                                                           \
  }
#else
#define LOOPS LOOP
#endif
// NOLINTEND(bugprone-macro-parentheses)
#define UNARY(name) LOOPS(float, name, x) LOOPS(double, name, x)
#define BINARY(name) LOOPS(float, name, x, y) LOOPS(double, name, x, y)

FERRULE_EACH_UNARY(UNARY)
FERRULE_EACH_BINARY(BINARY)
UNARY(rsqrt)
UNARY(erfinv)
LOOP(float, abs, x)
LOOP(double, abs, x)
BINARY(min)
BINARY(max)
