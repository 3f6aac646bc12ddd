// Team: the threads that share one invocation.

#pragma once

#if defined(FERRULE_READING)
#include "ferrule/reading/team.h"
#elif defined(__CUDACC__)
#include "ferrule/cuda/team.h"
#else
#include "ferrule/cpu/team.h"
#endif

namespace ferrule {

#if defined(FERRULE_READING)
using Team = detail::reading::Team;
#elif defined(__CUDACC__)
using Team = detail::cuda::Team;
#else
using Team = detail::cpu::Team;
#endif

}  // namespace ferrule
