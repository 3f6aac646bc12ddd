"""Compiles for H100s that are not there, with XLA's CUDA plugin. It needs no GPU and no driver."""

import os
import re
from dataclasses import dataclass

import jax
import numpy as np
from jax.experimental import topologies

_DEVICE = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "registers_per_block_limit": 65536,
    "registers_per_core_limit": 65536,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 80 * 10**9,
    "memory_bandwidth": 3350 * 10**9,
    "driver_version": '"13.0.0"',
    "runtime_version": '"13.0.0"',
    "cuda_compute_capability": "{ major: 9 }",
}


@dataclass(frozen=True)
class Compiled:
    """A program after all of XLA's passes."""

    text: str
    temporary_bytes: int

    def count(self, opcode):
        return len(re.findall(rf"[\s)}}] {opcode}(?:-start)?\(", self.text))

    def calls(self, text=None):
        """The lines of the custom calls."""
        return re.findall(r".* custom-call\(.*", self.text if text is None else text)

    def fused_calls(self):
        """Those inside a fusion. Only they can be given a part of a buffer."""
        fused = re.findall(r" fusion\(.*calls=(%[\w.-]+)", self.text)
        bodies = dict(re.findall(r"^(%[\w.-]+) .*\{\n((?:  .*\n)*)\}", self.text, re.M))
        return [line for name in fused for line in self.calls(bodies[name])]


def mesh(devices):
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    jax.devices("cpu")  # Loads the plugins.
    fields = " ".join(f"{name}: {value}" for name, value in _DEVICE.items())
    config = f'platform_name: "CUDA" device_description_str: "H100" gpu_device_info {{ {fields} }}'
    found = topologies.get_topology_desc(
        "h100", "cuda", target_config=config, topology=f"1x1x{devices}"
    )
    return jax.sharding.Mesh(np.array(found.devices), ("x",))


def compile_for(devices, function, *shapes, donate=()):
    """The arguments are floats. The first is cut among the devices along its first axis."""
    shardings = [jax.NamedSharding(devices, spec) for spec in (jax.P("x"), jax.P())]
    arguments = [
        jax.ShapeDtypeStruct(shape, np.float32, sharding=shardings[place > 0])
        for place, shape in enumerate(shapes)
    ]
    compiled = jax.jit(function, donate_argnums=donate).lower(*arguments).compile()
    return Compiled(compiled.as_text(), compiled.memory_analysis().temp_size_in_bytes)
