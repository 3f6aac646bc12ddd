// The element types that C++ lacks: `half`, `bfloat16` and `Complex<T>`.

#ifndef FERRULE_SCALAR_H_
#define FERRULE_SCALAR_H_

#include "ferrule/scalar/complex.h"
#include "ferrule/scalar/float16.h"
#include "ferrule/scalar/traits.h"

#endif  // FERRULE_SCALAR_H_
