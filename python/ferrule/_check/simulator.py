"""Turns what the CUDA simulator observes into findings."""

from ferrule._check.calls import Call, Outcome
from ferrule._check.report import Finding, Unchecked
from ferrule._simulator.observing import UNCHECKED, Observation

# For each kind, why it breaks under XLA and what to change.
_ADVICE = {
    "wrong-stream": (
        "XLA produces the operands and consumes the results on a non-blocking stream, which may "
        "differ from call to call. Work on any other stream, the default one too, races with that.",
        "take ffi::PlatformStream<cudaStream_t> in every call and pass it to each launch and each "
        "Async copy or memset. Tie a stream of your own to it with events, at both ends.",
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
    "input-modified": (
        "XLA does not copy operands. The write lands in the caller's array, or in a value that "
        "other operations still read.",
        "work in a result or in scratch memory. To update in place, declare input_output_aliases.",
    ),
    "out-of-bounds": (
        "XLA packs buffers side by side, so a GPU silently uses another array's memory.",
        "mask the threads past the end, and check strides and byte counts against the shapes.",
    ),
    "output-read": (
        "nothing clears results, scratch or shared memory, which hold the data of earlier work.",
        "write the memory before reading it, with cudaMemsetAsync on XLA's stream for a sum.",
    ),
    "stale-pointer": (
        "XLA lends memory for one call, then frees or reuses it.",
        "take every pointer from the current call, and free only what the handler allocated.",
    ),
    "data-race": (
        "a GPU runs threads and blocks in any order, so the result varies from run to run.",
        "give each element one writer, use atomics, or put __syncthreads() between the accesses.",
    ),
    "crash": (
        "on a GPU this fails the call or never ends, and may leave the device unusable.",
        "check the pointers, assertions and barriers at that line.",
    ),
}


def is_hint(observation: Observation) -> bool:
    """A read of an unwritten result is a fault only if the value reaches the function's results."""
    is_plain_read = observation.seen.endswith("which nothing has written")
    return observation.kind == "output-read" and observation.result is not None and is_plain_read


def _sentence(observation: Observation) -> str:
    place = f"At {observation.location}, " if observation.location else "On the simulator, "
    return f"{place}{observation.seen}."


def findings(call: Call, outcome: Outcome) -> list[Finding]:
    """One finding for each kind, which lists the first few places where it was seen."""
    seen: dict[str, dict[str | None, str]] = {}
    for each in outcome.simulated:
        if each.kind != UNCHECKED:
            seen.setdefault(each.kind, {}).setdefault(each.location, _named(call, each))
    return [
        call.site.finding(kind, " ".join(list(places.values())[:4]), *_ADVICE[kind])
        for kind, places in seen.items()
    ]


def _named(call: Call, observation: Observation) -> str:
    sentence = _sentence(observation)
    roles = [
        ("operand", observation.operand, call.site.operand_names),
        ("result", observation.result, call.site.result_names),
    ]
    for role, index, names in roles:
        if index is not None and index < len(names):
            sentence = sentence.replace(f"{role} {index}", f"{role} {index}, {names[index]},", 1)
    return sentence


def unchecked(call: Call, outcome: Outcome) -> list[Unchecked]:
    lacks = (each for each in outcome.simulated if each.kind == UNCHECKED)
    return [call.site.unchecked(_sentence(each)) for each in lacks]


def first_read(outcome: Outcome) -> str:
    """A sentence on where a result was first read before it was written, if that is known."""
    return next((f" {_sentence(hint)}" for hint in outcome.hints), "")
