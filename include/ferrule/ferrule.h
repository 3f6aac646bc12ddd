// Everything that a file of ops needs.

#ifndef FERRULE_FERRULE_H_
#define FERRULE_FERRULE_H_

#include "ferrule/cpu/standard_containers.h"  // It must come first.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferrule/config.h"
#include "ferrule/context.h"
#include "ferrule/cuda/standard_library.h"
#include "ferrule/math.h"
#include "ferrule/params.h"
#include "ferrule/printing.h"
#include "ferrule/require.h"
#include "ferrule/scalar.h"

// The threads that share one invocation.
#if defined(__CUDACC__) && !defined(FERRULE_READING)
#include "ferrule/cuda/team.h"
namespace ferrule {
using Team = detail::cuda::Team;
}
#else
#include "ferrule/cpu/team.h"
namespace ferrule {
using Team = detail::cpu::Team;
}
#endif

#endif  // FERRULE_FERRULE_H_
