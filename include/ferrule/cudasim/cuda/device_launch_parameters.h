// A stand-in: the simulator has all of it in one header.

#include "ferrule/cudasim/cuda/cuda_runtime.h"
