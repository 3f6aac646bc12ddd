"""Builds a bundle from source."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ferrule._build import parallel, toolchain
from ferrule._bundles import folder, libraries, machines, signatures, skipping
from ferrule._bundles import request as requests
from ferrule._bundles.manifest import Arguments, Default, Entry, Promotion, StoredOp
from ferrule._bundles.request import Request
from ferrule._bundles.tasks import Task, tasks_for
from ferrule._errors import CompileError
from ferrule._native import host_ops, linked_code, loading
from ferrule._native.definition import NativeDefinition
from ferrule._native.joined import join
from ferrule._ops import promotion
from ferrule._programs.code import CodeFile
from ferrule._programs.instance import Build, concrete
from ferrule._signature import dtypes
from ferrule._signature.model import Expression, Kind, Role, StaticParam, ValueParam
from ferrule._source import Source

Say = Callable[[str], None]


def build_bundle(
    request: Request, path: Path, workers: int | None, progress: Say, warn: Say
) -> None:
    """Raises `ValueError` or `CompileError`. `path` is touched only at the end."""
    requests.check_options(request)
    folder.check_destination(path)
    if request.cuda:
        toolchain.cuda_compiler()
    progress(f"reading {', '.join(request.sources)}")
    with parallel.Pool(workers) as pool:
        builder = _Builder(request, pool, progress, warn)
        files, ops = builder.collect(builder.build())
    folder.write(path, files, ops, tuple(request.cuda))


def _read(request: Request, pool: parallel.Pool) -> dict[str, list[Source]]:
    """For each target, the sources as its flags make them."""
    options, levels = request.options, machines.levels()
    variants = {
        level: replace(options, cxx_flags=(*flags, *options.cxx_flags))
        for level, flags in levels.items()
        if level in (machines.BASELINE, *request.levels)
    }
    if request.cuda:
        # PTX lets a GPU that is newer than all of them compile the code as it loads it.
        numbers = sorted({a[3:] for a in request.cuda}, key=lambda n: (int(n.strip("af")), n))
        codes = [(n, f"sm_{n}") for n in numbers] + [(numbers[-1], f"compute_{numbers[-1]}")]
        flags = [f"-gencode=arch=compute_{n},code={code}" for n, code in codes]
        baseline = variants[machines.BASELINE]
        variants[machines.CUDA] = replace(baseline, nvcc_flags=(*flags, *options.nvcc_flags))
    read = pool.map(partial(loading.read_files, request.sources), variants.values())
    sources = dict(zip(variants, read, strict=True))
    for target, each in sources.items():
        for source, baseline_source in zip(each, sources[machines.BASELINE], strict=True):
            if repr(source.signatures) != repr(baseline_source.signatures):
                raise CompileError(
                    f"{source.name}: declares other ops or defaults for {target} than for the "
                    "baseline; test the CPU's features only inside an op"
                )
    return sources


def _definitions(sources: Sequence[Source], relocatable: bool) -> list[NativeDefinition]:
    placed = (replace(s, options=replace(s.options, relocatable=relocatable)) for s in sources)
    return [NativeDefinition(source, op) for source in placed for op in source.signatures]


class _Builder:
    def __init__(self, request: Request, pool: parallel.Pool, progress: Say, warn: Say) -> None:
        self.request, self.pool, self.progress, self.warn = request, pool, progress, warn
        sources = _read(request, pool)
        # These evaluate defaults, which runs code here and so needs the libraries where they are.
        self.ops = _definitions(sources[machines.BASELINE], relocatable=False)
        for name in {op.signature.name for op in self.ops}:
            join([op for op in self.ops if op.signature.name == name])
        requests.check_names(request, [op.signature for op in self.ops])
        self.targets = {
            target: _definitions(each, relocatable=True) for target, each in sources.items()
        }
        self.done = self.total = 0

    def build(self) -> dict[Task, Build]:
        """One build of each instance goes first, to find the types that an op is not for."""
        groups = [group for number in range(len(self.ops)) for group in self._plan(number)]
        self.total = sum(map(len, groups))
        first = dict(self._run([group[0] for group in groups]))
        self._judge({group[0]: first[group[0]] for group in groups})
        built = {task: found for task, found in first.items() if isinstance(found, Build)}
        rest = [task for group in groups if group[0] in built for task in group[1:]]
        self.total = len(groups) + len(rest)
        lacking: dict[object, Task] = {}
        for task, outcome in self._run(rest):
            if isinstance(outcome, Build):
                built[task] = outcome
            elif task.computes == "op" or not skipping.is_about_the_code(outcome):
                raise _failure(task, outcome)
            else:
                key = str(task.primal), task.computes, task.target == machines.CUDA
                if lacking.setdefault(key, task) is task:
                    self.warn(f"skipped {task}: {skipping.reason(outcome)}")
        return {task: built[task] for group in groups for task in group if task in built}

    def _run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Build | Exception]]:
        for task, outcome in zip(tasks, self.pool.map(Task.run, tasks), strict=True):
            self.done += 1
            self.progress(f"[{self.done}/{self.total}] {task}")
            yield task, outcome

    def _plan(self, number: int) -> Iterator[list[Task]]:
        """The tasks of each instance of an op."""
        op, request = self.ops[number], self.request
        signature, targets = op.signature, list(self.targets)
        if signature.kind is not Kind.KERNEL:
            on_cuda = host_ops.platform_of(op.source) == "cuda"
            targets = [target for target in targets if (target == machines.CUDA) == on_cuda]
        elif signature.objects:
            targets = [target for target in targets if target != machines.CUDA]
        if not targets:
            if sum(other.signature.name == signature.name for other in self.ops) == 1:
                raise ValueError(
                    f"{signature.name} is for CUDA alone; add --cuda sm_80, or another"
                )
            return self.warn(f"skipped {signature.name} for cuda, as there is no --cuda")
        sizes, planned = requests.sizes_of(request, signature), False
        for arguments in requests.arguments_of(request, op):
            if problem := _complex_problem(op, arguments):
                self.warn(f"skipped {signature.name} for {problem}")
                continue
            planned = True
            primals = ((t, self.targets[t][number].instance(arguments)) for t in targets)
            groups = (tasks_for(number, *each, sizes, request.derivatives) for each in primals)
            yield list(itertools.chain(*groups))
        if not planned:
            raise ValueError(f"{signature.name}: suits none of the types; {_choose_types(op)}")

    def _judge(self, first: Mapping[Task, Build | Exception]) -> None:
        for task, outcome in first.items():
            if isinstance(outcome, Build):
                continue
            op = self.ops[task.number]
            built = [
                other.primal.arguments
                for other, found in first.items()
                if other.number == task.number and isinstance(found, Build)
            ]
            typed = op.signature.types
            if not built and typed and skipping.is_about_the_code(outcome):
                raise _failure(
                    task, outcome, f"it builds for none of the types; {_choose_types(op)}"
                )
            unsuited = skipping.is_unsuited(op.signature, task.primal.arguments, outcome, built)
            if not built or not unsuited or requests.is_insisted_on(self.request, op.signature):
                raise _failure(task, outcome, f"mend it, or {_choose_types(op)}" if typed else "")
            self.warn(f"skipped {task.primal}: {skipping.reason(outcome)}")

    def collect(self, built: Mapping[Task, Build]) -> tuple[dict[str, bytes], tuple[StoredOp, ...]]:
        names: dict[Path, str] = {}
        for target, (first, *_) in self.targets.items():
            platform = "cuda" if target == machines.CUDA else "cpu"
            if keeper := linked_code.keeper(first.source, platform):
                path = linked_code.library(keeper, platform).path
                names[path] = path.name  # The other builds ask for it by that.
        families: dict[str, int] = {}
        entries: dict[int, list[Entry]] = {}
        for task, build in built.items():
            code = build.code
            assert isinstance(code, CodeFile)
            stem = code.path.name.partition("-")[0]
            name = names.setdefault(code.path, f"{stem}-{task.target}-{len(names)}.so")
            # Kernels have no family, and no states.
            states = families.setdefault(code.family, len(families))
            tuning, layout = build.tuning.describe(), signatures.layout(task.instance)
            entries.setdefault(task.number, []).append(
                Entry(
                    *(task.primal.arguments, task.computes, task.target, name, code.symbol),
                    *(states, build.grain, tuning["strides"], tuning["sizes"], layout),
                    build.room,
                )
            )
        paths = {name: path for path, name in names.items()}
        paths |= libraries.needed_by(names, self.request.options)
        # Of a function for both platforms, the part for the CPU comes first.
        order = sorted(entries, key=lambda number: entries[number][0].target == machines.CUDA)
        ops = tuple(_stored(self.ops[n], entries[n]) for n in order)
        return {name: path.read_bytes() for name, path in paths.items()}, ops


def _failure(task: Task, error: Exception, remedy: str = "") -> CompileError:
    note = f"{task} does not build{'; ' * bool(remedy)}{remedy}"
    return CompileError(f"{error}\n{note}", getattr(error, "log", ""))


def _choose_types(op: NativeDefinition) -> str:
    return f"choose its types, as in --types {op.signature.name}.{op.signature.types[-1]}=int32"


def _complex_problem(op: NativeDefinition, arguments: Arguments) -> str:
    for name, value in arguments.items():
        if promotion.is_part_of_complex(op.signature, name) and value not in dtypes.COMPLEX_OF:
            return f"{name}={value}: Complex<{name}> takes float32 and float64"
    return ""


def _stored(op: NativeDefinition, entries: Sequence[Entry]) -> StoredOp:
    instances = {repr(entry.arguments): entry.arguments for entry in entries}.values()
    promotions = tuple(each for arguments in instances for each in _promotions(op, arguments))
    own, defaults = op.signature, _defaults(op, entries)
    template, params = (tuple(map(signatures.encode, each)) for each in (own.template, own.params))
    return StoredOp(
        own.name, own.kind, own.doc, template, params, defaults, tuple(entries), promotions
    )


def _promotions(op: NativeDefinition, arguments: Arguments) -> Iterator[Promotion]:
    passed = [p.name for p in op.signature.arrays if p.role.is_argument or p.role is Role.SUM]
    for name in promotion.inferred(op.signature, passed, ()):
        integer = arguments[name] if arguments[name] in dtypes.FLOAT_OF else "int32"
        # An op that cannot take a float was built for the integers that its author named.
        with contextlib.suppress(TypeError):
            if op.needs_float(name, {**arguments, name: integer}, given_float=False):
                yield Promotion(name, arguments)


def _defaults(op: NativeDefinition, entries: Sequence[Entry]) -> tuple[Default, ...]:
    """Each default that only the compiler can evaluate, for each instance that was built."""
    found: dict[str, Default] = {}
    for entry in entries:
        items = list(entry.arguments.items())
        template = enumerate(op.signature.template)
        params: list[tuple[ValueParam | StaticParam, Arguments]]
        params = [(p, dict(items[:i])) for i, p in template if isinstance(p, ValueParam)]
        params += [(p, entry.arguments) for p in op.signature.statics]
        for param, known in params:
            element = concrete(param.element, known)
            key = repr((param.default, element, known))
            if (
                isinstance(param.default, Expression)
                and "complex" not in element
                and key not in found
            ):
                value = op.evaluate(param.default, element, known)
                found[key] = Default(param.default.text, element, known, value)
    return tuple(found.values())
