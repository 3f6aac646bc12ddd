// Where LLVM sees that a pointer leaves a local array, it takes the access never to happen. Probes
// keep such an access, as a failure. They hinder the optimiser, so their text is used only if one
// of them remains.

#include <sstream>
#include <unordered_set>

#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {
namespace {

constexpr std::string_view kProbe = R"(
declare void @ferrule.outside() noreturn nounwind nomerge
define internal void @ferrule.probe(ptr %at) alwaysinline nounwind {
  %room = call i64 @llvm.objectsize.i64.p0(ptr %at, i1 false, i1 true, i1 false)
  %none = icmp eq i64 %room, 0
  br i1 %none, label %outside, label %inside
outside:
  call void @ferrule.outside()
  unreachable
inside:
  ret void
}
)";

bool has(const std::string& line, std::string_view part) {
  return line.find(part) != std::string::npos;
}

bool declares_array(const std::string& line) {
  const bool declares = has(line, " = alloca [") || has(line, " constant [") ||
                        (has(line, " = type ") && has(line, "[") && !has(line, "ferrule::"));
  return declares && !has(line, " x ptr]") && !has(line, " x i8]");
}

}  // namespace

std::string with_probes(std::string_view text) {
  std::istringstream lines{std::string(text)};
  std::string probed;
  std::unordered_set<std::string> variables;
  bool has_array = false;
  for (std::string line; std::getline(lines, line); probed += line + "\n") {
    has_array = has_array || declares_array(line);
    if (line.starts_with("define ")) variables.clear();
    if (has(line, " = alloca ")) variables.insert(line.substr(2, line.find(" = ") - 2));
    const std::size_t start = line.find(", ptr %"), place = line.find(", !dbg ");
    const bool is_access = line.starts_with("  store ") || has(line, " = load ");
    if (!is_access || start == std::string::npos || place == std::string::npos) continue;
    const auto field = [&](std::size_t at) { return line.substr(at, line.find(',', at + 1) - at); };
    const std::string pointer = field(start + 6);
    if (!variables.contains(pointer))
      probed += "  call void @ferrule.probe(ptr " + pointer + ")" + field(place) + "\n";
  }
  return has_array ? probed.append(kProbe) : "";
}

}  // namespace ferrule::compiler::llvm
