// Text from an op's code, made fit for Python.

#pragma once

#include <cstddef>
#include <locale>
#include <map>
#include <string>
#include <string_view>

namespace ferrule::runtime {

/// The bytes of the UTF-8 character that `text` starts with, or zero if that is none.
inline std::size_t character_size(std::string_view text) {
  // Older libraries let surrogates pass.
  if (text.starts_with('\xed') && text >= "\xed\xa0") return 0;
  using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  std::mbstate_t state{};
  const auto* const start = reinterpret_cast<const char8_t*>(text.data());
  return std::use_facet<Utf8>(std::locale::classic()).length(state, start, start + text.size(), 1);
}

/// Spells each byte that is not UTF-8 as `\xe9`. A message may be in another encoding, or cut in
/// mid-character, and JAX would then raise a `UnicodeDecodeError` in its place.
inline std::string as_utf8(std::string_view text) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string valid;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    if (size > 0) {
      valid += text.substr(0, size);
    } else {
      valid += {'\\', 'x', kDigits[text[0] >> 4 & 15], kDigits[text[0] & 15]};
    }
    text.remove_prefix(size > 0 ? size : 1);
  }
  return valid;
}

/// The line of the source for each mark that stands for one in emitted code.
using Lines = std::map<std::string, std::string>;

inline std::string with_lines(std::string text, const Lines& lines) {
  for (const auto& [mark, line] : lines) {
    if (const auto at = text.rfind(mark); at != text.npos) text.replace(at, mark.size(), line);
  }
  return text;
}

}  // namespace ferrule::runtime
