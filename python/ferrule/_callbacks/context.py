"""What a callback learns about the place where it runs."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Context:
    """The `ctx` of a callback."""

    platform: Literal["cpu", "cuda"]
    device: int  # The device's ordinal in this process.
    stream: int | None  # XLA's `cudaStream_t` for this call; `None` on the CPU.

    def __cuda_stream__(self) -> tuple[int, int]:
        """CUDA's stream protocol: libraries that know it take `ctx` as a stream."""
        if self.stream is None:
            raise TypeError("this call runs on the CPU and has no stream; check ctx.platform")
        return 0, self.stream
