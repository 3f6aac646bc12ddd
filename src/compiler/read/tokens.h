// Cuts LLVM's text into statements, and each into tokens.

#pragma once

#include <string>
#include <string_view>
#include <vector>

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

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool at_end() const { return position_ >= tokens.size(); }
  bool at(std::string_view word) const { return peek().kind == 'w' && peek().text == word; }
  bool accept(char kind);
  bool accept(std::string_view word);
  const std::string& expect(char kind);
  std::int64_t integer();
  /// Skips a token, or a whole group in brackets.
  void skip();
  /// The token after `key:`, or null.
  const Token* field(std::string_view key) const;
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  std::size_t position_ = 0;
};

std::vector<Statement> statements(std::string_view text);

}  // namespace ferrule::compiler::llvm
