"""Finds the handler behind a target's name, and tells a bad registration from a good one."""

import ctypes
import math
import os
import re
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from ferrule import _probe
from ferrule._check import own_ops
from ferrule._check.calls import Death, Handler, Site
from ferrule._check.children import Lab
from ferrule._check.report import Finding, Unchecked
from ferrule._jax import compat
from ferrule._simulator import observing, registry

_PACKAGES = {
    Path(jaxlib.__path__[0]).resolve(): "jaxlib",
    Path(_probe.__file__).resolve().parent: "ferrule",
}
_STRETCH = 1 << 20  # of memory, searched at once

# Registrations that were kept from XLA, with what is wrong with each.
_withheld: dict[str, tuple[str, str]] = {}
_handlers: dict[tuple[str, int], Handler] = {}


def withhold_bad_registrations(lab: Lab) -> None:
    """Takes out the waiting registrations that would crash the backend as it starts, or stop it."""
    waiting = compat.waiting_ffi_targets("cpu")
    waiting[:] = [entry for entry in waiting if entry[2] != 1 or admit(lab, entry[0], entry[1])]


def admit(lab: Lab, target: str, registered: Any) -> bool:
    """Whether XLA may have this registration. If not, the reason is kept."""
    capsule: Any = registered.get("execute") if isinstance(registered, dict) else registered
    try:
        execute = _probe.address_in(capsule)
    except TypeError:  # It is not a capsule, as JAX will say.
        return True
    if _handler(execute).origin == "user" and (problem := _vet(lab, target, execute)):
        _withheld[target] = problem
        return False
    return True


def _vet(lab: Lab, target: str, execute: int) -> tuple[str, str] | None:
    """What is wrong with a registration, and its remedy."""
    with lab.child() as child:
        answer = child.ask(lab.timeout, _introduce, target, execute)
    if isinstance(answer, Death) or answer[0] is None:
        return (
            "The registered function is not an FFI handler: asked for its FFI version, as XLA asks "
            f"every handler, it {answer.text if isinstance(answer, Death) else 'did not answer'}. "
            "It looks like the plain function, registered in place of its handler.",
            "define a handler with XLA_FFI_DEFINE_HANDLER_SYMBOL(Name, function, binding), and "
            "register the symbol Name. A legacy handler needs api_version=0.",
        )
    if "version" not in (answer[1] or ""):
        return None
    return (
        f"The handler was built for FFI version {answer[0][0]}.{answer[0][1]}, which jaxlib "
        f"{jaxlib.version.__version__} refuses: {answer[1]}",
        "rebuild it against the headers in jax.ffi.include_dir(), or install a jaxlib that fits.",
    )


def _introduce(target: str, execute: int) -> tuple[tuple[int, int] | None, str | None]:
    """The handler's FFI version, and XLA's objection to it. Runs in a child."""
    version = _probe.ask_version(execute)
    return version, version and _try_registering(target, {"execute": execute})


def _try_registering(target: str, stages: dict[str, int]) -> str | None:
    """XLA's objection, if it has one. Runs in a child."""
    bundle = {stage: jax.ffi.pycapsule(address) for stage, address in stages.items() if address}
    try:
        compat.register_ffi_target_now(target, bundle)
    except jax.errors.JaxRuntimeError as error:
        return str(error)
    return None


def _find_instantiate(target: str, stages: dict[str, int]) -> int | None:
    """The stage that jaxlib leaves out of its list of targets. Runs in a child.

    XLA keeps a handler's stages side by side, and accepts a second registration only if all are
    the same. So the heap offers candidates, and XLA says which is right.
    """
    if _try_registering(target, stages) is None:
        return 0
    between = [stages.get("prepare", 0), stages.get("initialize", 0)]
    objections = {}
    for candidate, *rest in _words_before(stages["execute"]):
        if rest != between or not _probe.library_at(candidate)[0]:
            continue
        # XLA calls the candidate, which may be any address.
        if (pid := os.fork()) == 0:
            refusal = _try_registering(target, {**stages, "instantiate": candidate})
            # A state type that JAX registered after its handler has since gained an id.
            os._exit(0 if refusal is None else 1 if "different metadata" in refusal else 2)
        objections[os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])] = candidate
    return objections.get(0) or objections.get(1)


