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

template <class Get, std::size_t... I>
auto bytes(Get get, std::index_sequence<I...>) {
  return Numbers<static_cast<unsigned char>(get()[I])...>{};
}

/// Of the string that `get` returns.
template <class Get>
auto bytes(Get get) {
  return bytes(get, std::make_index_sequence<get().size()>());
}

template <std::size_t Size>
struct Text {
  char characters[Size]{};

  constexpr Text(const char (&text)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) characters[i] = text[i];
  }
};

template <Text T>
struct Getter {
  constexpr std::string_view operator()() const { return T.characters; }
};

template <Text T>
using Bytes = decltype(bytes(Getter<T>{}));

template <class Role, class T, class Dims>
struct Parameter {};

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
