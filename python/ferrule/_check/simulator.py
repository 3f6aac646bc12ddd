"""The checker's view into the CUDA simulator."""

from ferrule._check.calls import Call, Handler


def instrumented(target: str, handler: Handler) -> tuple[int, int]:
    return handler.instantiate, handler.execute


def take_findings(call: Call) -> tuple[tuple[str, str], ...]:
    return ()
