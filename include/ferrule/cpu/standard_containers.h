// Has the standard library fail the call where an element is taken that is not there.
//
// Its own checked modes end the process, and also refuse what works, such as a distribution of no
// width. This header must come before those of the containers.

#pragma once

#if defined(FERRULE_GUARDS_UNDEFINED) || (defined(FERRULE_READING) && !defined(FERRULE_UNSAFE))

#include <version>
#if defined(__GLIBCXX__)
#include <debug/assertions.h>
#elif __has_include(<__assert>)
#include <__assert>
#endif

#include "ferrule/require.h"

#if defined(FERRULE_READING)
#include <array>  // The compiler checks it as any local array.
#define FERRULE_FAIL(...) ::ferrule::require(false, "an element is out of range of its container")
#else
#define FERRULE_FAIL(...) ::ferrule::detail::cpu::fail_access(__VA_ARGS__, __PRETTY_FUNCTION__)
#endif

#define FERRULE_ACCESSORS "operator[] operator* _M_get front pop_back first last subspan"
#define FERRULE_ACCESS(holds, ...) ((holds) ? void() : FERRULE_FAIL(__VA_ARGS__))

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS
#undef __glibcxx_assert
#undef __glibcxx_requires_nonempty
#undef __glibcxx_requires_subscript
#define _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS(holds, why) \
  FERRULE_ACCESS(holds, "an element is out of range in %s")
#define __glibcxx_assert(...)          \
  _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS( \
      (__VA_ARGS__) || !__builtin_strstr(FERRULE_ACCESSORS, __func__), "")
#define __glibcxx_requires_nonempty() FERRULE_ACCESS(!this->empty(), "a container is empty in %s")
#define __glibcxx_requires_subscript(i)                                                        \
  FERRULE_ACCESS((i) < this->size(), "index %td is out of range for a length of %zu in %s", i, \
                 this->size())
// NOLINTEND(bugprone-reserved-identifier)

#endif
