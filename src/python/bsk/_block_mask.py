"""FlexAttention's BlockMask as arguments of bsk.attention."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._layout import Layout
from ._library import Error
from ._sparse import Sparse

_CHUNK_ELEMENTS = 1 << 24  # bounds the memory that the mask function's intermediates take


def _listed(counts: Tensor, columns: Tensor, width: int) -> Tensor:
    """A truth value for each block, from lists of block columns."""
    is_read = torch.arange(columns.shape[-1], device=columns.device) < counts[..., None]
    mask = torch.zeros(*columns.shape[:-1], width + 1, dtype=torch.bool, device=columns.device)
    return mask.scatter_(-1, torch.where(is_read, columns, width).long(), True)[..., :width]


def _evaluate(
    function: Callable[..., Tensor], b: Tensor, h: Tensor, q: Tensor, k: Tensor
) -> Tensor:
    """What a mask function shows in each block, whose queries and keys are the rows of q and k."""
    over_keys = torch.vmap(function, (None, None, None, 0))
    over_blocks = torch.vmap(torch.vmap(over_keys, (None, None, 0, None)))
    step = max(_CHUNK_ELEMENTS // (q.shape[1] * k.shape[1]), 1)
    chunks = zip(*(index.split(step) for index in (b, h, q, k)), strict=True)
    return torch.cat([over_blocks(*chunk) for chunk in chunks]).bool()


def _tokens(blocks: Tensor, side: int, count: int) -> Tensor:
    """Each block's tokens. The padding repeats the last, since the function may index by them."""
    return (blocks[:, None] * side + torch.arange(side, device=blocks.device)).clamp(max=count - 1)


def from_block_mask(block_mask: Any, batch: int, heads: int) -> dict[str, Any]:
    """Keywords with which `attention` equals flex_attention, for q of that batch and heads.

    The mask function is evaluated now, in the partial blocks. Unless it is causal or hides nothing
    there, the result has a sparse `hidden`. That needs square blocks, and a function that is the
    same along a level which the BlockMask broadcasts.
    """
    (queries, keys), (height, width) = block_mask.seq_lengths, block_mask.BLOCK_SIZE
    block_cols = -(-keys // width)
    partial = _listed(block_mask.kv_num_blocks, block_mask.kv_indices, block_cols)
    whole = torch.zeros_like(partial)
    if block_mask.full_kv_num_blocks is not None:
        whole = _listed(block_mask.full_kv_num_blocks, block_mask.full_kv_indices, block_cols)
    shape = (*partial.shape[:-2], queries, keys)
    if len(shape) != 4 or shape[0] not in (1, batch) or shape[1] not in (1, heads):
        raise Error(f"block_mask is {shape}; it must have a batch of 1 or {batch}, by 1 or {heads}")
    options: dict[str, Any] = {"pattern": Layout.from_mask(partial | whole, (height, width), shape)}
    if not partial.any():
        return options

    b, h, rows, cols = partial.nonzero().unbind(1)
    q, k = _tokens(rows, height, queries), _tokens(cols, width, keys)
    seen = _evaluate(block_mask.mask_mod, b, h, q, k)
    for entry in range(batch // shape[0]):
        for head in range(heads // shape[1]):
            if (entry or head) and not seen.equal(
                _evaluate(block_mask.mask_mod, b + entry, h + head, q, k)
            ):
                raise Error(
                    f"mask_mod differs at batch entry {entry} and head {head}, but block_mask has "
                    "one pattern for them; create it with B and H"
                )
    if seen.all():
        return options

    rows, cols = whole.nonzero()[:, 2:].unbind(1)
    none_ahead = (_tokens(cols, width, keys)[:, -1] <= rows * height).all()
    if none_ahead and seen.equal(k[:, None, :] <= q[:, :, None]):
        return options | {"causal": True}
    if height != width:
        raise Error(
            f"mask_mod is not causal, and hides parts of blocks of {height} x {width}; only square "
            "blocks can have a mask"
        )
    return options | {"hidden": Sparse(~seen, Layout.from_mask(partial, width, shape))}
