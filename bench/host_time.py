#!/usr/bin/env python3
"""Times eager calls of the Python package on the host, with problems too small to hold it up.

"Added" is the same call with the library's run left out: what Python and PyTorch cost.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import bsk
import torch
import torch.nn.functional as F
from bsk import _launch


class WithoutRun(_launch._Launch):
    def __init__(self, call: _launch.Call, arguments: dict[str, Any], device: torch.device) -> None:
        super().__init__(call, arguments, device)
        self.function = lambda plan, args, stream: 0


def microseconds(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(50):  # too few to fill the queue of launches
            call()
        samples.append((time.perf_counter() - start) / 50 * 1e6)
    return statistics.median(samples)


def main() -> None:
    torch.set_default_dtype(torch.bfloat16)

    def leaf(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", requires_grad=True)

    x, q, up, down = leaf(128, 128), leaf(1, 2, 128, 64), leaf(4, 256, 128), leaf(4, 128, 128)
    ids, weights = torch.randint(4, (128, 2), device="cuda"), leaf(128, 2)
    dense, layout = torch.nn.Linear(128, 128, device="cuda"), bsk.Layout.causal((128, 128), 64)
    layer, blocks = bsk.SparseLinear.from_dense(dense, layout=layout), bsk.pack(x, layout)
    calls: dict[str, Callable[[], object]] = {
        "`SparseLinear`": lambda: layer(x),
        "`matmul`": lambda: bsk.matmul(blocks, x),
        "`attention`": lambda: bsk.attention(q, q, q, layout, causal=True),
        "`softmax`": lambda: bsk.softmax(blocks),
        "`experts`, four runs": lambda: bsk.experts(x, ids, weights, up, down),
        "PyTorch's `Linear`": lambda: dense(x),
        "PyTorch's attention": lambda: F.scaled_dot_product_attention(q, q, q, is_causal=True),
    }

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, microseconds\n")
    print("| Call | Whole | Added | Whole, with gradients | Added |\n|---|---|---|---|---|")
    for name, call in calls.items():
        cells = []
        for has_gradients in False, True:
            for launch in _launch._Launch, WithoutRun:
                bsk.clear_plans()
                with (
                    torch.set_grad_enabled(has_gradients),
                    mock.patch.object(_launch, "_Launch", launch),
                ):
                    taken = microseconds(call)
                cells.append(f"{taken:.0f}" if launch is not WithoutRun or bsk.plan_count() else "")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
