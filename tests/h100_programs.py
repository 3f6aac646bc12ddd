"""The programs of `tests/xla_gpu`. Each function compiles one, in a process that XLA may end.

Rows have a multiple of 256 bytes: XLA folds no other slice into a call.
"""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import ferrule
import h100
from ferrule import In, InOut, Out, Sum

ROWS, COLUMNS = 34, 64
GRID = (ROWS, COLUMNS)
INNER = (ROWS - 2, COLUMNS)
ROW_BYTES = 4 * COLUMNS


@functools.cache
def native():
    return ferrule.load(Path(__file__).parent / "xla_gpu" / "ops.cu")


def inner_of(u):
    return jax.ShapeDtypeStruct((u.shape[0] - 2, u.shape[1]), u.dtype)


def callback(**options):
    return ferrule.callback(u=In("h,w"), v=Out("h-2,w"), **options)(lambda u, v: None)


def target(name, register=ferrule.register_callback, **options):
    register(name, lambda inputs, outputs, attrs, ctx: None, **options)
    return lambda u: jax.ffi.ffi_call(name, inner_of(u), vmap_method="expand_dims")(u)


def warp_op(wrapper, function, **options):
    import warp_kernels

    op = getattr(ferrule.warp, wrapper)(getattr(warp_kernels, function), **options)
    size = INNER[0] * COLUMNS
    dims = {"launch_dims" if wrapper == "jax_kernel" else "output_dims": size}
    return lambda u: op(u.reshape(-1), 2.0, **dims)[0].reshape(INNER)


def exported():
    export = ferrule.export(jax.jit(op_of("callback")), platforms=("cpu", "cuda"))
    return export(jax.ShapeDtypeStruct(GRID, np.float32)).call


# Each makes a function from a grid to one with two rows less.
KINDS = {
    "kernel": lambda: native().smooth,
    "function": lambda: native().inner_rows,
    "effect": lambda: native().send_rows,
    "callback": callback,
    "callback effect": lambda: callback(effect=True),
    "register_callback": lambda: target("h100_target"),
    "recordable register_callback": lambda: target("h100_recordable", graph_compatible=True),
    "warp kernel": lambda: warp_op("jax_kernel", "scale"),
    "warp callable": lambda: warp_op("jax_callable", "scale_twice"),
    "warp target": lambda: target("h100_warp", ferrule.warp.register_ffi_callback),
    "exported": exported,
}


@functools.cache
def op_of(kind):
    return KINDS[kind]()


def repeated(step):
    return lambda u: lax.fori_loop(0, 10, lambda _, u: step(u), u)


def relaxation(kind):
    op = op_of(kind)
    return h100.compile_for(h100.mesh(1), repeated(lambda u: u.at[1:-1].set(op(u))), GRID)


def unprotected_relaxation():
    """Of a target that Ferrule does not know, though its handler is a callback's."""
    from ferrule._callbacks.native import trampoline

    handler = trampoline.add_target("h100_foreign", True, False, [print])
    jax.ffi.register_ffi_target("h100_foreign", handler, platform="CUDA")
    op = jax.ffi.ffi_call("h100_foreign", jax.ShapeDtypeStruct(INNER, np.float32))
    return h100.compile_for(h100.mesh(1), repeated(lambda u: u.at[1:-1].set(op(u))), GRID)


def on_slices(kind):
    op = op_of(kind)

    def function(grids):
        return op(grids[1]), lax.map(op, grids)

    return h100.compile_for(h100.mesh(1), function, (4, *GRID))


def effect_without_results(where):
    log = ferrule.callback(row=In("n"), effect=True)(lambda row: None)
    function = {
        "slice": lambda rows: log(rows[0]),
        "scan": lambda rows: lax.scan(lambda carry, row: (carry, log(row)), 0, rows),
        "cond": lambda rows: lax.cond(rows[0, 0] > 0, lambda: log(rows[1]), lambda: None),
    }[where]
    return h100.compile_for(h100.mesh(1), function, GRID)


def sharded_relaxation(kind, manual):
    op, mesh = jax.vmap(op_of(kind)), h100.mesh(4)
    function = repeated(lambda u: u.at[:, 1:-1].set(op(u)))
    if manual:
        specs = {"in_specs": jax.P("x"), "out_specs": jax.P("x")}
        function = jax.shard_map(function, mesh=mesh, check_vma=False, **specs)
    return h100.compile_for(mesh, function, (4, *GRID))


def differentiable(kind):
    if kind == "kernel":
        return op_of(kind)
    if kind == "warp kernel":
        import warp_kernels

        op = ferrule.warp.jax_kernel(warp_kernels.scale, enable_backward=True)
        return lambda u: op(u[2:].reshape(-1), 2.0)[0].reshape(INNER)
    rule = ferrule.callback(dv=In("m,w"), du=Out("m+2,w"))(lambda dv, du: None)
    return op_of(kind).with_transpose(rule)


def gradient(kind, devices):
    op = jax.vmap(differentiable(kind))

    def loss(u):
        return jnp.sin(repeated(jax.checkpoint(lambda u: u.at[:, 1:-1].set(op(u))))(u)).sum()

    return h100.compile_for(h100.mesh(devices), jax.grad(loss), (devices, *GRID))


def depositing(kind):
    if kind == "kernel":
        return native().deposit
    declare = ferrule.callback(
        row=In("w"), state=InOut("w"), total=Sum("w"), effect=kind == "effect"
    )
    return declare(lambda row, state, total: None)


def updates(kind, devices):
    op = depositing(kind)

    def function(state, total, row):
        def step(_, carry):
            return tuple(op(row, carry[0], total=carry[1]))

        return lax.fori_loop(0, 10, step, (state, total))

    shapes = (32, COLUMNS), (COLUMNS,), (COLUMNS,)
    return h100.compile_for(h100.mesh(devices), function, *shapes, donate=(0, 1))


def aliased_target():
    ferrule.register_callback("h100_aliased", print)

    def step(u):
        return jax.ffi.ffi_call("h100_aliased", u, input_output_aliases={0: 0})(u)

    return h100.compile_for(h100.mesh(1), repeated(step), GRID, donate=(0,))


def update_from_itself(kind, in_loop):
    op = depositing(kind)

    def step(u):
        return op(u, u)[0]

    function = repeated(step) if in_loop else lambda u: step(jnp.sin(u))
    return h100.compile_for(h100.mesh(1), function, GRID, donate=(0,))
