"""Definitions, and their instances for given template arguments."""

import dataclasses
import functools
import json
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ferrule import _runtime
from ferrule._build import parallel
from ferrule._programs.code import CodeFile
from ferrule._programs.extents import ExtentTable
from ferrule._programs.forms import plain_parts
from ferrule._programs.tuning import Tuning
from ferrule._signature import dtypes, model
from ferrule._signature.dims import Binary, Dim

# Of the key by which a compiled or exported program names an op.
KEY_VERSION = 2

# The platform of CUDA code that runs on the simulator, on JAX's CPU device.
SIMULATOR = "cudasim"

# Past this many builds of an instance, new sizes share a build that takes any size.
_MAX_SIZED_BUILDS = 8

# Template arguments, some of them defaults that are yet to be evaluated.
Pending = Mapping[str, model.Value | model.Expression]


@dataclass(frozen=True)
class Term:
    bytes: int
    times: str  # The names of its factors, with spaces between them.


@dataclass(frozen=True)
class Room:
    """What the compiler's CUDA code needs of the workspace, as in `src/compiler/cuda/cuda.h`."""

    idle: tuple[str, ...]  # The `Scratch` parameters that take none.
    tape: tuple[Term, ...]  # They add up to an invocation's.
    is_open: bool
    scatters: bool = False  # It then has a flag, for whether two points stored to one element.


@dataclass(frozen=True)
class Build:
    code: _runtime.Code | CodeFile | Callable[[], CodeFile]  # The last is yet to be built.
    tuning: Tuning  # What the code really assumes, which may be less than was offered.
    grain: int = 1  # The number of invocations that cost no more than one.
    # Whether the code is from `ferrule/cuda/`, which sets itself up and takes a workspace.
    native_cuda: bool = False
    room: Room | None = None
    recordable: bool = False  # It only queues work on CUDA, which XLA may record and replay.
    lines: Mapping[str, str] = dataclasses.field(default_factory=dict)  # See `_native/lines.py`.

    def finished(self) -> _runtime.Code | CodeFile:
        return self.code() if callable(self.code) else self.code


@dataclass(frozen=True, eq=False)
class Linked:
    """Keeps a program loaded. A serialised executable finds it again by its key."""

    key: str
    program: Future[_runtime.Program]
    build: Build | None  # Lowering for the CPU needs nothing of it, and so does not wait.

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()

    @property
    def has_failed(self) -> bool:
        return self.program.cancelled() or (self.program.done() and bool(self.program.exception()))


class Definition:
    """What implements an op: C++ source, a Python function, or the derivative of another op."""

    # Unless 0, only the builds that were made ahead of time exist, in this version of the format.
    bundle_version = 0
    # Whether a call on the CPU runs the CUDA code, on the simulator.
    simulated = False
    computes = "op"  # Or a derivative: "jvp", "vjp", "jvp_vjp" and so on.

    def __init__(self, signature: model.Signature, identity: Mapping[str, Any]) -> None:
        """`identity` names the code in any process. It is JSON, and `"origin"` picks its finder."""
        self.signature = signature
        self.identity = identity
        self._instances: dict[str, Instance] = {}

    @property
    def library(self) -> str:
        """Is the same for the ops of one source, or of one bundle."""
        return str(self.identity.get("digest") or self.identity.get("checksum"))

    def instance(self, arguments: Mapping[str, model.Value]) -> "Instance":
        """`arguments` has a dtype name for each type parameter and a value for each other."""
        ordered = {t.name: arguments[t.name] for t in self.signature.template}
        key = repr(ordered)  # Unlike equality, this tells 0.0 from -0.0.
        return self._instances.get(key) or self._instances.setdefault(key, Instance(self, ordered))

    def on(self, platform: str) -> "Definition":
        """The definition to build for `platform`. It has the same arguments and results."""
        return self

    def build(self, instance: "Instance", platform: str, tuning: Tuning) -> Build:
        """Code for `platform`, which is "cpu", "cuda" or `SIMULATOR`."""
        raise AssertionError(f"{instance} has no code of its own")

    def needs_float(self, name: str, arguments: Pending, given_float: bool) -> bool:
        """Whether the type parameter `name`, an integer in `arguments`, must become a float.

        `given_float` says that the call has a float for a static value of that type.
        """
        return given_float

    def encode_static(self, name: str, value: Any) -> str | None:
        """The string that stands for a static value, where the op takes more than C++ can."""
        return None

    def decode_static(self, value: model.Value) -> Any:
        """The inverse of `encode_static`."""
        return value

    def evaluate(
        self, default: model.Expression, element: str, arguments: Mapping[str, model.Value]
    ) -> model.Value:
        """A default of type `element`, given the template arguments that precede it."""
        raise TypeError(f"{self.signature.name}: cannot evaluate {default}; pass a value")


