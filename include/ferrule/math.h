// The maths that kernels call: accurate, vectorisable, and open to mixed argument types.

#pragma once

#include "ferrule/math/c_names.h"
#include "ferrule/math/complex.h"
#include "ferrule/math/deference.h"
#include "ferrule/math/functions.h"
#include "ferrule/math/order.h"
#include "ferrule/scalar.h"