def _words_before(word: int) -> set[tuple[int, ...]]:
    """The three words before each place in the heap that holds this one."""
    found, libc = set(), ctypes.CDLL(None)
    maps = Path("/proc/self/maps").read_text(errors="replace")
    for span in re.findall(r"^(\w+)-(\w+) rw-p \S+ \S+ 0 ", maps, re.MULTILINE):
        start, end = (int(each, 16) for each in span)
        for at in range(start, end, _STRETCH):
            # Stacks and arenas are mostly untouched, and reading them would fault every page in.
            size, resident = min(_STRETCH, end - at), (ctypes.c_char * (_STRETCH // 4096))()
            if libc.mincore(ctypes.c_void_p(at), size, resident) == 0 and any(resident.raw):
                places = at + 8 * np.flatnonzero(np.frombuffer(_probe.view(at, size), "u8") == word)
                found |= {
                    tuple(_probe.view(int(p) - 24, 24).cast("Q")) for p in places if p > start + 16
                }
    return found


def _handler(execute: int, instantiate: int = 0, legacy: int = 0) -> Handler:
    library, base, _ = _probe.library_at(execute)
    folders = Path(library).resolve().parents
    origin = next((name for folder, name in _PACKAGES.items() if folder in folders), "user")
    return Handler(execute, instantiate, library, base, origin, legacy)


def find_handler(lab: Lab, target: str, registered: Any, legacy: int) -> Handler | None:
    """`registered` is the target's entry in jaxlib's list, if it has one."""
    if legacy and registered and not isinstance(registered, dict):
        return _handler(_probe.address_in(registered), legacy=legacy)
    if not isinstance(registered, dict) or (legacy and target not in registry.sources):
        return None
    stages = {stage: _probe.address_in(capsule) for stage, capsule in registered.items()}
    if target in registry.sources:
        return Handler(stages["execute"], 0, "", 0, "simulator")
    key = (target, stages["execute"])
    if key not in _handlers:
        with lab.child() as child:
            found = child.ask(lab.timeout, _find_instantiate, target, stages)
        _handlers[key] = _handler(key[1], found if isinstance(found, int) else 0)
    return _handlers[key]


def prepare_simulation(lab: Lab, site: Site) -> None:
    """Makes the instrumented build of CUDA code now, so that it does not count as a call's time."""
    if site.origin == "simulator" and not site.op_key:
        observing.prepare(site.target)
    elif site.origin == "simulator" and site.op_key not in lab.examined:
        lab.examined.add(site.op_key)
        # Later children find it in the build cache. If it fails, so will they, and say why.
        with lab.child() as child:
            child.ask(math.inf, own_ops.instrument, site.op_key)


def explain_missing(lab: Lab, site: Site) -> Finding | Unchecked:
    """Why a call has no handler that the checker can run."""
    if site.target in compat.registered_ffi_targets("Host"):
        return site.unchecked(
            "It is a buffer_callback, which only XLA can run, or one of the call and its handler "
            "is legacy and the other is not."
        )
    if problem := _withheld.get(site.target):
        return site.finding("crash", *problem)
    for platform in ("CUDA", "ROCM"):
        waiting = [entry[0] for entry in compat.waiting_ffi_targets(platform)]
        if site.target in waiting or site.target in compat.registered_ffi_targets(platform):
            return site.unchecked(
                f"It is registered only for {platform}, and a GPU binary cannot be examined. Give "
                "its source to ferrule.cudasim.register."
            )
    return site.unchecked(
        "No handler of this name is registered for the CPU. If XLA refused one, as it does for an "
        "FFI version that does not fit jaxlib's, jax.ffi.register_ffi_target raised the reason."
    )
