"""Warp's own JAX tests, run from its installed package with our functions in place of its own."""

import json

import warp_kernels  # noqa: F401 (skips without Warp, and sets the folder of its cache)
from processes import run_python

# Tests by the start of their names, and why they are left out.
LEFT_OUT = {
    "test_dtype_": "Warp's conversions, which we do not replace",
    "test_device_": "Warp's conversions, which we do not replace",
    "test_bf16_interop_jax": "Warp's conversions, which we do not replace",
    "test_ffi_module_preload_": "calls a private function of Warp's implementation",
    "test_ffi_jax_kernel_validates_all_target_block_dims": "spies on Warp's implementation",
    "test_ffi_jax_callable_cpu_graph_modes": "wants an error where ours runs without a graph",
    "test_ffi_jax_cpu_subprocess": "its processes would use Warp's functions; we run its parts",
}

RUN = """
import json, sys, unittest
import jax
jax.config.update("jax_num_cpu_devices", 2)
import warp as wp
import ferrule.warp

for name in ("jax_kernel", "jax_callable", "clear_jax_callable_graph_cache"):
    setattr(wp, name, getattr(ferrule.warp, name))

from warp._src.jax import ffi as theirs
from warp.tests.interop import aux_test_jax_cpu_ffi, test_jax

names = unittest.defaultTestLoader.getTestCaseNames(test_jax.TestJax)
chosen = [name for name in names if not name.startswith(tuple(sys.argv[1:]))]
result = unittest.TextTestRunner().run(unittest.TestSuite(map(test_jax.TestJax, chosen)))
aux_test_jax_cpu_ffi.main()
print(json.dumps({
    "ran": result.testsRun,
    "failed": [f"{test}\\n{text}" for test, text in result.failures + result.errors],
    "skipped": [str(test) for test, _ in result.skipped],
    "left_out": sorted(set(names) - set(chosen)),
    "wrapped_by_warp": len(theirs._FFI_KERNEL_REGISTRY) + len(theirs._FFI_CALLABLE_REGISTRY),
}))
"""


def test_warps_behavioural_jax_tests_pass_on_the_cpu():
    env = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    done = run_python(RUN, *LEFT_OUT, env=env, timeout=900)
    report = json.loads(done.stdout.splitlines()[-1])
    assert not report["failed"], "\n".join(report["failed"])
    assert not report["skipped"]
    assert report["wrapped_by_warp"] == 0
    assert report["ran"] >= 65, report
