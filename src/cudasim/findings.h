// What the simulator has seen while observing, kept for `ferrule.check`.

#pragma once

#include "cudasim/device.h"

namespace ferrule::cudasim {

/// A place in simulated code: return addresses, innermost first, and a site to fall back on.
struct Place {
  std::vector<const void*> frames;
  Site site{};
};

/// The simulated code that called into the runtime. It has no frames unless observing.
Place caller(Site fallback = {});

struct Finding {
  const char* kind;
  std::string seen;
  Place place;
  const Region* region = nullptr;
  /// The other party, which `seen` names last.
  Place other;
};

/// Does nothing unless observing.
void report(const Finding& finding);

/// Reports and refuses work. The call fails unless its code collects the error.
[[noreturn]] void drop(cudaError_t error, const Finding& finding);

/// Reports `what` if the calling thread's handler claims to suit command buffers.
void forbid_in_capture(const char* what, const char* effect);

/// "file:line: ", or nothing.
std::string prefix(Site site);

}  // namespace ferrule::cudasim
