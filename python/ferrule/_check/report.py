"""What `ferrule.check` returns."""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A fault: what was seen, why it breaks under XLA, and what to change.

    `target` is the FFI target, or the name of a Ferrule op. `where` is the `file:line` of the call
    in Python, if that is known.
    """

    __module__ = "ferrule"

    kind: str
    target: str
    message: str
    where: str = ""

    def __str__(self) -> str:
        return _entry(f"{self.kind}: {self.target}", self.where, self.message)


@dataclass(frozen=True)
class Unchecked:
    """Something that could not be examined, and why."""

    __module__ = "ferrule"

    target: str
    reason: str
    where: str = ""

    def __str__(self) -> str:
        return _entry(f"unchecked: {self.target}", self.where, self.reason)


@dataclass(frozen=True, repr=False)
class Report:
    """The verdict of `ferrule.check`. `targets` names the FFI targets that ran."""

    __module__ = "ferrule"

    findings: list[Finding]
    unchecked: list[Unchecked]
    targets: list[str]

    @property
    def ok(self) -> bool:
        """Whether nothing was found and nothing was left unexamined."""
        return not self.findings and not self.unchecked

    def assert_ok(self) -> None:
        """Raises `AssertionError` with the whole report unless it is `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        # Otherwise `assert ferrule.check(...)` would pass whatever was found.
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            examined = f"examined {', '.join(self.targets)}" if self.targets else "no FFI calls"
            return f"ferrule.check: ok ({examined})"
        count = len(self.findings)
        heading = f"ferrule.check: {count or 'no'} finding{'' if count == 1 else 's'}"
        if self.unchecked:
            heading += f", {len(self.unchecked)} unchecked"
        return "\n\n".join([heading, *map(str, self.findings), *map(str, self.unchecked)])


def _entry(heading: str, where: str, text: str) -> str:
    lines = [f"{heading}, called at {where}" if where else heading]
    wrapper = textwrap.TextWrapper(96, "  ", "    ", break_long_words=False, break_on_hyphens=False)
    lines += (line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph))
    return "\n".join(lines)
