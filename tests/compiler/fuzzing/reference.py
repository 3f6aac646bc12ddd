"""Builds a batch's bodies with the host's compiler alone: once as they are, and once on jets."""

import ctypes
import functools
import math
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from compiler.fuzzing.batch import TABLE
from compiler.fuzzing.bodies import TYPES, aliases
from compiler.fuzzing.statements import braced

_FLAGS = (
    "-std=c++20",
    "-w",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-ffp-contract=off",
)
_DTYPES = {"float": np.float32, "double": np.float64, "int32_t": np.int32, "uint32_t": np.uint32}


def dtype_of(batch, array):
    return _DTYPES[batch.floats.get(array.element, array.element)]


def epsilon_of(batch):
    return 2.0**-24 if "float" in batch.floats.values() else 2.0**-53


def _compile(folder, *arguments):
    command = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"the reference does not build:\n{done.stderr[:3000]}"


@functools.cache
def _workshop():
    """A folder with all that the batches share."""
    folder = tempfile.TemporaryDirectory(prefix="ferrule-fuzz-")
    for name in ("jets.h", "jets.cc", "serial.h"):
        shutil.copy(Path(__file__).parent / name, folder.name)
    _compile(folder.name, "-O2", "-c", "jets.cc")
    _compile(folder.name, "-x", "c++-header", "serial.h", "-o", "serial.h.gch")
    return folder


def _shape(batch, array):
    return (TABLE,) if array.name == "table" else batch.shape(array)


def _version(batch, bodies, name, floats):
    """The function `name` runs one body for each member, and says which are doubtful."""
    params, arguments = [], []
    for slot, array in enumerate(batch.arrays):
        shape = _shape(batch, array)
        element = "const " * (array.role == "In") + array.element
        start = f"static_cast<{element}*>(data[{slot}]) + member * {math.prod(shape)}"
        params.append(f"View<{element}> {array.name}" if shape else f"{element}& {array.name}")
        lengths = ", ".join(map(str, (*shape, 1, 1)[:3]))
        arguments.append(f"{{{start}, {{{lengths}}}}}" if shape else f"*({start})")
    points = [f"at{axis}" for axis in range(len(batch.grid))]
    params += ["int steps", *(f"int64_t {point}" for point in points)]
    lines = [aliases(floats), TYPES, "const Team team;"]
    lines.append(f"const int64_t n = {batch.sizes['n']}, r = {batch.sizes['r']};")
    for number, body in bodies.items():
        lines += braced(f"void body{number}({', '.join(params)})", body)
    chosen = " : ".join(f"which == {number} ? body{number}" for number in bodies)
    loops = "".join(
        f"for (int64_t {at} = 0; {at} < {dim}; ++{at}) "
        for at, dim in zip(points, batch.grid, strict=True)
    )
    member = [
        "jets::is_doubtful = false;",
        f"{loops}({chosen} : nullptr)({', '.join((*arguments, 'steps', *points))});",
        "doubts[member] = jets::is_doubtful;",
    ]
    lines += braced(
        f'extern "C" [[gnu::visibility("default")]] void {name}'
        "(int which, int steps, void** data, bool* doubts)",
        [
            f"jets::epsilon = {epsilon_of(batch).hex()};",
            *braced(f"for (int member = 0; member < {batch.members}; ++member)", member),
        ],
    )
    return braced(f"namespace serial::{name}_version", lines)


class Reference:
    """Arrays have a leading axis of members here, those that are shared and each `Sum` too."""

    def __init__(self, batch, bodies):
        self.batch = batch
        lines = ['#include "serial.h"', *_version(batch, bodies, "plain", batch.floats)]
        lines += _version(batch, bodies, "on_jets", dict.fromkeys(batch.floats, "Jet"))
        with tempfile.TemporaryDirectory(dir=_workshop().name) as folder:
            Path(folder, "bodies.cc").write_text("\n".join(lines))
            _compile(folder, "-I..", "-shared", "bodies.cc", "../jets.o", "-o", "bodies.so")
            self.library = ctypes.CDLL(f"{folder}/bodies.so")

    def values(self, number, steps, arguments):
        arrays = self._arrays(arguments)
        self._run(self.library.plain, number, steps, arrays)
        return arrays

    def jets(self, number, steps, arguments, first, second):
        """Each real array gains two axes: the four parts, and a part's value and its error.

        Also gives the members whose results rounding may have changed altogether.
        """
        arrays = self._arrays(arguments)
        for name in (array.name for array in self.batch.arrays if array.is_real):
            jets = np.zeros((*arrays[name].shape, 4, 2))
            for part, given in enumerate((arrays, first, second)):
                jets[..., part, 0] = given.get(name, 0)
            arrays[name] = jets
        return arrays, self._run(self.library.on_jets, number, steps, arrays)

    def _arrays(self, arguments):
        batch, arrays = self.batch, {}
        for array in batch.arrays:
            own = np.zeros((batch.members, *_shape(batch, array)), dtype_of(batch, array))
            given = arguments.get(array.name, 0)
            own[...] = given[:TABLE] if array.name == "table" else given
            arrays[array.name] = own
        return arrays

    def _run(self, function, number, steps, arrays):
        data = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays.values()))
        doubts = np.zeros(self.batch.members, bool)
        function(number, steps, data, ctypes.c_void_p(doubts.ctypes.data))
        return doubts
