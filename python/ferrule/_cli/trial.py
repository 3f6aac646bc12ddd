"""Builds and runs one kernel on each of JAX's platforms. The doctor runs this in a process of its
own, as a broken installation may crash, and reads a line of JSON for each step."""

import json

import jax
import numpy as np

from ferrule._load import load_inline

_SOURCE = """
template <class T>
FERRULE_KERNEL void trial(ferrule::In<T> x, ferrule::Out<T> y) { y = 2 * x + 1; }
"""


def _report(subject: str, outcome: str, ok: bool = True) -> None:
    print(json.dumps([subject, outcome, ok]), flush=True)


def _devices(platform: str) -> list[jax.Device]:
    try:
        return list(jax.devices(platform))
    except RuntimeError:
        return []


def main() -> None:
    devices = {platform: _devices(platform) for platform in ("cpu", "cuda")}
    if not any(devices.values()):
        jax.devices()  # It says why.
    _report("GPUs in JAX", ", ".join(d.device_kind for d in devices["cuda"]) or "none")
    for platform in filter(devices.get, devices):
        x = np.arange(100, dtype=np.float32)
        try:
            y = np.asarray(load_inline(_SOURCE).trial(jax.device_put(x, devices[platform][0])))
            outcome = "" if np.array_equal(y, 2 * x + 1) else f"wrong results: {y[:4]}"
        except Exception as error:
            outcome = str(error)
        _report(f"kernel on {platform}", outcome or "built and ran", not outcome)


if __name__ == "__main__":
    main()
