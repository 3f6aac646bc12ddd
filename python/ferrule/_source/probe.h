// Lets a small program report the types and values that only a compiler can work out.
// Each answer is one line: a word for its kind, a space, and the value.

#pragma once

#include <ferrule/ferrule.h>

#include <cstdio>
#include <string_view>
#include <type_traits>

namespace ferrule::detail::probe {

/// `names` has one for each of `Known`.
template <class T, class... Known>
void report_type(std::FILE* out, std::initializer_list<const char*> names) {
  // `In<float>` is only `const float` to the compiler, so a qualified type may hide a role.
  constexpr bool kQualified = std::is_reference_v<T> || std::is_const_v<T>;
  if constexpr (!kQualified && std::is_integral_v<T> && !std::is_same_v<T, bool> &&
                !std::is_same_v<T, char>) {
    std::fprintf(out, "type %sint%zu\n", std::is_signed_v<T> ? "" : "u", 8 * sizeof(T));
  } else {
    const char* name = kQualified ? "qualified" : "unsupported";
    const auto* next = names.begin();
    ((name = std::is_same_v<T, Known> ? *next : name, ++next), ...);
    std::fprintf(out, "type %s\n", name);
  }
}

template <class T>
void report_value(std::FILE* out, T value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    std::fputs("str ", out);
    for (const char byte : std::string_view(value)) {
      std::fprintf(out, "%02x", static_cast<unsigned char>(byte));
    }
    std::fputs("\n", out);
  } else if constexpr (std::is_unsigned_v<T>) {
    std::fprintf(out, "int %llu\n", static_cast<unsigned long long>(value));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    std::fprintf(out, "int %lld\n", static_cast<long long>(value));
  } else {
    std::fprintf(out, "float %a\n", static_cast<double>(value));
  }
}

}  // namespace ferrule::detail::probe
