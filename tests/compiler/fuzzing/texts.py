"""Gives the reader damaged LLVM text: `PYTHONPATH=tests python -m compiler.fuzzing.texts 0 999`."""

import random
import re
import signal
import sys
from pathlib import Path

from processes import run_python

_SECONDS_FOR_A_TEXT = 20
_TOKEN = re.compile(rb'[%@!#]?[\w.$-]+|"[^"\n]*"|\S')
_NUMBERS = (b"0", b"-1", b"1", b"7", b"65", b"129", b"4097", b"2147483648", b"9223372036854775807")
_TYPES = (
    *(b"void", b"i1", b"i7", b"i64", b"i128", b"i999", b"half", b"float", b"double", b"ptr"),
    *(b"{}", b"<2 x float>", b"<0 x i8>", b"[0 x i32]", b"[99999999999 x {}]", b"{ i32, float }"),
)


def _samples():
    import jax
    import numpy as np

    import ferrule
    from compiler.inputs import compiler_input

    def gradient(function):
        return jax.grad(lambda x: jax.tree.leaves(function(x))[0].sum())

    source, x = Path(__file__).parents[1] / "samples.cc", np.ones((2, 5), np.float32)
    ops, simulated = ferrule.load(source), ferrule.load(source, simulate_cuda=True)
    functions = (
        lambda x: ops.branching(x, k=1),
        gradient(lambda x: ops.branching(x, k=1)),
        lambda x: simulated.teamed(x),
        gradient(ops.teamed),
        gradient(ops.general),
    )
    return [compiler_input(function, x) for function in functions]


def _kind(token):
    if token[:1].isdigit() or token[:1] == b"-":
        return "number"
    return (
        "type"
        if re.fullmatch(rb"i\d+|float|double|ptr|void", token)
        else token[:1].isalpha() or token[:1]
    )


def _with_other_token(line, lines, chance):
    """Mostly one of the same kind, as the text then gets past the parser."""
    tokens = list(_TOKEN.finditer(line.partition(b", !")[0] if chance.random() < 0.9 else line))
    if not tokens:
        return line
    old = chance.choice(tokens)
    others = _TOKEN.findall(b" ".join(chance.choices(lines, k=8)))
    alike = [each for each in others if _kind(each) == _kind(old[0])]
    alike = {"number": _NUMBERS, "type": _TYPES}.get(_kind(old[0]), alike)
    new = chance.choice(alike if alike and chance.random() < 0.85 else [b"", *others])
    return line[: old.start()] + new + line[old.end() :]


def damaged(text, chance):
    kind = chance.random()
    if kind < 0.03:
        return text[: chance.randrange(len(text))]
    if kind < 0.04:
        return chance.randbytes(chance.randrange(300))
    if kind < 0.06:
        return b" ".join(chance.choices([*_TOKEN.findall(text[:9000]), *[b"\n"] * 99], k=300))
    lines = text.split(b"\n")
    code = [i for i, line in enumerate(lines) if line and not line.startswith((b"!", b"attr"))]
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at = chance.choice(code if chance.random() < 0.95 else range(len(lines)))
        line, other, kind = lines[at], chance.choice(code), chance.random()
        cut = chance.randrange(len(line) + 1)
        if kind < 0.7:
            lines[at] = _with_other_token(line, [lines[i] for i in code], chance)
        elif kind < 0.8:
            lines[at], lines[other] = lines[other], line
        else:
            repeated = chance.choice((b"[1 x ", b"{", b"(", b"!")) * 5000
            inserted = line[:cut] + chance.choice((chance.randbytes(2), repeated)) + line[cut:]
            lines[at] = chance.choice(
                (b"", line[:cut], lines[other], line + b"\n" + line, inserted)
            )
    return b"\n".join(lines)


def work(first, end):
    """Prints each seed, and then what came of it."""
    from ferrule import _compiler

    samples = _samples()
    for seed in range(first, end):
        print(seed, end=" ", flush=True)
        chance = random.Random(seed)
        text, request = chance.choice(samples)
        text = damaged(text, chance)
        signal.alarm(_SECONDS_FOR_A_TEXT)
        try:
            print("compiled" if _compiler.compile(text, request).code else "gave no code")
        except _compiler.Refusal as refusal:
            print("refused" if refusal.args[0] else "gave no cause")
        except Exception as error:
            print(f"raised {error!r}")


def run(first, end):
    """From each seed to "compiled", "refused", or what went wrong."""
    code = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from compiler.fuzzing import texts
        texts.work(*map(int, sys.argv[1:]))
    """
    outcomes = {}
    while first < end:
        done = run_python(code, first, end, check=False, timeout=240 + end - first, memory=4 << 30)
        assert done.stdout, done.stderr
        for line in done.stdout.splitlines():
            seed, _, outcome = line.partition(" ")
            outcomes[int(seed)] = outcome or f"ended its process with status {done.returncode}"
        first = max(outcomes) + 1
    return outcomes


if __name__ == "__main__":
    found = run(*map(int, sys.argv[1:3]))
    faults = {seed: each for seed, each in found.items() if each not in ("compiled", "refused")}
    for seed, fault in faults.items():
        print(f"seed {seed}: {fault}")
    compiled = list(found.values()).count("compiled")
    print(f"{len(found)} texts: {compiled} compiled, {len(faults)} faults, and the rest refused")
    sys.exit(bool(faults))
