"""Checks each program that a suite of tests runs, and gives pytest each distinct fault once."""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import pytest
from jax.extend import core, source_info_util

from ferrule._check.api import check
from ferrule._check.report import Finding, Unchecked
from ferrule._check.session import identity
from ferrule._check.tracing import may_call_out
from ferrule._jax import compat

_FAULT, _UNCHECKED = "ferrule fault ", "ferrule unchecked "


class Suite:
    """What is found travels with a test's report, which may come from another process."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._crashes: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        self._pending: list[tuple[str, str]] = []
        self._entries: dict[str, str] = {}
        compat.before_first_runs(self._look)
        jax.clear_caches()  # What ran during collection has its first run again.

    def _look(self, closed: Any, args: Sequence[Any], name: str) -> None:
        is_new = closed not in self._crashes and may_call_out(closed.jaxpr.eqns)
        if is_new and self._busy.acquire(blocking=False):
            try:
                findings, unchecked = _examine(closed, args, name)
            finally:
                self._busy.release()
            self._pending += [(_FAULT + identity(each), str(each)) for each in findings]
            self._pending += [(_UNCHECKED + each.target, str(each)) for each in unchecked]
            self._crashes[closed] = any(each.kind == "crash" for each in findings)
        if self._crashes.get(closed):
            pytest.fail(f"{name} was not run, as it would end pytest: see below", pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> None:
        item.user_properties += self._pending
        self._pending = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for key, text in report.user_properties:
            if str(key).startswith((_FAULT, _UNCHECKED)):
                self._entries.setdefault(key, f"{text}\n  First seen in {report.nodeid}.\n")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not session.exitstatus and any(key.startswith(_FAULT) for key in self._entries):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        faults = sum(key.startswith(_FAULT) for key in self._entries)
        counts = f"{faults} found, {len(self._entries) - faults} unchecked"
        terminalreporter.section(f"ferrule.check: {counts}")
        for _, text in sorted(self._entries.items()):
            terminalreporter.line(text)


def _examine(closed: Any, args: Sequence[Any], name: str) -> tuple[list[Finding], list[Unchecked]]:
    transforms = str(source_info_util.current_name_stack())  # such as an eager vmap or grad

    def function(*values: Any) -> Any:
        return jax.named_call(core.jaxpr_as_fun(closed), name=transforms or name)(*values)

    function.__name__ = name
    report = check(function, *args)
    if not report.findings or len(closed.jaxpr.eqns) > 1 or len(closed.out_avals) < 2:
        return report.findings, report.unchecked
    # The Python around a lone call may drop a workspace, or a result that is saved for a rule.
    sure = check(lambda *values: function(*values)[0], *args).findings
    doubts = (each for each in report.findings if identity(each) not in map(identity, sure))
    reason = "This is a fault ({0.kind}) only if more than the first result is used. {0.message}"
    return sure, report.unchecked + [Unchecked(f.target, reason.format(f), f.where) for f in doubts]
