"""Counts the programs that XLA compiles."""

import contextlib

import jax


@contextlib.contextmanager
def counted_compilations():
    """Gives a list that gains an item for each compilation."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
