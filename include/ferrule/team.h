// Team: the threads that share one invocation.

#ifndef FERRULE_TEAM_H_
#define FERRULE_TEAM_H_

#include "ferrule/cpu/team.h"

namespace ferrule {

using Team = detail::cpu::Team;

}  // namespace ferrule

#endif  // FERRULE_TEAM_H_
