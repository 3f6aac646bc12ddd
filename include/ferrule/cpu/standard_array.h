// Has libstdc++ check the indices of `std::array`, and of nothing else.
//
// GCC lets an index one past the end pass where only a reference is made, as in that `operator[]`.
// `_GLIBCXX_ASSERTIONS` would check `std::vector` too, and keep loops over one from vectorising.

#pragma once

#include <cstddef>

#include "ferrule/cpu/failure.h"

#if defined(FERRULE_GUARDS_UNDEFINED) && defined(__GLIBCXX__)

#include <debug/assertions.h>

namespace ferrule::detail::cpu {

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_subscript(long long index,
                                                                  std::size_t length) {
  leave(Failure().add("index %lld is out of range for a std::array of %zu", index, length).text);
}

}  // namespace ferrule::detail::cpu

#pragma push_macro("__glibcxx_requires_subscript")
#undef __glibcxx_requires_subscript
// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define __glibcxx_requires_subscript(index) \
  if ((index) >= this->size()) ::ferrule::detail::cpu::fail_subscript(index, this->size())
#include <array>
#pragma pop_macro("__glibcxx_requires_subscript")

#endif
