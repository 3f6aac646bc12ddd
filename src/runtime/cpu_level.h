// Which of x86-64's microarchitecture levels this process can run, for choosing a bundle's build.

#pragma once

#include <initializer_list>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ferrule::runtime {

/// 1, 3 or 4. The CPU must have every feature of the level, and the system must save its registers.
inline int x86_level() {
#if defined(__x86_64__)
  const auto has = [](unsigned word, std::initializer_list<int> bits) {
    for (const int bit : bits) {
      if (!(word >> bit & 1)) return false;
    }
    return true;
  };
  unsigned basic = 0, extended = 0, wide = 0, saved = 0, a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid(0x80000001, &a, &b, &extended, &d);
  __get_cpuid_count(7, 0, &a, &wide, &c, &d);
  // SSE3, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C.
  if (!has(basic, {0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29})) return 1;
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  // LAHF and LZCNT; BMI1, AVX2 and BMI2; the XMM and YMM registers.
  if (!has(extended, {0, 5}) || !has(wide, {3, 5, 8}) || !has(saved, {1, 2})) return 1;
  // AVX-512 F, DQ, CD, BW and VL; the mask and ZMM registers.
  return has(wide, {16, 17, 28, 30, 31}) && has(saved, {5, 6, 7}) ? 4 : 3;
#else
  return 1;
#endif
}

}  // namespace ferrule::runtime
