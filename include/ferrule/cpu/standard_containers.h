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

// The host's compiler vectorises no loop that has a check, which makes it ten times slower.
#if defined(FERRULE_READING) || defined(FERRULE_CHECKED) || defined(_GLIBCXX_ASSERTIONS)
#define FERRULE_IS_SPARED false
#else
#define FERRULE_IS_IN(file) __builtin_strstr(__FILE__ "$", file "$")
#define FERRULE_IS_SPARED                       \
  (!__builtin_strcmp(__func__, "operator[]") && \
   (FERRULE_IS_IN("vector.h") || FERRULE_IS_IN("/span") || FERRULE_IS_IN("/valarray")))
#endif
#define FERRULE_ACCESSORS "operator[] operator* _M_get front pop_back first last subspan"
#define FERRULE_ACCESS(holds, ...) \
  ((holds) || FERRULE_IS_SPARED ? void() : FERRULE_FAIL(__VA_ARGS__))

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
