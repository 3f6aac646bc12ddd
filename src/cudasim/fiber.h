// Stacks for a block's threads, and the switch between them.

#pragma once

#include <cstddef>

namespace ferrule::cudasim::fiber {

/// Fibers are numbered from 0. This number stands for the host thread's own stack.
inline constexpr int kHost = 1024;

/// Makes `fiber` start afresh in `entry`, which must not return. False if there is no memory.
bool reset(int fiber, void (*entry)());

void transfer(int from, int to);

/// Room for a kernel's parameters. Valid once a fiber has been reset.
void* parameter_space();

/// Whether `address` is on a fiber's stack or among the parameters.
bool owns(const void* address);

}  // namespace ferrule::cudasim::fiber
