// The benchmark's work, written by hand for speed alone: each kernel assumes its shape and
// alignment, checks no index, and may use fast intrinsics.
//
// A gradient gets what Ferrule's gets, the arguments and the cotangent, and nothing that a forward
// pass saved. Each kernel has a name of its own, by which its machine code is found.

#include "elementwise.cuh"
#include "index_add.cuh"
#include "laplace.cuh"
#include "nbody.cuh"
#include "others.cuh"
#include "recurrence.cuh"
#include "rms_norm.cuh"
#include "softmax.cuh"

// Bindings, by their number of arguments. `HANDLER` adds one result.
static auto one() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<In>(); }
static auto two() { return one().Arg<In>(); }
static auto three() { return two().Arg<In>(); }

#define HANDLER(name, function, binding)                           \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, function, binding.Ret<In>(), \
                                {ffi::Traits::kCmdBufferCompatible})

HANDLER(HandSwiglu, elementwise::value, two());
HANDLER(HandSwigluVjp, elementwise::vjp, three().Ret<In>());
HANDLER(HandRmsNorm, rms_norm::value, two());
HANDLER(HandRmsNormVjp, rms_norm::vjp, three().Ret<In>());
HANDLER(HandSoftmax, softmax::value, one());
HANDLER(HandSoftmaxVjp, softmax::vjp, two());
HANDLER(HandLaplace, laplace::value, one());
HANDLER(HandLaplaceVjp, laplace::vjp, two());
HANDLER(HandIndexAdd, index_add::value, two());
HANDLER(HandIndexAddVjp, index_add::vjp, three());
HANDLER(HandNbody, nbody::value, two());
HANDLER(HandNbodyVjp, nbody::vjp, three().Ret<In>());
HANDLER(HandRecur, recurrence::value, one());
HANDLER(HandRecurVjp, recurrence::vjp, two());
HANDLER(HandCopy, others::copy, one());
HANDLER(HandAdd, others::add, two());
HANDLER(HandKepler, others::kepler, two());
HANDLER(HandDot, others::dot, two());
