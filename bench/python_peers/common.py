"""What the peers share: a case as bsk-bench ran it, and the timer."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "i8": torch.int8,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}
SAMPLES = 15
FLUSH_BYTES = 256 << 20


@dataclass(frozen=True)
class Case:
    """The fields of bsk-bench's JSON that describe the problem."""

    name: str
    rows: int
    cols: int
    n: int
    batch: int
    block: int
    type: str
    pattern_dir: Path

    def mask(self, suffix: str = "") -> torch.Tensor:
        """The block mask that bsk ran on, as [pattern, block row, block column]."""
        data = bytearray((self.pattern_dir / f"{self.name}{suffix}.mask").read_bytes())
        shape = (-1, -(-self.rows // self.block), -(-self.cols // self.block))
        return torch.frombuffer(data, dtype=torch.uint8).reshape(shape).bool().cuda()

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(*shape, device="cuda").to(TYPES[self.type])


# A peer prepares its tables and settings, then returns its time in milliseconds.
Peer = Callable[[Case], float]


def median_ms(call: Callable[[], object]) -> float:
    """Times as bsk-bench does. Python launches slowly, so more work is queued to hide that."""
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    torch.cuda.synchronize()
    time.sleep(0.05)
    samples: list[float] = []
    for _ in range(SAMPLES):
        for _ in range(12):
            flush.zero_()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop))
    return statistics.median(samples)
