// Everything that a file of ops needs.

#ifndef FERRULE_FERRULE_H_
#define FERRULE_FERRULE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferrule/config.h"
#include "ferrule/context.h"
#include "ferrule/cpu/standard_array.h"
#include "ferrule/cuda/standard_library.h"
#include "ferrule/math.h"
#include "ferrule/params.h"
#include "ferrule/printing.h"
#include "ferrule/require.h"
#include "ferrule/scalar.h"
#include "ferrule/team.h"

#endif  // FERRULE_FERRULE_H_
