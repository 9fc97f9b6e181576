"""Attention and experts over several ranks, on torch.distributed's all-to-all."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _attention, _experts
from ._gather import gather
from ._library import Error
from ._sparse import Matrix, Pattern

__all__ = ["attention", "experts"]


class _AllToAll(torch.autograd.Function):
    """Sends rows by `sent`, and receives them by `received`. The gradient takes the way back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, sent: list[int], received: list[int], group: Any) -> Tensor:
        ctx.back = received, sent, group
        out = x.new_empty(sum(received), *x.shape[1:])
        dist.all_to_all_single(out, x.contiguous(), received, sent, group)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return _AllToAll.apply(d_out, *ctx.back), None, None, None


def _exchange(parts: Tensor, group: Any) -> Tensor:
    """Sends parts[r] to rank r."""
    ones = [1] * len(parts)
    return _AllToAll.apply(parts, ones, ones, group)


def attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: Pattern, *, group: Any = None, **options: Any
) -> Tensor:
    """bsk.attention over a sequence of which each rank holds an equal part, in the ranks' order.

    The ranks trade their tokens for a share of the heads, and back, as in DeepSpeed-Ulysses. So
    their work is even whatever the pattern. The pattern and the options describe the whole
    sequence and, where they have heads, this rank's share of them.
    """
    ranks = dist.get_world_size(group)
    for name, x in ("q", q), ("k", k), ("v", v):
        if x.ndim != 4 or x.shape[1] % ranks:
            raise Error(
                f"{name} has the shape {tuple(x.shape)}; it must be (batch, heads, tokens, size), "
                f"with heads that divide among {ranks} ranks"
            )
    if options.get("return_lse") or options.get("page_table") is not None:
        raise Error("return_lse or page_table is given; a split sequence takes neither")

    def own_heads(x: Tensor) -> Tensor:
        parts = x.unflatten(1, (ranks, -1)).permute(1, 3, 0, 2, 4)  # rank, token, batch, head
        return _exchange(parts, group).flatten(0, 1).permute(1, 2, 0, 3)

    out = _attention.attention(own_heads(q), own_heads(k), own_heads(v), pattern, **options)
    parts = out.unflatten(2, (ranks, -1)).permute(2, 3, 0, 1, 4)
    return _exchange(parts, group).permute(2, 0, 3, 1, 4).flatten(1, 2)


def experts(
    x: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    up: Matrix,
    down: Matrix,
    *,
    activation: str = "swiglu",
    group: Any = None,
) -> Tensor:
    """bsk.experts for this rank's tokens, where each rank holds an equal share of the experts.

    The ids count over all ranks, in their order. The host waits once, for the numbers of rows to
    exchange, so a CUDA graph cannot hold this.
    """
    if x.ndim != 2 or x.shape[:1] != ids.shape[:1]:
        raise Error(f"x is {tuple(x.shape)} and ids {tuple(ids.shape)}; each has a row per token")
    ranks, own = dist.get_world_size(group), up.shape[0]
    offsets, rows, sources = _experts.route(ids, ranks * own)
    leaving = offsets.diff().view(ranks, own)
    arriving = _exchange(leaving, group)
    sent, received = torch.stack([leaving, arriving]).sum(2).tolist()

    picked = gather(x, 0, sources[: sum(sent), None].expand(-1, x.shape[1]))
    tokens = _AllToAll.apply(picked, sent, received, group)
    own_ids = torch.arange(own, device=x.device).repeat(ranks)
    own_ids = own_ids.repeat_interleave(arriving.flatten(), output_size=sum(received))
    results = _experts.experts(tokens, own_ids[:, None], None, up, down, activation=activation)
    return _experts.combine(_AllToAll.apply(results, received, sent, group), rows, weights)
