// A stand-in for CUDA's bfloat16 header.

#pragma once

#include "ferrule/cudasim/cuda/cuda_fp16.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
FERRULE_CUDASIM_FLOAT16(__nv_bfloat16, __nv_bfloat162, bfloat16, BrainFormat)

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
