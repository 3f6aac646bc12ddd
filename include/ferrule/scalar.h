// The element types that C++ lacks: `half`, `bfloat16` and `Complex<T>`.

#pragma once

#include "ferrule/scalar/complex.h"
#include "ferrule/scalar/float16.h"
#include "ferrule/scalar/traits.h"
