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
        super().__init__(workers or len(os.sched_getaffinity(0)))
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


class _Scopes(threading.local):
    """Between `open` and `close`, `start` does not wait for its work."""

    pools: tuple[Pool, ...] = ()

    def open(self) -> None:
        self.pools += (Pool(),)

    def start(self, work: Callable[[], Any]) -> Future[Any]:
        # Python starts no threads once its main one has ended.
        if self.pools and threading.main_thread().is_alive():
            return self.pools[-1].submit(work)
        done = Future[Any]()
        done.set_result(work())
        return done

    def close(self) -> None:
        """Raises the error of the first work that failed."""
        self.pools, pool = self.pools[:-1], self.pools[-1]
        with pool:
            if not isinstance(sys.exception(), KeyboardInterrupt):
                wait(pool.futures)
                for future in pool.futures:
                    future.result()


scopes = _Scopes()
