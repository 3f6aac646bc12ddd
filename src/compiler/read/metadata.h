// What LLVM's metadata says of an instruction: its line, and the C++ type that it accesses.

#pragma once

#include "compiler/read/llvm.h"
#include "compiler/read/tokens.h"

namespace ferrule::compiler::llvm {

class Metadata {
 public:
  explicit Metadata(const std::vector<Statement>& all) {
    for (const Statement& each : all) {
      if (each.peek().kind == '!') nodes_[each.peek().text] = &each;
    }
  }

  /// "file:line" of the innermost code of the user's at a location, or nothing.
  std::string place(const std::string& location) const {
    const Statement* at = node(location);
    // The limit ends a chain that is a circle.
    for (int calls = 0; at && calls < 10000; ++calls, at = follow(at, "inlinedAt")) {
      const Statement* file = follow(follow(at, "scope"), "file");
      const Token *name = file ? file->field("filename") : nullptr, *line = at->field("line");
      const std::size_t mirror = name ? name->text.find(kMirror) : std::string::npos;
      if (mirror == std::string::npos || !line || line->text == "0") continue;
      const bool is_inline = name->text.ends_with(kInline);
      return (is_inline ? kInline : name->text.substr(mirror + sizeof kMirror - 1)) + ":" +
             line->text;
    }
    return "";
  }

  /// What a tag for type-based alias analysis names. Any integer or pointer is an i64.
  Scalar accessed(const std::string& tag) const {
    // !tag = !{!outer, !accessed, ...} and !accessed = !{!"name", ...}
    const Statement *use = node(tag), *accessed = use ? node(use->peek(6).text) : nullptr;
    const std::string name = accessed ? accessed->peek(4).text : "";
    if (name == "float") return Scalar::f32;
    if (name == "double") return Scalar::f64;
    const bool is_whole = name == "int" || name == "long" || name == "long long" ||
                          name == "short" || name == "bool" || name == "any pointer" ||
                          name.starts_with("p1 ");
    return is_whole ? Scalar::i64 : Scalar::none;
  }

 private:
  // As in ferrule/_build/jobs.py, which copies the user's files below that folder.
  static constexpr char kMirror[] = "ferrule-src", kInline[] = "<inline>";

  const Statement* node(const std::string& name) const {
    const auto found = nodes_.find(name);
    return found == nodes_.end() ? nullptr : found->second;
  }

  const Statement* follow(const Statement* from, const char* key) const {
    const Token* link = from ? from->field(key) : nullptr;
    return link ? node(link->text) : nullptr;
  }

  std::unordered_map<std::string, const Statement*> nodes_;
};

}  // namespace ferrule::compiler::llvm
