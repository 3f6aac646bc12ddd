// Collects findings as text, with code addresses that Python turns into source lines.

#include "cudasim/findings.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <deque>
#include <set>

#include "cudasim/memory.h"

namespace ferrule::cudasim {
namespace {

/// The fields of the findings that Python has yet to take, and what tells those findings apart.
auto& fields = *new std::deque<std::string>;
auto& reported = *new std::set<std::vector<std::string>>;

Dl_info library_of(const void* code) {
  Dl_info info{};
  dladdr(code, &info);
  return info;
}

/// Three fields: a library, offsets in it, and a line to fall back on.
void append(std::vector<std::string>& record, const Place& place) {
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

}  // namespace

Place caller(Site fallback) {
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

void report(const Finding& finding) {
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

void drop(cudaError_t error, const Finding& finding) {
  report(finding);
  if (self.call && self.call->dropped.empty()) {
    self.call->dropped = prefix(finding.place.site) + finding.seen + " (" +
                         cudaGetErrorName(error) + "), and nothing checked the error";
  }
  throw Refusal(error);
}

void forbid_in_capture(const char* what, const char* effect) {
  if (!observing || !self.call || self.call->phase != Phase::kCapturable) return;
  report({"host-sync",
          std::string(what) + " " + effect + ", yet the handler claims the command-buffer trait",
          caller()});
}

std::string prefix(Site site) {
  return site.file ? std::string(site.file) + ":" + std::to_string(site.line) + ": " : "";
}

FERRULE_EXPORT void ferrule_cudasim_observe() { observing = true; }

/// The next field, which lasts until this thread asks again. After the last comes null.
FERRULE_EXPORT const char* ferrule_cudasim_take_field() {
  thread_local std::string taken;
  const Lock lock(device().mutex);
  reported.clear();
  if (fields.empty()) return nullptr;
  taken = fields.front();
  fields.pop_front();
  return taken.c_str();
}

}  // namespace ferrule::cudasim
