// What a function's `Context` asks of the runtime.

#ifndef FERRULE_SRC_RUNTIME_SERVICES_H_
#define FERRULE_SRC_RUNTIME_SERVICES_H_

#include "ferrule/abi.h"

namespace ferrule::runtime {

extern const FerruleServices kServices;

}  // namespace ferrule::runtime

#endif  // FERRULE_SRC_RUNTIME_SERVICES_H_
