// Cuts LLVM's text into statements, and each into tokens.

#pragma once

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

std::vector<Statement> statements(std::string_view text);

}  // namespace ferrule::compiler::llvm
