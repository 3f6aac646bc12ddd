// Parameter types that keep all that was written, for reading declarations with FERRULE_DECLARING.
// python/ferrule/_source/oracle.py takes its answers from how Clang prints these.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace ferrule::detail::declared {

template <__int128... Values>
struct Numbers {};

template <std::size_t Size>
struct Text {
  char characters[Size]{};

  constexpr Text(std::string_view text) { text.copy(characters, Size - 1); }
  constexpr Text(const char (&text)[Size]) : Text(std::string_view(text)) {}
};

template <Text T, std::size_t... I>
Numbers<(T.characters[I] & 0xff)...> bytes(std::index_sequence<I...>);

template <Text T>
using Bytes = decltype(bytes<T>(std::make_index_sequence<sizeof T.characters - 1>()));

template <class Role, class T, class Dims>
struct Parameter {
  constexpr Parameter(...) {}  // A default is refused later, with its cause.
};

template <int Number>
struct StandIn {};

template <class T>
constexpr T as(T value) {
  return value;
}

constexpr std::uint64_t bits(auto value) {
  return __builtin_bit_cast(std::uint64_t, static_cast<double>(value));
}

constexpr __int128 whole(auto value) { return static_cast<__int128>(value); }

template <class T, bool IsComplete>
struct Plainly {};

/// Clang prints the arguments of a class without their aliases. The size instantiates `T`.
template <class T>
using Answer = Plainly < T,
      requires {
  sizeof(T);
}
> ;

}  // namespace ferrule::detail::declared

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_DECLARE_ROLE(name)                  \
  template <class T, detail::declared::Text D = ""> \
  using name =                                      \
      detail::declared::Parameter<detail::declared::Bytes<#name>, T, detail::declared::Bytes<D>>;
// NOLINTEND(bugprone-macro-parentheses)
