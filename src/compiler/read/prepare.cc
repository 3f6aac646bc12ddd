// LLVM's optimiser keeps values, not derivatives: under `x == 2` it puts 2 for `x`, and it turns
// `fabs(-x)` into `fabs(x)`. So comparisons of floats, and functions with a kink, become calls that
// it knows nothing of.

#include <set>
#include <sstream>

#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {
namespace {

constexpr std::string_view kInstead = "@ferrule.instead.";

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size()) {
    text.replace(at, old.size(), with);
  }
}

/// Removes each `start...)`.
void remove_groups(std::string& line, std::string_view start) {
  for (std::size_t at = 0; (at = line.find(start, at)) != std::string::npos;) {
    const std::size_t end = line.find(')', at);
    line.erase(at, end == std::string::npos ? end : end + 1 - at);
  }
}

void hide_comparison(std::string& line, std::set<std::string>& declarations) {
  const std::size_t at = line.find(" = fcmp ");
  if (at == std::string::npos) return;
  std::istringstream words(line.substr(at + 8));
  std::string predicate, type, left, right, rest;
  words >> predicate >> type >> left >> right;
  std::getline(words, rest);
  if (type != "float" && type != "double") return;
  if (right.ends_with(',')) {
    right.pop_back();
    rest.insert(0, ",");
  }
  const std::string function = "i1 @ferrule.fcmp." + predicate + "." + type + "(" + type;
  line.resize(at);
  line += " = call " + function + " " + left + " " + type + " " + right + ")" + rest;
  declarations.insert("declare " + function + ", " + type +
                      ") nounwind willreturn speculatable memory(none)\n");
}

/// A function that nothing outside can call is inlined into its last caller, and then dropped.
void internalise(std::string& line) {
  const std::size_t name = line.find('@');
  if (name == std::string::npos || line.substr(name + 1).starts_with(kEntry)) return;
  std::string head = line.substr(0, name);
  for (const char* word : {" linkonce_odr ", " weak_odr ", " available_externally ", " weak ",
                           " internal ", " private ", " dso_local ", " hidden ", " protected "}) {
    replace_all(head, word, " ");
  }
  std::string tail = line.substr(name);
  remove_groups(tail, " comdat(");
  replace_all(tail, " comdat ", " ");
  // A weak one is not inlined, so the library's failures are known by their names.
  const bool throws = tail.find("__throw_") < tail.find('(');
  line = (throws ? "define weak" : "define internal") +
         head.substr(std::string_view("define").size()) + tail;
}

/// The functions for which ferrule/reading/stand_ins.h has a stand-in.
std::set<std::string> replaced_functions(std::string_view text) {
  std::set<std::string> names;
  for (std::size_t at = 0; (at = text.find(kInstead, at)) != std::string::npos;) {
    at += kInstead.size();
    names.emplace(text.substr(at, text.find('(', at) - at));
  }
  return names;
}

}  // namespace

std::string prepare(std::string_view text) {
  std::set<std::string> declarations;
  std::istringstream lines{std::string(text)};
  std::string prepared;
  const std::set<std::string> replaced = replaced_functions(text);
  bool in_stand_in = false, in_generator = false, in_subscript = false;
  for (std::string line; std::getline(lines, line); prepared += line + "\n") {
    if (line.starts_with("attributes ")) {
      replace_all(line, " noinline ", " ");
      replace_all(line, " optnone ", " ");
    }
    if (line.starts_with("declare ") && line.find("@ferrule.effect.") != std::string::npos) {
      // These touch no memory that the kernel can see, so loads and stores move past them.
      line.resize(line.rfind(')') + 1);
      line += " nounwind memory(inaccessiblemem: readwrite)";
    }
    if (line.starts_with("define ")) {
      internalise(line);
      in_generator = line.find("@_ZSt18generate_canonical") != std::string::npos;
      in_subscript =
          line.find("St14__array_traits") != std::string::npos ||
          (line.find("5arrayI") != std::string::npos && line.find("ixEm(") != std::string::npos);
      in_stand_in = line.find(kInstead) != std::string::npos;
    }
    for (const std::string& name : replaced) {
      if (in_stand_in || !line.starts_with("  ")) break;
      for (const char* end : {"(", ")"}) {
        replace_all(line, "@" + name + end, std::string(kInstead) + name + end);
      }
    }
    // Clang's check lets a reference lie just past the end.
    if (in_subscript) replace_all(line, " = icmp ule ", " = icmp ult ");
    if (in_generator) replace_all(line, "@_ZSt3loge(", "@ferrule.bits_of_range(");
    if (!line.starts_with("de") && !line.starts_with("  ")) continue;
    hide_comparison(line, declarations);
    // With this on a returned reference, a load through it may move above its guard.
    remove_groups(line, " dereferenceable(");
    for (const std::string kinked : {"fabs.", "copysign.", "minnum.", "maxnum."}) {
      replace_all(line, "@llvm." + kinked, "@ferrule." + kinked);
    }
  }
  for (const std::string& each : declarations) prepared += each;
  return prepared;
}

}  // namespace ferrule::compiler::llvm