class Instance:
    """A definition with its template arguments fixed. Equal instances are one object."""

    def __init__(self, definition: Definition, arguments: Mapping[str, model.Value]) -> None:
        self.definition = definition
        self.arguments = arguments
        self.finds_ties = bool(arguments.get(model.AGAIN))  # For the gradient of a Max or a Min.
        declared = definition.signature
        filled = (_substitute(param, arguments) for param in declared.params)
        grid = tuple(_fill(dim, arguments) for dim in declared.grid)
        params = tuple(part for each in filled for part in plain_parts(each, grid, arguments))
        self.signature = dataclasses.replace(declared, params=params, template=())
        # In profiles, and in the names of files.
        self.label = declared.name + f"_{definition.computes}".removesuffix("_op")
        self.extents = ExtentTable(self.signature)
        self.derived: dict[object, Definition] = {}  # Its derivatives, which live as long.
        self._linked: dict[tuple[str, Tuning], Linked] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        arguments = ",".join(
            str(value) for name, value in self.arguments.items() if "." not in name
        )
        return self.signature.name + (f"<{arguments}>" if arguments else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.definition.instance, (dict(self.arguments),)

    def describe(self) -> dict[str, Any]:
        """JSON from which `resolve.find_instance` finds this in any process."""
        return {
            "op": self.signature.name,
            "definition": self.definition.identity,
            "arguments": self.arguments,
        }

    def link(self, platform: str, tuning: Tuning) -> Linked:
        """Starts to build a program, unless that was done, and makes it known to the runtime."""
        with self._lock:
            sized = sum(bool(known.sizes) for _, known in self._linked)
            if (platform, tuning) not in self._linked and sized >= _MAX_SIZED_BUILDS:
                tuning = dataclasses.replace(tuning, sizes=())
            found = self._linked.get((platform, tuning))
            if not found or found.has_failed:
                found = self._linked[platform, tuning] = self.link_anew(platform, tuning)
            return found

    def link_anew(self, platform: str, tuning: Tuning) -> Linked:
        """As `link`, but the caller keeps the program. A call gets the newest one of its key."""
        fields = {"version": KEY_VERSION, **self.describe(), "tuning": tuning.describe()}
        key = json.dumps(fields, separators=(",", ":"))
        plan = functools.partial(self.definition.build, self, platform, tuning)
        build = None if platform == "cpu" else plan()
        program = parallel.scopes.start(lambda: self._program(key, platform, build or plan()))
        return Linked(key, program, build)

    def _program(self, key: str, platform: str, build: Build) -> _runtime.Program:
        signature, slots, code = self.signature, self.extents.slots, build.finished()
        return _runtime.make_program(
            key=key,
            platform=platform,
            code=code.open(signature.name) if isinstance(code, CodeFile) else code,
            name=signature.name,
            parallel=signature.kind is model.Kind.KERNEL,
            arrays=[
                (p.name, [*model.Role].index(p.role), dtype_of(p), slots(p.dims), stride, p.maximum)
                for p, stride in zip(signature.arrays, build.tuning.strides, strict=True)
            ],
            extents=self.extents.nodes(dict(build.tuning.sizes)),
            grid=slots(signature.grid),
            static_is_text=[p.element == dtypes.STRING for p in signature.statics],
            objects=[signature.statics.index(param) for param in signature.objects],
            grain=build.grain,
            runs_empty=signature.kind is model.Kind.EFFECT and signature.whole_batch,
            native_cuda=build.native_cuda,
            lines=build.lines,
        )


def dtype_of(param: model.ArrayParam | model.StaticParam) -> str:
    """The type of a parameter of an instance."""
    assert isinstance(param.element, str)
    return param.element


def concrete(element: model.Element, arguments: Pending) -> str:
    if not isinstance(element, model.Generic):
        return element
    name = str(arguments[element.name])
    return dtypes.COMPLEX_OF[name] if element.complex else name


def _substitute(param: model.Param, arguments: Mapping[str, model.Value]) -> model.Param:
    if isinstance(param, model.ArrayParam | model.StaticParam):
        param = dataclasses.replace(param, element=concrete(param.element, arguments))
    if isinstance(param, model.ArrayParam | model.IndexParam):
        param = dataclasses.replace(param, dims=tuple(_fill(d, arguments) for d in param.dims))
    return param


def _fill(dim: Dim, arguments: Mapping[str, model.Value]) -> Dim:
    if isinstance(dim, Binary):
        return Binary(dim.operator, _fill(dim.left, arguments), _fill(dim.right, arguments))
    return int(arguments[dim]) if isinstance(dim, str) and dim in arguments else dim
