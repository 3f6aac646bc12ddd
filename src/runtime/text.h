// Text from an op's code, made fit for Python.

#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace ferrule::runtime {

/// The bytes of the UTF-8 character that `text` starts with, or zero if that is none.
constexpr std::size_t character_size(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return 0;
  char32_t code = lead & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const char32_t least = size == 2 ? 0x80 : size == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < least || code > 0x10ffff || is_surrogate ? 0 : size;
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
