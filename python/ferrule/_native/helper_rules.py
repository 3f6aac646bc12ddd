"""Puts the rules of `with_derivative` into LLVM's text: see `ferrule/reading/rules.h`."""

import re
from collections.abc import Callable

from ferrule._native import preparing

MARK = b"@ferrule.next_pass"

_QUESTION = re.compile(rb"(?:tail )?call [^@\n]*" + re.escape(MARK) + rb"\(\)(?: #\d+)?")
# What a helper hands to `Ruled` is not yet part of the kernel.
_NOT_YET = rb'(?:call|invoke) [^@\n]*%[\w.]+\(.*|@"?\w*7reading5Ruled'
# LLVM rounds these in its own way where it sees constants, which a rule may keep it from seeing.
_INEXACT = re.compile(
    rb"@(?:llvm\.)?(a?(?:sin|cos|tan)h?|atan2|(?:exp|log)(?:2|10|m1|1p)?|pow|erf|cbrt)"
    rb"(f?|\.f32|\.f64)(?=[(),\] \n])"
)


def expanded(text: bytes, order: int, optimise: Callable[[bytes], bytes]) -> bytes:
    """Optimised, with a layer of rules for each order. It ends in `MARK` if there are any."""
    layers = optimise(_INEXACT.sub(rb"@ferrule.\1.0\2", text)) if MARK in text else b""
    if MARK not in layers:  # Or only other kernels have them.
        return optimise(text)
    for number in range(1, order + 1):
        layers = _answered(optimise(layers) if number > 1 else layers, number)
    return optimise(_QUESTION.sub(b"add i32 0, 0", layers)) + b"; " + MARK


def _answered(text: bytes, number: int) -> bytes:
    """Tells the helpers that the kernel reaches which pass is theirs."""
    for part in preparing.reached(text, _NOT_YET):
        if MARK in part:
            text = text.replace(part, _QUESTION.sub(b"add i32 %d, 0" % number, part))
    return text
