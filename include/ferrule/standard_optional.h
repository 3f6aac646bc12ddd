// Has the standard library check that a `std::optional` holds a value where one is taken from it.
// This comes first, as other headers of libc++ include <optional>.

#pragma once

#include <version>
#if defined(_LIBCPP_VERSION) && __has_include(<__assert>)
#include <__assert>
#endif

#include "ferrule/config.h"

namespace ferrule::detail {
FERRULE_INLINE void refuse_access(const char* why);
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma push_macro("__glibcxx_assert")
#pragma push_macro("_LIBCPP_ASSERT_VALID_ELEMENT_ACCESS")
#undef __glibcxx_assert
#undef _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS
#define _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS(holds, why) \
  (!::ferrule::detail::kIsSafe || (holds) ? void() : ::ferrule::detail::refuse_access(why))
#define __glibcxx_assert(...) \
  _LIBCPP_ASSERT_VALID_ELEMENT_ACCESS((__VA_ARGS__), "an optional is empty; pass it, or test it")
#include <optional>
#pragma pop_macro("__glibcxx_assert")
#pragma pop_macro("_LIBCPP_ASSERT_VALID_ELEMENT_ACCESS")
// NOLINTEND(bugprone-reserved-identifier)

#include "ferrule/ferrule.h"

FERRULE_INLINE void ferrule::detail::refuse_access(const char* why) { require(false, why); }
