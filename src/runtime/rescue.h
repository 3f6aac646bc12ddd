// Turns a fault that would end the process into the failure of the call that made it.

#pragma once

#include "ferrule/abi.h"

namespace ferrule::runtime {

/// As `FerruleServices::rescue_of_this_thread`.
///
/// The first call installs handlers for the process. They pass on each fault that is not one of
/// an op's to the handler that they replaced.
FerruleRescue* rescue_of_this_thread() noexcept;

}  // namespace ferrule::runtime
