// Calls a handler over and over, alone or from several threads, until its results change.

#pragma once

#include <cstdint>
#include <vector>

#include "check/host.h"

namespace ferrule::check {

struct Expectation {
  char* result;
  const char* before;
  const char* after;
  std::size_t bytes;
};

struct Job {
  Frame* frame;
  std::vector<Expectation> results;
  std::int64_t calls = 0;
  Failure failure;
};

/// Runs the jobs side by side until one fails or gives other bytes than it should, which stay in
/// its buffers, or until `calls` calls or `seconds` have passed. Returns whether all was as
/// expected. With several jobs, timers keep putting each to sleep in the middle of a call, so that
/// calls overlap however short they are and however few cores there are.
bool repeat(std::vector<Job>& jobs, std::int64_t calls, double seconds);

}  // namespace ferrule::check
