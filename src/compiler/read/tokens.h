// Cuts LLVM's text into statements, and each into tokens.

#pragma once

#include <cctype>
#include <charconv>

#include "compiler/ir/ir.h"

namespace ferrule::compiler::llvm {

struct Token {
  /// 'w' for a word or a number, '"' for a string, a sigil for a name, or else the punctuation.
  char kind;
  std::string text;
};

/// The tokens of one statement, and a position among them. Past the end there are only `\0`s.
class Statement {
 public:
  std::vector<Token> tokens;

  const Token& peek(std::size_t ahead = 0) const {
    static const Token end{'\0', ""};
    return position_ + ahead < tokens.size() ? tokens[position_ + ahead] : end;
  }

  const Token& next() {
    if (at_end()) refuse("more");
    return tokens[position_++];
  }

  bool at_end() const { return position_ >= tokens.size(); }
  bool at(std::string_view word) const { return peek().kind == 'w' && peek().text == word; }
  bool accept(char kind) { return peek().kind == kind && ++position_; }
  bool accept(std::string_view word) { return at(word) && ++position_; }

  const std::string& expect(char kind) {
    if (peek().kind != kind) refuse(kind == 'w' ? "a word" : std::string{kind});
    return next().text;
  }

  int64_t integer() {
    int64_t value = -1;
    const std::string& text = peek().text;
    std::from_chars(text.data(), text.data() + text.size(), value);
    if (value < 0) refuse("a count");
    next();
    return value;
  }

  /// Skips a token, or a whole group in brackets.
  void skip() {
    int depth = 0;
    do {
      const char kind = next().kind;
      depth +=
          (kind == '(' || kind == '[' || kind == '{') - (kind == ')' || kind == ']' || kind == '}');
    } while (depth > 0);
  }

  /// The token after `key:`, or null.
  const Token* field(std::string_view key) const {
    for (std::size_t i = 0; i + 2 < tokens.size(); ++i) {
      if (tokens[i].kind == 'w' && tokens[i].text == key && tokens[i + 1].kind == ':') {
        return &tokens[i + 2];
      }
    }
    return nullptr;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw Refusal("LLVM's text for it has `" + peek().text.substr(0, 40) +
                  "` where Ferrule expects " + std::string(expected));
  }

 private:
  std::size_t position_ = 0;
};

inline bool is_letter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || std::string_view("_.$-+").find(c) != ~0UL;
}

inline std::string take_word(std::string_view& text) {
  std::string found(text.begin(), std::ranges::find_if_not(text, is_letter));
  text.remove_prefix(found.size());
  return found;
}

inline std::string take_quoted(std::string_view& text) {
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

inline std::vector<Statement> statements(std::string_view text) {
  std::vector<Statement> all;
  Statement line;
  int brackets = 0;
  while (!text.empty() || !line.tokens.empty()) {
    const char c = text.empty() ? '\n' : text[0];
    if (c == '\n' && (brackets <= 0 || text.empty())) {
      if (!all.empty() && line.at("to") && line.peek(1).kind != ':') {  // The rest of an `invoke`.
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
      line.tokens.push_back({'"', take_quoted(text)});
    } else if (c == '%' || c == '@' || c == '!' || c == '#') {
      text.remove_prefix(1);
      line.tokens.push_back({c, text.starts_with('"') ? take_quoted(text) : take_word(text)});
    } else if (is_letter(c)) {
      line.tokens.push_back({'w', take_word(text)});
    } else {
      brackets += (c == '[') - (c == ']');
      if (static_cast<unsigned char>(c) > ' ') line.tokens.push_back({c, {c}});
      text.remove_prefix(1);
    }
  }
  return all;
}

}  // namespace ferrule::compiler::llvm
