"""The CUDA graphs of one `jax_callable`. Every method needs the call's device and stream to be
Warp's defaults, and so holds that device's lock."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence, Set
from contextlib import suppress
from typing import Any

import warp as wp

from ferrule.warp._interface import Array

Work = Callable[[Sequence[Any]], None]


class Graphs:
    def __init__(
        self, params: Sequence[Array], stage_in: Set[str] | None, stage_out: Set[str] | None
    ) -> None:
        self.limit: int | None = None
        self.by_address: OrderedDict[Hashable, Any] = OrderedDict()
        self._staged: dict[Hashable, tuple[Any, list[Any]]] = {}  # A graph, and its arrays.
        self._recorded_by_xla: dict[Hashable, Any] = {}
        self._arguments = [p.role.is_argument for p in params]
        self._copied_in = [
            p.role.is_argument and (not stage_in or p.name in stage_in) for p in params
        ]
        self._copied_out = [
            p.role.is_result and (not stage_out or p.name in stage_out) for p in params
        ]
        # Whether a staged graph copies some argument only at its first call.
        self.keeps_arguments = self._copied_in != self._arguments

    def trim(self) -> None:
        with suppress(KeyError):  # A call on another device emptied it meanwhile.
            while self.limit is not None and len(self.by_address) > self.limit:
                self.by_address.popitem(last=False)

    def join_capture(self, key: Hashable, work: Work, arrays: Sequence[Any]) -> None:
        """Adds `work` to the graph that XLA is recording."""
        # It keeps the modules loaded that the graph's kernels come from.
        self._recorded_by_xla[key] = _capture(work, arrays, external=True)

    def replay(self, key: Hashable, work: Work, arrays: Sequence[Any]) -> None:
        """Launches the graph that was captured for these addresses."""
        key = (key, *(array.ptr for array in arrays))
        graph = self.by_address.pop(key, None) or _capture(work, arrays)
        wp.capture_launch(graph)
        self.by_address[key] = graph
        self.trim()

    def replay_staged(
        self, key: Hashable, owner: Hashable | None, work: Work, arrays: Sequence[Any]
    ) -> None:
        """Launches a graph that works on arrays of its own, whatever XLA's addresses are.

        Only an `owner` gets back the arguments that it left there. All others share a graph, and
        so copy every argument.
        """
        graph, own = self._staged.get((key, owner), (None, []))
        if graph is None:
            own = [wp.clone(array) for array in arrays]
            graph = _capture(work, own)
            self._staged[key, owner] = graph, own
        else:
            _copy(own, arrays, self._arguments if owner is None else self._copied_in)
            for array, is_argument in zip(own, self._arguments, strict=True):
                if not is_argument and array.size:
                    array.zero_()
        wp.capture_launch(graph)
        _copy(arrays, own, self._copied_out)


def _capture(work: Work, arrays: Sequence[Any], external: bool = False) -> Any:
    with wp.ScopedCapture(external=external) as capture:
        work(arrays)
    return capture.graph


def _copy(targets: Sequence[Any], sources: Sequence[Any], chosen: Sequence[bool]) -> None:
    for target, source, wanted in zip(targets, sources, chosen, strict=True):
        if wanted and source.size:
            wp.copy(target, source)
