"""The room that an invocation of a derivative has on CUDA, where nothing can be allocated."""

import math
import os
from collections.abc import Mapping
from typing import Any

from ferrule._derivatives import floats
from ferrule._derivatives.form import Form
from ferrule._programs.instance import Instance
from ferrule._signature.dims import evaluate
from ferrule._signature.model import Role

_DEFAULT_BYTES = 64 << 10
_TEAM_FACTOR = 8


def words(primal: Instance, form: Form, sizes: Mapping[str, Any]) -> int:
    """Of eight bytes: for the steps of loops, and for the arrays that the kernel writes."""
    text = os.environ.get("FERRULE_TAPE_BYTES") or str(_DEFAULT_BYTES)
    if not (text.isascii() and text.isdigit() and 64 <= int(text) <= 1 << 40):
        raise ValueError(f"FERRULE_TAPE_BYTES must be a number from 64 to 2**40, got {text!r}")
    signature = primal.signature
    total = int(text) * (_TEAM_FACTOR if signature.has_team else 1)
    points = math.prod(evaluate(dim, sizes) for dim in signature.grid)
    for array in floats.inexact(primal):
        size = math.prod(evaluate(dim, sizes) for dim in array.dims)
        is_known = isinstance(size, int) and isinstance(points, int)
        if array.role in (Role.IN, Role.SUM) or not is_known:
            continue
        own = size if array.role is Role.SCRATCH else size // max(points, 1)
        width = (8 if form.wide else 4) * (2 if "complex" in str(array.element) else 1)
        # Its values, their adjoints, and the old values that two passes over it overwrite.
        total += 4 * own * width * 2**form.directions
    return total // 8
