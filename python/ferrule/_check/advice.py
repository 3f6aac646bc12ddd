"""For each kind of fault, why it breaks under XLA and what usually mends it."""

_GARBAGE = (
    "nothing clears results or scratch memory. They often start as zeros in a first or eager call, "
    "and hold other arrays' data under jit."
)

ADVICE = {
    "input-modified": (
        "XLA does not copy operands. The write lands in the caller's array, or in a value that "
        "other operations still read.",
        "work in a result or in scratch memory. To update in place, declare input_output_aliases.",
    ),
    "output-unwritten": (_GARBAGE, "write every element on every path, or clear the result first."),
    "output-read": (_GARBAGE, "set it, to zero for a sum, before reading it or adding to it."),
    "out-of-bounds": (
        "XLA packs buffers side by side, so this reads or corrupts another array, or crashes.",
        "check bounds, the last vector or thread, strides and element types against the shapes.",
    ),
    "hidden-state": (
        "XLA takes the call for a pure function of its operands and attributes, and merges, "
        "reorders, repeats and drops it accordingly.",
        "reset static data in each call, key a cache by all that it depends on, or pass the state "
        "in and out as arrays. If the state is the point, pass has_side_effect=True.",
    ),
    "stale-pointer": (
        "XLA lends memory for one call, then frees it or gives it other data.",
        "take every pointer from the current call. Copy what must outlive it, and key a cache by "
        "the values themselves.",
    ),
    "alias-assumed": (
        "an aliased operand and result are one buffer. Any other result starts as garbage.",
        "drop the pair from input_output_aliases, or make the handler safe in place.",
    ),
    "data-race": (
        "threads, tasks and calls overlap in any order, and XLA reuses a call's buffers after it.",
        "give each element one writer, or use atomics, a lock or __syncthreads().",
    ),
    "batch-mismatch": (
        "under vmap, JAX trusts the handler and its rule to treat each member by itself.",
        "make the handler loop over the leading axes, or have the rule call it for each member.",
    ),
    "wrong-gradient": (
        "JAX cannot see into a handler and trusts the rule, so optimisers and samplers follow a "
        "wrong slope without any error.",
        "derive the rule again, and check the order of its operands, residuals and results.",
    ),
    "wrong-result": (
        "XLA checks neither a handler's arithmetic nor its idea of the data, which is row-major "
        "unless the call says otherwise.",
        "check the indexing against input_layouts and output_layouts, then the order and types of "
        "the operands and attributes.",
    ),
    "effect-dropped": (
        "XLA removes a pure call whose results are unused, merges identical ones and moves them "
        "out of loops.",
        "pass has_side_effect=True to ffi_call, or declare the op as an effect.",
    ),
    "crash": (
        "XLA can neither isolate nor interrupt a handler. At best the call fails, and at worst the "
        "process ends or waits for ever.",
        "check the pointers, assertions and barriers at that place, under a debugger if need be. "
        "Catch exceptions, and report bad input by returning an ffi::Error.",
    ),
    "wrong-stream": (
        "XLA produces the operands and consumes the results on a non-blocking stream, which may "
        "differ from call to call. Work on any other stream, the default one too, races with that.",
        "take XLA's stream in every call and pass it to each launch and each Async copy or memset. "
        "Tie a stream of your own to it with events, at both ends.",
    ),
    "host-sync": (
        "waiting on the host stalls XLA's queue, and fails while XLA records the call into a CUDA "
        "graph.",
        "queue the work on XLA's stream and return, with memory from ffi::ScratchAllocator or an "
        "extra result. A handler that must wait cannot claim kCmdBufferCompatible.",
    ),
    "host-access": (
        "on a GPU the host and the device have separate memories, and queued work has not run "
        "when the handler goes on.",
        "use the value inside a kernel, pass it as an attribute, or copy it with cudaMemcpyAsync "
        "and wait for the stream.",
    ),
    "launch-config": (
        "CUDA refuses the launch, so the results hold garbage unless the handler notices.",
        "keep the block, the grid and shared memory within CUDA's limits, loop over the rest, and "
        "return cudaGetLastError() as an ffi::Error.",
    ),
}
