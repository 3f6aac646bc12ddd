// A stand-in for the driver API's header, with its handles and none of its functions.

#pragma once

#include "ferrule/cudasim/cuda/cuda_runtime.h"

#define CUDA_VERSION CUDART_VERSION

using CUstream = cudaStream_t;
using CUevent = cudaEvent_t;
