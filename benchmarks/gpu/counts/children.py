"""Calls a function in a new process, which may crash or hang without ending the run."""

import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

_SECONDS = 900

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Failure:
    cause: str


def attempt(function: Callable[..., _Result], *arguments: Any) -> _Result | Failure:
    try:
        return function(*arguments)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {str(error).strip()}")


def call(function: Callable[..., _Result], *arguments: Any) -> _Result | Failure:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(sender, function, *arguments), daemon=True)
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(_SECONDS) else Failure(f"over {_SECONDS} s")
    except EOFError:
        child.join()
        return Failure(f"its process ended with status {child.exitcode}")
    finally:
        child.kill()
        child.join()


def _answer(sender: Connection, function: Callable[..., Any], *arguments: Any) -> None:
    sender.send(attempt(function, *arguments))
