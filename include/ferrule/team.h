// Team: the threads that share one invocation.

#pragma once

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
