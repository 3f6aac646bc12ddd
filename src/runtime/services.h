// What a function's `Context` asks of the runtime.

#pragma once

#include "ferrule/abi.h"

namespace ferrule::runtime {

extern const FerruleServices kServices;

}  // namespace ferrule::runtime
