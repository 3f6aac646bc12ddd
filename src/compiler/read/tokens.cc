#include "compiler/read/tokens.h"

#include <cctype>

namespace ferrule::compiler::llvm {
namespace {

bool is_letter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || std::string_view("_.$-+").find(c) != ~0UL;
}

std::string word(std::string_view& text) {
  std::string found(text.begin(), std::ranges::find_if_not(text, is_letter));
  text.remove_prefix(found.size());
  return found;
}

std::string quoted(std::string_view& text) {
  std::string found;
  for (text.remove_prefix(1); !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    unsigned code = static_cast<unsigned char>(text[0]);
    if (text.starts_with("\\\\")) {
      text.remove_prefix(1);
    } else if (text[0] == '\\' && text.size() > 2) {
      std::from_chars(text.data() + 1, text.data() + 3, code, 16);
      text.remove_prefix(2);
    }
    found += static_cast<char>(code);
  }
  text.remove_prefix(!text.empty());
  return found;
}

/// The clauses of `invoke` and `landingpad` have lines of their own.
bool continues(const Statement& line) {
  return line.peek(1).kind != ':' &&
         (line.at("to") || line.at("cleanup") || line.at("catch") || line.at("filter"));
}

}  // namespace

std::vector<Statement> statements(std::string_view text) {
  std::vector<Statement> all;
  Statement line;
  int brackets = 0;
  while (!text.empty() || !line.tokens.empty()) {
    const char c = text.empty() ? '\n' : text[0];
    if (c == '\n' && (brackets <= 0 || text.empty())) {
      if (!all.empty() && continues(line)) {
        all.back().tokens.insert(all.back().tokens.end(), line.tokens.begin(), line.tokens.end());
      } else if (!line.tokens.empty()) {
        all.push_back(std::move(line));
      }
      line = {};
      brackets = 0;
      text.remove_prefix(!text.empty());
    } else if (c == ';') {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (c == '"') {
      line.tokens.push_back({'"', quoted(text)});
    } else if (c == '%' || c == '@' || c == '!' || c == '#') {
      text.remove_prefix(1);
      line.tokens.push_back({c, text.starts_with('"') ? quoted(text) : word(text)});
    } else if (is_letter(c)) {
      line.tokens.push_back({'w', word(text)});
    } else {
      brackets += (c == '[') - (c == ']');
      if (static_cast<unsigned char>(c) > ' ') line.tokens.push_back({c, {c}});
      text.remove_prefix(1);
    }
  }
  return all;
}

}  // namespace ferrule::compiler::llvm
