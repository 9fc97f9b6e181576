"""Peers of the attention cases."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import torch

from .common import Case, Peer, median_ms

WINDOW = 1024

Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def time_pass(case: Case, attention: Attention) -> float:
    backward = case.name.endswith("-bwd")
    q, k, v = (
        case.normal(1, case.batch, tokens, case.n).requires_grad_(backward)
        for tokens in (case.rows, case.cols, case.cols)
    )
    if not backward:
        return median_ms(lambda: attention(q, k, v))
    out = attention(q, k, v)
    d_out = torch.randn_like(out)
    return median_ms(lambda: torch.autograd.grad(out, (q, k, v), d_out, retain_graph=True))


def flex(case: Case) -> float:
    """FlexAttention, autotuned. It is told which blocks are full, so that those skip the mask."""
    from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

    if case.name.startswith("attn-b"):
        stored = case.mask()[None]
        counts = stored.sum(dim=-1, dtype=torch.int32)
        columns = stored.int().argsort(dim=-1, descending=True, stable=True).int()
        block_mask = BlockMask.from_kv_blocks(
            torch.zeros_like(counts),
            torch.zeros_like(columns),
            counts,
            columns,
            BLOCK_SIZE=case.block,
            seq_lengths=(case.rows, case.cols),
        )
    else:
        reach = WINDOW if "window" in case.name else case.rows

        def sees(
            _batch: torch.Tensor, _head: torch.Tensor, query: torch.Tensor, key: torch.Tensor
        ) -> torch.Tensor:
            return (key <= query) & (query - key < reach)

        block_mask = create_block_mask(
            sees, None, None, case.rows, case.cols, device="cuda", BLOCK_SIZE=case.block
        )

    # Its tiles must divide the block, which its own choices do only from 128 on.
    tiles = ("BLOCK_M", "BLOCK_N", "BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2")
    options = dict.fromkeys(tiles, case.block) if case.block < 128 else None
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, mode="max-autotune-no-cudagraphs", dynamic=False)
    return time_pass(case, partial(compiled, block_mask=block_mask, kernel_options=options))


def cudnn(case: Case) -> float:
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return time_pass(case, partial(scaled_dot_product_attention, is_causal=True))


def peers(case: Case) -> dict[str, Peer]:
    if case.name.startswith("attn-causal"):
        return {"flex": flex, "cudnn": cudnn}
    return {"flex": flex} if re.match(r"attn-(b\d+-|window)", case.name) else {}
