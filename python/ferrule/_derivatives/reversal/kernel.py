"""Reverses a whole kernel: binds its parameters, translates its body, and writes the function."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ferrule._derivatives import floats
from ferrule._derivatives.reversal import analysis, rewriting, rows
from ferrule._derivatives.reversal.bindings import (
    Assigned,
    Findings,
    Indexed,
    Point,
    Scalar,
    Team,
    number_in,
    type_of,
)
from ferrule._derivatives.reversal.calls import Translation
from ferrule._derivatives.reversal.integers import number
from ferrule._derivatives.reversal.statements import COUNTER
from ferrule._derivatives.reversal.steps import (
    AD,
    Allocate,
    Array,
    Element,
    For,
    Steps,
    Value,
    Write,
    value_of,
    walk,
)
from ferrule._derivatives.reversal.writer import Writer, braced, range_of
from ferrule._lanes import tree
from ferrule._lanes.parser import Program
from ferrule._lanes.tree import Local, Unsupported
from ferrule._native import glue
from ferrule._programs.instance import Instance, dtype_of
from ferrule._signature.dims import Dim, evaluate, names_in
from ferrule._signature.model import (
    ArrayParam,
    IndexParam,
    Param,
    Role,
    StaticParam,
    TypeParam,
)
from ferrule._source.tokens import Token, Tokens

_FUNCTION = "ferrule_reversed"
_POINT, _COUNT, _PIECE = "ferrule_point", "ferrule_count", "ferrule_piece"
# The invocations that run side by side. A recurrence keeps the state of each for every step.
_LANES, _LANES_WITH_TRAIL = 256, 32
# The invocations of a row can run side by side, if no loop is left inside them.
_UNROLL, _UNROLL_FOR_ROWS = 4, 9


@dataclass(frozen=True)
class Reversed:
    function: str  # Its qualified name. It takes a port for each parameter.
    text: str
    by_rows: bool  # Whether it also takes a number of invocations to run.


def reverse(
    tokens: Tokens, primal: Instance, sizes: Mapping[str, int], varying: Collection[str]
) -> Reversed | str:
    """The gradient for the dims that are fixed in `sizes`, or else why there is none.

    Members of the batch run as a row if they differ only in the scalars `varying`, and in some.
    """
    signature = primal.signature
    start = Token(signature.name, signature.file, signature.line, False)
    try:
        program = Program(tokens, {})
        function = program.kernel(signature, start)
        findings = Findings()
        while True:
            try:
                return _Kernel(program, function, primal, sizes, varying, findings).write()
            except Assigned as found:
                known = findings.indexed if isinstance(found, Indexed) else findings.assigned
                if found.local in known:
                    raise Unsupported(f"it cannot follow `{found}`", found.local.token) from None
                known.add(found.local)
    except Unsupported as refusal:
        return str(refusal)
    except (LookupError, ValueError, StopIteration, AssertionError, RecursionError) as error:
        # Code that `if constexpr` discards, or that will not compile, may be anything.
        return f"the kernel at {start.place} cannot be read ({error!r})"


class _Kernel:
    def __init__(
        self,
        program: Program,
        function: tree.Function,
        primal: Instance,
        sizes: Mapping[str, int],
        varying: Collection[str],
        findings: Findings,
    ) -> None:
        self.function, self.primal, self.sizes = function, primal, sizes
        self.grid = primal.signature.grid
        self.varying = () if self.grid else varying
        self.by_rows = bool(self.grid or varying)
        unroll = _UNROLL_FOR_ROWS if self.by_rows else _UNROLL
        self.code = Translation(program, function.token, findings, unroll)
        self.code.namespace = function.scope
        self.ports = [f"ferrule_port{n}" for n in range(len(primal.signature.params))]
        self.arrays: dict[Array, tuple[str, ArrayParam]] = {}  # With their ports.
        self.results: dict[Element, Scalar] = {}  # The scalars.
        self.setup: list[str] = []

    def write(self) -> Reversed:
        self._template()
        if self.by_rows:
            first = f"{_POINT}[{len(self.grid) - 1}]" if self.grid else "0"
            ends = Value(first), Value(f"{first} + {_COUNT}")
            row = self.code.loop(COUNTER, *ends, self._invocation)
            self.code.steps.append(row)
        else:
            self._invocation(None)
        steps = rewriting.hoist_loads(tuple(self.code.steps))
        writer = Writer(self.held, analysis.deciding(steps, self.code.tested))
        self.setup += [f"auto {array.name} = {self._made(array, writer)};" for array in self.arrays]
        last = steps[-1] if self.by_rows else None
        if isinstance(last, For) and self._has_long_rows() and rows.is_worthwhile(last):
            body = self._side_by_side(steps[:-1], last, writer)
        else:
            body = writer.reverse(steps, whole=True)
        finish = [f"{array.name}.finish();" for array in self.held]
        return self._wrap([*self.setup, *self.code.declarations, *body, *finish])

    def _made(self, array: Array, writer: Writer) -> str:
        port, param = self.arrays[array]
        if param.name in self.varying:
            port = f"{AD}::across({port}, {_COUNT})"
        elif not array.active:
            port = f"{AD}::without_adjoint({port})"
        if not array.active:
            return port
        blocks = "".join(f"{next(writer.numbers)}, " for _ in range(3))
        return (
            f"{AD}::{f'Held<{blocks}' if array in self.held else 'Direct<'}{type_of(port)}>({port})"
        )

    def _has_long_rows(self) -> bool:
        """A Team has the vector lanes, and a fixed dim of an Index is short."""
        return not self.primal.signature.has_team and not (
            self.grid and self._length(self.grid[-1])
        )

    def _length(self, dim: Dim) -> int | None:
        return evaluate(dim, self.sizes) if set(names_in(dim)) <= set(self.sizes) else None

    def _side_by_side(self, before: Steps, row: For, writer: Writer) -> list[str]:
        piece = replace(row, begin=Value(f"{_PIECE}.begin"), end=Value(f"{_PIECE}.end"))
        steps, lanes = rows.inside_out(piece, piece.begin, writer.deciding)
        steps = rewriting.hoist_loads((*before, *steps))
        loops = (step for step in walk(steps) if isinstance(step, For))
        count = _LANES if all(map(analysis.is_independent, loops)) else _LANES_WITH_TRAIL
        arrays = [Allocate(replace(array, shape=(count,))) for array in lanes]
        body = writer.forward(tuple(arrays)) + writer.reverse(steps, whole=True)
        return braced(f"{AD}::in_pieces<{count}>({range_of(row)}, [&](auto {_PIECE})", body, ");")

    def _wrap(self, lines: list[str]) -> Reversed:
        scope = self.function.scope
        parameters = ", ".join(f"[[maybe_unused]] const auto& {port}" for port in self.ports)
        parameters += f", {COUNTER} {_COUNT}" * self.by_rows
        text = (
            f"namespace {AD} = ::ferrule::detail::ad::reversal;\n"
            + "".join(f"namespace {name} {{\n" for name in scope)
            + f"{self.code.probes}inline void {_FUNCTION}({parameters}) {{\n"
            + "".join(f"  {line}\n" for line in lines)
            + "}\n" * (1 + len(scope))
        )
        return Reversed("::" + "::".join((*filter(None, scope), _FUNCTION)), text, self.by_rows)

    def _template(self) -> None:
        working = glue.cxx_type(floats.working_type(self.primal))
        for param in self.primal.definition.signature.template:
            given, word = self.primal.arguments[param.name], self.code.fresh("c")
            text = glue.template_argument(param, given)
            if param.name in floats.float_types(self.primal):
                text = f"{AD}::Lift<{working}, {text}>"
            is_type = isinstance(param, TypeParam)
            self.setup.append(f"{'using' if is_type else 'constexpr auto'} {word} = {text};")
            whole = not isinstance(param, TypeParam) and param.element in ("int32", "int64")
            self.code.bind(
                param.name, Value(word, integer=whole, constant=int(given) if whole else None)
            )

    def _invocation(self, column: Value | None) -> None:
        code, signature = self.code, self.primal.signature
        with code.collecting() as body:
            for local, param, port in zip(
                self.function.parameters, signature.params, self.ports, strict=True
            ):
                self._bind(local, param, port, column)
            code.run(self.function.body.statements, code.leave)
            code.steps += [Write(each, "", scalar.value) for each, scalar in self.results.items()]
        code.steps += self._choose_held(tuple(body))

    def _choose_held(self, steps: Steps) -> Steps:
        """An array needs a copy, unless its cotangent can be read once for each element."""
        self.held: list[Array] = []
        for array, (_, param) in self.arrays.items():
            if array.role in (Role.IN, Role.SUM) or not param.dims:
                continue
            if array.role is Role.OUT:
                type_text = number_in(array)
                variable = self.code.variable(type_text, active=True, mutable=True)
                steps = rewriting.keep_in_variable(steps, array, variable)
                if analysis.is_written_once(steps, array):
                    continue
            if self.grid:
                raise Unsupported("a point may update an array in place", self.function.token)
            self.held.append(array)
        return steps

    def _bind(self, local: Local, param: Param, port: str, column: Value | None) -> None:
        code, active = self.code, param.name in floats.active(self.primal)
        if isinstance(param, ArrayParam):
            self._bind_array(local, param, port, active, column)
        elif isinstance(param, StaticParam):
            whole = dtype_of(param) in ("int32", "int64")
            code.declare(local, Value(f"{port}.value", integer=whole))
        elif isinstance(param, IndexParam):
            assert column
            self.setup.append(f"const auto {_POINT} = {port}.value;")
            outer = (Value(f"{_POINT}[{n}]", integer=True) for n in range(len(self.grid) - 1))
            code.bind(local, Point(local, (*outer, column)))
        else:
            code.bind(local, Team())

    def _bind_array(
        self, local: Local, param: ArrayParam, port: str, active: bool, column: Value | None
    ) -> None:
        code, writes = self.code, param.role is not Role.IN
        if param.role not in (Role.IN, Role.SUM) and param.dims and not active:
            raise Unsupported(f"it writes `{param.name}`, which is no array of T", local.token)
        array = Array(f"{port}s", param.role, tuple(map(self._length, param.dims)), active)
        self.arrays[array] = port, param
        element = Element(array, (column,) if column and param.name in self.varying else ())
        if element.index and param.role is Role.SUM:  # Under `vmap`.
            return code.bind(local, element)
        if param.dims or param.role is Role.SUM:
            return code.bind(local, array)
        if writes and self.grid:
            raise Unsupported(f"all points share the scalar `{param.name}`", local.token)
        if param.role is Role.OUT and not active:  # Nobody reads it.
            count = _COUNT if element.index else 1
            self.setup.append(f"__builtin_memset(&{port}.value, 0, {count} * sizeof {port}.value);")
        start = code.fetch(element, True) if param.role.is_argument else number(0)
        type_text = number_in(array)
        variable = code.define(type_text, start, active=active, mutable=writes)
        scalar = Scalar(local, value_of(variable), variable if writes else None)
        code.bind(local, scalar)
        if param.role.is_result:
            self.results[element] = scalar
