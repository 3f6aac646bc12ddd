// Judges each access to memory while observing: by whom, to what, and on which stream.

#pragma once

#include "cudasim/races.h"

namespace ferrule::cudasim {

/// While it lives, accesses belong to `work`.
struct Watch {
  explicit Watch(Work queued, const Kernel* kernel = nullptr);
  Watch(const Watch&) = delete;
  ~Watch();

  const Work work;
};

/// An access by instrumented code, on the host or in a kernel, which is about to happen.
void check_access(const Access& access);
/// An access by a copy or fill, within `region`.
void check_transfer(Region& region, const char* address, std::size_t bytes, bool writes);
/// Reports the work on `region` that `clock` does not cover.
void check_finished(const Region& region, const Clock& clock, const char* why);
/// The checks that wait for a call's end.
void check_call(const Call& call, const Clock& end);
/// A kernel has allocated this memory.
void note_device_heap(void* address, std::size_t bytes);

/// Such as "bytes 8 to 11 of result 0 (4000 bytes)".
std::string describe(const Region& region, const void* address, std::size_t bytes);

}  // namespace ferrule::cudasim
