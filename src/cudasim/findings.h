// What the simulator has seen while observing, kept for `ferrule.check`: as text, with code
// addresses that Python turns into source lines.

#pragma once

#include <dlfcn.h>
#include <execinfo.h>

#include <deque>
#include <set>

#include "cudasim/memory.h"

namespace ferrule::cudasim {

/// A place in simulated code: return addresses, innermost first, and a site to fall back on.
struct Place {
  std::vector<const void*> frames;
  Site site{};
};

struct Finding {
  const char* kind;
  std::string seen;
  Place place;
  const Region* region = nullptr;
  /// The other party, which `seen` names last.
  Place other;
};

/// "file:line: ", or nothing.
inline std::string prefix(Site site) {
  return site.file ? std::string(site.file) + ":" + std::to_string(site.line) + ": " : "";
}

/// The fields of the findings that Python has yet to take, and what tells those findings apart.
inline auto& fields = *new std::deque<std::string>;
inline auto& reported = *new std::set<std::vector<std::string>>;

inline Dl_info library_of(const void* code) {
  Dl_info info{};
  dladdr(code, &info);
  return info;
}

/// Three fields: a library, offsets in it, and a line to fall back on.
inline void append(std::vector<std::string>& record, const Place& place) {
  const Dl_info library = place.frames.empty() ? Dl_info{} : library_of(place.frames[0]);
  std::string offsets;
  for (const void* frame : place.frames) {
    // One byte back from a return address lies in the call.
    const auto offset = static_cast<const char*>(frame) - static_cast<char*>(library.dli_fbase) - 1;
    offsets += std::to_string(offset) + " ";
  }
  record.insert(record.end(),
                {library.dli_fname ? library.dli_fname : "", offsets, prefix(place.site)});
}

/// The simulated code that called into the runtime. It has no frames unless observing.
inline Place caller(Site fallback = {}) {
  Place place{{}, fallback};
  if (!observing) return place;
  static const void* const own = library_of(reinterpret_cast<void*>(&library_of)).dli_fbase;
  void* frames[32];
  const int count = backtrace(frames, std::size(frames));
  const void* simulated = nullptr;
  for (int i = 0; i < count; ++i) {
    const void* library = library_of(frames[i]).dli_fbase;
    if (!simulated && library != own) simulated = library;
    if (!simulated) continue;
    if (library != simulated) break;
    place.frames.push_back(frames[i]);
  }
  return place;
}

/// Does nothing unless observing.
inline void report(const Finding& finding) {
  if (!observing) return;
  const Lock lock(device().mutex);
  const Region* region = finding.region && !finding.region->dead ? finding.region : nullptr;
  std::vector<std::string> record{finding.kind, device().call ? device().call->target : "",
                                  std::to_string(region ? region->operand : -1),
                                  std::to_string(region ? region->result : -1)};
  append(record, finding.place);
  if (!reported.insert(record).second) return;
  append(record, finding.other);
  record.push_back(finding.seen);
  fields.insert(fields.end(), record.begin(), record.end());
}

/// Reports and refuses work. The call fails unless its code collects the error.
[[noreturn]] inline void drop(cudaError_t error, const Finding& finding) {
  report(finding);
  if (self.call && self.call->dropped.empty()) {
    self.call->dropped = prefix(finding.place.site) + finding.seen + " (" +
                         cudaGetErrorName(error) + "), and nothing checked the error";
  }
  throw error;
}

/// Reports `what` if the calling thread's handler claims to suit command buffers.
inline void forbid_in_capture(const char* what, const char* effect) {
  if (!observing || !self.call || self.call->phase != Phase::kCapturable) return;
  report({"host-sync",
          std::string(what) + " " + effect + ", yet the handler claims the command-buffer trait",
          caller()});
}

}  // namespace ferrule::cudasim
