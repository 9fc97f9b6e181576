"""Peers of the attention cases."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import torch

from .common import Case, Peer, median_ms

WINDOW = 1024

STORED = re.compile(r"attn-(b\d+-|local)")  # the cases that their block mask describes
CAUSAL = re.compile(r"attn-(causal|h\d|m[hq]a)")

Attention = Callable[..., torch.Tensor]


def is_backward(case: Case) -> bool:
    return case.name.endswith("-bwd")


def inputs(case: Case) -> list[torch.Tensor]:
    """Q, K, V and perhaps a bias, each as [1, head, token, element]."""
    key_heads = 1 if "mqa" in case.name else case.batch
    value_size = case.n * 2 // 3 if "v128" in case.name else case.n
    shapes = [
        (case.batch, case.rows, case.n),
        (key_heads, case.cols, case.n),
        (key_heads, case.cols, value_size),
    ]
    if case.name.startswith("attn-bias"):
        shapes.append((case.batch, case.rows, case.cols))
    return [case.normal(1, *shape) for shape in shapes]


def time_pass(case: Case, attention: Attention) -> float:
    tensors = [tensor.requires_grad_(is_backward(case)) for tensor in inputs(case)]
    if not is_backward(case):
        return median_ms(lambda: attention(*tensors))
    out = attention(*tensors)
    d_out = torch.randn_like(out)
    return median_ms(lambda: torch.autograd.grad(out, tensors, d_out, retain_graph=True))


def block_lists(mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each block row's count and its columns, the stored ones first, for a batch of one."""
    stored = mask[None].contiguous().int()
    columns = stored.argsort(dim=-1, descending=True, stable=True)
    return stored.sum(dim=-1, dtype=torch.int32), columns.int()


def only_full_blocks(mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The lists of partial blocks, which are empty, and those of full ones, which need no mask."""
    counts, columns = block_lists(mask)
    return torch.zeros_like(counts), torch.zeros_like(columns), counts, columns


def flex(case: Case) -> float:
    """FlexAttention, autotuned."""
    from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

    if STORED.match(case.name):
        block_mask = BlockMask.from_kv_blocks(
            *only_full_blocks(case.mask()),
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


def flash_attention_4(case: Case) -> float:
    from flash_attn.cute import flash_attn_func
    from flash_attn.cute.block_sparsity import BlockSparseTensorsTorch

    options: dict[str, object] = {}
    if STORED.match(case.name):
        lists = partial(BlockSparseTensorsTorch, block_size=(case.block, case.block))
        options["block_sparse_tensors"] = lists(*only_full_blocks(case.mask()))
        options["block_sparse_tensors_bwd"] = lists(*only_full_blocks(case.mask().mT))
    elif "window" in case.name:
        options["window_size"] = (WINDOW - 1, 0)
    else:
        options["causal"] = True

    def attention(*tensors: torch.Tensor) -> torch.Tensor:
        out, _lse = flash_attn_func(*(tensor.transpose(1, 2) for tensor in tensors), **options)
        return out

    return time_pass(case, attention)


def cudnn_block_sparse(case: Case) -> float:
    """It has no autograd. Every block row of these cases is as long as the others."""
    import cudnn

    q, k, v = inputs(case)
    counts, columns = block_lists(case.mask())
    columns = columns[..., : int(counts.max())].contiguous()
    options: dict[str, object] = {"sparse_block_size": case.block}
    forward = partial(cudnn.block_sparse_attention_forward, q, k, v, columns, **options)
    if not is_backward(case):
        return median_ms(forward)
    results = forward()
    out, lse = results["o_tensor"], results["lse_tensor"]
    # Only there can it transpose the pattern beforehand, as bsk's plan does.
    if case.block == 64 and torch.cuda.get_device_capability() == (9, 0):
        options["metadata"] = cudnn.block_sparse_attention_backward_metadata(
            columns, seqlen_q=case.rows, seqlen_k=case.cols
        )
    backward = cudnn.block_sparse_attention_backward
    return median_ms(
        partial(backward, torch.randn_like(out), q, k, v, out, lse, columns, **options)
    )


def dense(backend: str, case: Case) -> float:
    """One backend of PyTorch's dense attention. The cases without a bias are causal."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    options = {"is_causal": "bias" not in case.name, "enable_gqa": "mqa" in case.name}
    with sdpa_kernel(getattr(SDPBackend, backend)):
        return time_pass(case, partial(scaled_dot_product_attention, **options))


def peers(case: Case) -> dict[str, Peer]:
    def named(pattern: str) -> bool:
        return bool(re.match(f"attn-({pattern})", case.name))

    stored, causal = bool(STORED.match(case.name)), bool(CAUSAL.match(case.name))
    candidates: dict[str, tuple[Peer, bool]] = {
        "flex": (flex, stored or named("causal|window")),
        "flash-attention-4": (
            flash_attention_4,
            (stored and case.block == 128) or causal or named("window"),
        ),
        "cudnn-block-sparse": (cudnn_block_sparse, stored and case.block in (64, 128)),
        "cudnn": (partial(dense, "CUDNN_ATTENTION"), causal or named("bias")),
        "torch-efficient": (partial(dense, "EFFICIENT_ATTENTION"), named("bias|f32")),
    }
    return {name: peer for name, (peer, applies) in candidates.items() if applies}
