"""Calls of more_handlers.cc, each with its kinds of fault, if any. They are model-labelled."""

import ctypes
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from faults.loading import load_handlers

SOURCE = Path(__file__).with_name("more_handlers.cc")
_TEXT = SOURCE.read_text()
FLAGS = ["-fopenmp"]
LIBRARY = load_handlers(SOURCE, *FLAGS, prefix="more.", skip=["MakePlan", "UsePlan"])


def _register_plan():
    def capsule_of(getter):
        getter.restype = ctypes.c_void_p
        return jax.ffi.pycapsule(ctypes.c_void_p(getter()))

    jax.devices()  # Until then JAX holds types back, and registers them after their handlers.
    plan = {"type_id": capsule_of(LIBRARY.plan_id), "type_info": capsule_of(LIBRARY.plan_info)}
    jax.ffi.register_ffi_type("more_handlers.Plan", plan, platform="cpu")
    stages = {"instantiate": LIBRARY.MakePlan, "execute": LIBRARY.UsePlan}
    bundle = {stage: jax.ffi.pycapsule(handler) for stage, handler in stages.items()}
    jax.ffi.register_ffi_target("more.Planned", bundle, platform="cpu")


_register_plan()


def spec(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def op(target, results=None, attrs=None, **options):
    """An `ffi_call` whose result is like its first operand, unless told otherwise."""
    if f"HANDLER({target})" in _TEXT or target in ("Planned", "TwiceLater"):
        target = f"more.{target}"

    def call(*args):
        like = jax.typeof(args[0]) if results is None else results
        return jax.ffi.ffi_call(target, like, **options)(*args, **attrs or {})

    return call


_rng = np.random.default_rng(6)
X, Y = _rng.standard_normal((2, 10), np.float32)
IDS = _rng.integers(4, size=40, dtype=np.int32)
TABLE = np.arange(4, dtype=np.float32)
LONG = _rng.standard_normal(4000, np.float32)
GAIN = {"gain": np.float32(3)}
IN_PLACE = {"input_output_aliases": {0: 0}}
COUNT = spec(dtype=np.int32)

twice = op("Twice")
keep_positive = op("KeepPositive", (spec(10), COUNT))


def sum_of_kept(x):
    kept, count = keep_positive(x)
    return jnp.sum(jnp.where(jnp.arange(10) < count, kept, 0))


def only_a_middle_row_has_gaps(x):
    rows = jnp.stack([jnp.abs(x), jnp.abs(x) + 1, x, jnp.abs(x)])
    return jax.lax.map(lambda row: keep_positive(row)[0], rows)


def set_then_apply(x):
    token = op("SetGain", jax.typeof(jax.lax.create_token()), has_side_effect=True)(x)
    return op("ApplyGain")(x, token)


def dead(call):
    return lambda x: (call(x), x + 1)[1]


def planned(decay):
    return op("Planned", attrs={**GAIN, "decay": decay})


def with_batching_rule(target):
    wrapped = jax.custom_batching.custom_vmap(op(target))
    wrapped.def_vmap(lambda size, batched, x: (op(target)(x), True))
    return wrapped


# name: (kinds, function, *arguments)
CASES = {
    "operand restored": ("input-modified", op("SentinelSearch", COUNT), X),
    "operand written for other data": ("input-modified", op("ClampedSqrt"), np.abs(X)),
    "under-run": ("out-of-bounds", op("BackwardDiff"), X),
    "over-run of two bytes": ("out-of-bounds", op("WordCopy"), IDS[:10].astype(np.int8)),
    "far stride": ("out-of-bounds", op("FarStride", spec(5)), X),
    "aligned over-read": ("out-of-bounds", op("AlignedTail", spec(), {"masked": False}), X),
    "needs alignment": ("", op("AlignedTail", spec(), {"masked": True}), X),
    "bool result": ("output-unwritten", op("PositiveMask", spec(10, dtype=bool)), X),
    "imaginary parts": ("output-unwritten", op("ToComplex", spec(10, dtype=np.complex64)), X),
    "bfloat16 result": ("output-unwritten", op("HalfCopy"), X.astype(jnp.bfloat16)),
    "padding returned": ("output-unwritten", keep_positive, X),
    "padding masked": ("", sum_of_kept, X),
    "gaps in one iteration": ("output-unwritten", only_a_middle_row_has_gaps, X),
    "zero times garbage": ("output-read", op("BetaZero"), X),
    "maximum with garbage": ("output-read", op("RunningMax", spec()), X),
    "dirty workspace": ("output-read", lambda x: op("DirtyWorkspace", (x, x))(x)[0], X),
    "partly used workspace": ("", lambda x: op("CleanWorkspace", (x, x))(x)[0], X),
    "alias not declared": ("alias-assumed", op("AddInto"), X, Y),
    "operand for result": ("input-modified alias-assumed", op("ScaleOperand"), X),
    "in place through the operand": ("", op("ScaleOperand", **IN_PLACE), X),
    "stencil in place": ("alias-assumed", op("SmoothInterior", **IN_PLACE), X),
    "scan in place": ("", op("PrefixSumInPlace", **IN_PLACE), X),
    "cache ignores values": ("hidden-state", op("FirstWeights"), X, Y),
    "cache ignores attribute": ("hidden-state", op("FirstAttribute", attrs=GAIN), X),
    "cache ignores size": ("hidden-state", op("FirstSize"), X),
    "late onset": ("hidden-state", op("EveryHundredth"), X),
    "random": ("hidden-state", op("Dither"), X),
    "random as an effect": ("", op("Dither", has_side_effect=True), X),
    "cache by address": ("stale-pointer", op("MemoByAddress", spec()), X),
    "cache by value, result unused": ("", dead(op("MemoByValue")), X),
    "cache by value": ("", op("MemoByValue"), X),
    "kept attribute": ("stale-pointer", op("KeptAttribute", attrs={"taps": Y}), X),
    "kept shape": ("stale-pointer", op("KeptShape"), X),
    "rounding varies": ("", op("RotatingSum", spec()), LONG - LONG.mean()),
    "set up by an effect": ("", set_then_apply, X),
    "pointer in an attribute": ("", op("ReadTable", spec(40), {"table": TABLE.ctypes.data}), IDS),
    "NaN results": ("", twice, np.float32([np.nan, np.inf, 1])),
    "static scratch": ("data-race", op("StaticScratch", spec()), X),
    "locked scratch": ("", op("LockedScratch", spec()), X),
    "pool tasks race": ("data-race", op("PoolSum", spec(), {"locked": False}), X),
    "pool tasks lock": ("", op("PoolSum", spec(), {"locked": True}), LONG),
    "threads race": ("data-race", op("ThreadHistogram", spec(4)), IDS),
    "order is free": ("", op("PoolAppend"), X),
    "task not awaited": ("data-race", op("ForgottenTask"), X),
    "thread not joined": ("data-race", op("DetachedThread"), X),
    "future": ("", op("TwiceLater"), X),
    "instantiated state": ("", planned(False), X),
    "instantiated state decays": ("hidden-state", planned(True), X),
    "no broadcasting": ("batch-mismatch", op("Multiply", vmap_method="expand_dims"), X, Y),
    "first count for all": (
        "batch-mismatch",
        op("AddCount", vmap_method="broadcast_all"),
        X,
        np.int32(3),
    ),
    "broadcasting": ("", op("MultiplyShared", vmap_method="expand_dims"), X, Y),
    "wrong under vmap": (
        "batch-mismatch",
        jax.vmap(op("Multiply", vmap_method="expand_dims"), (0, None)),
        np.stack([X, Y]),
        Y,
    ),
    "own fault under vmap": (
        "out-of-bounds",
        jax.vmap(op("BackwardDiff", vmap_method="broadcast_all")),
        np.stack([X, Y]),
    ),
    "right under vmap": ("", jax.vmap(op("Twice", vmap_method="broadcast_all")), np.stack([X, Y])),
    "wrong custom_vmap": ("batch-mismatch", with_batching_rule("Demean"), X),
    "right custom_vmap": ("", with_batching_rule("Twice"), X),
    "merged": ("effect-dropped", lambda x: op("PrintAndPass")(x) + op("PrintAndPass")(x), X),
    "latest value dropped": ("effect-dropped", dead(op("StoreLatest", COUNT)), X),
    "exception": ("crash", op("Throw"), X),
    "exit": ("crash", op("Exit"), X),
    "crash on the second call": ("crash", op("SecondCallCrashes"), X),
    "precondition": ("", op("NeedsSorted"), np.sort(np.abs(X))),
}
