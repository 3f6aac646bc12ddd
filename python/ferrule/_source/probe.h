// Lets a small program report the types and values that only a compiler can work out.
// Each answer is one line: a word for its kind, a space, and the value.

#pragma once

#include <ferrule/ferrule.h>

#include <cstdio>
#include <string_view>
#include <type_traits>

namespace ferrule::detail::probe {

template <class T>
void report_type(std::FILE* out) {
  const char* name = "unsupported";
  if constexpr (std::is_reference_v<T> || std::is_const_v<T>) {
    // `In<float>` is only `const float` to the compiler, so this may hide a role.
    name = "qualified";
  } else if constexpr (std::is_same_v<T, bool>) {
    name = "bool";
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char>) {
    std::fprintf(out, "type %sint%zu\n", std::is_signed_v<T> ? "" : "u", 8 * sizeof(T));
    return;
  } else if constexpr (std::is_same_v<T, float>) {
    name = "float32";
  } else if constexpr (std::is_same_v<T, double>) {
    name = "float64";
  } else if constexpr (std::is_same_v<T, ferrule::half>) {
    name = "float16";
  } else if constexpr (std::is_same_v<T, ferrule::bfloat16>) {
    name = "bfloat16";
  } else if constexpr (std::is_same_v<T, ferrule::Complex<float>>) {
    name = "complex64";
  } else if constexpr (std::is_same_v<T, ferrule::Complex<double>>) {
    name = "complex128";
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    name = "str";
  } else if constexpr (std::is_void_v<T>) {
    name = "void";
  }
  std::fprintf(out, "type %s\n", name);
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
