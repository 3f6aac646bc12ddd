// Calls a handler over and over, alone or from several threads, until its results change.

#pragma once

#include <cstdint>
#include <vector>

#include "check/host.h"

namespace ferrule::check {

/// A frame and, for each result, its address, that of the bytes that it should get, and their
/// count.
using Job = std::pair<Frame*, std::vector<std::tuple<Address, Address, std::size_t>>>;

/// How often a job ran, and how its last call failed.
using End = std::pair<std::int64_t, Failure>;

/// Runs the jobs side by side until one fails or gives other bytes than it should, which stay in
/// its buffers, or until `calls` calls or `seconds` have passed. Returns whether all was as
/// expected. With several jobs, timers keep putting each to sleep in the middle of a call, so that
/// calls overlap however short they are and however few cores there are.
std::pair<bool, std::vector<End>> repeat(const std::vector<Job>& jobs, std::int64_t calls,
                                         double seconds);

}  // namespace ferrule::check
