// Collects findings as JSON, with code addresses that Python turns into source lines.

#include "cudasim/findings.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <cstdio>
#include <set>
#include <utility>

#include "cudasim/memory.h"
#include "ferrule/cudasim/call.h"

namespace ferrule::cudasim {
namespace {

struct Log {
  std::string records;
  std::set<std::string> keys;
};

Log& findings() {
  static auto* const only = new Log;
  return *only;
}

std::string quoted(const std::string& text) {
  std::string json = "\"";
  for (const char c : text) {
    char escaped[8];
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    std::snprintf(escaped, sizeof(escaped), plain ? "%c" : "\\u%04x", c);
    json += escaped;
  }
  return json + '"';
}

Dl_info library_of(const void* code) {
  Dl_info info{};
  dladdr(code, &info);
  return info;
}

std::string to_json(const Place& place) {
  const Dl_info library = place.frames.empty() ? Dl_info{} : library_of(place.frames[0]);
  std::string offsets;
  for (const void* frame : place.frames) {
    // One byte back from a return address lies in the call.
    const auto offset = static_cast<const char*>(frame) - static_cast<char*>(library.dli_fbase) - 1;
    offsets += (offsets.empty() ? "" : ",") + std::to_string(offset);
  }
  return "{\"library\":" + quoted(library.dli_fname ? library.dli_fname : "") + ",\"offsets\":[" +
         offsets + "],\"file\":" + quoted(place.site.file ? place.site.file : "") +
         ",\"line\":" + std::to_string(place.site.line) + "}";
}

}  // namespace

Place caller(Site fallback) {
  Place place{{}, fallback};
  if (!observing) return place;
  static const void* const own = library_of(reinterpret_cast<void*>(&findings)).dli_fbase;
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
  const std::string key = "\"kind\":" + quoted(finding.kind) +
                          ",\"target\":" + quoted(device().call ? device().call->target : "") +
                          ",\"operand\":" + std::to_string(region ? region->operand : -1) +
                          ",\"result\":" + std::to_string(region ? region->result : -1) +
                          ",\"stopped\":" + (finding.stopped ? "true" : "false") +
                          ",\"place\":" + to_json(finding.place);
  Log& log = findings();
  if (!log.keys.insert(key).second) return;
  log.records += (log.records.empty() ? "{" : ",{") + key + ",\"seen\":" + quoted(finding.seen) +
                 ",\"other\":" + to_json(finding.other) + "}";
}

void forbid_in_capture(const char* what, const char* effect) {
  if (!observing || !self.call || !(self.call->flags & kFerruleCudasimCommandBuffer)) return;
  report({"host-sync",
          std::string(what) + " " + effect + ", yet the handler claims the command-buffer trait",
          caller()});
}

std::string prefix(Site site) {
  return site.file ? std::string(site.file) + ":" + std::to_string(site.line) + ": " : "";
}

FERRULE_EXPORT void ferrule_cudasim_observe() { observing = true; }
FERRULE_EXPORT bool ferrule_cudasim_is_observing() { return observing; }

/// A JSON list, which lasts until this thread asks again.
FERRULE_EXPORT const char* ferrule_cudasim_take_findings() {
  thread_local std::string taken;
  const Lock lock(device().mutex);
  taken = "[" + std::exchange(findings(), {}).records + "]";
  return taken.c_str();
}

}  // namespace ferrule::cudasim
