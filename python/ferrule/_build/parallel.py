"""Runs builds side by side."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from ferrule._build import process


class Pool(ThreadPoolExecutor):
    """Leaving it before its work is done, as by an exception, stops every compiler."""

    def __init__(self, workers: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        super().__init__(workers or cores)
        self.futures: list[Future[Any]] = []

    def submit(self, work: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        self.futures.append(super().submit(work, *args, **keywords))
        return self.futures[-1]

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        # A build whose compiler is stopped may start another.
        while running := [future for future in self.futures if not future.done()]:
            process.stop_all()
            wait(running, timeout=0.05)
