"""What blocks are chosen by. Neither result has a gradient."""

from __future__ import annotations

import torch
from torch import Tensor

from ._array import Array
from ._launch import Call
from ._library import Error
from ._operator import operator
from ._sparse import Sparse, parts


def _blocks(extent: int, block: int) -> int:
    if block < 1:
        raise Error(f"block is {block}; it must be positive")
    return (extent + block - 1) // block


@operator("out")
def _block_means(in_: Array, block: int) -> Call:
    in_ = in_.read_as("x")
    *batch, rows, cols = in_.extents
    out = Array((*batch, _blocks(rows, block), cols), in_.dtype)
    return Call("block_means", {"in": in_, "out": out, "block": block}, {"out": out})


@operator("out")
def _block_norms(in_: Array, storage: str, topology: Array | None, block: int) -> Call:
    in_ = in_.read_as("x", storage, topology, may_turn=True)
    *batch, rows, cols = in_.extents
    out = Array((*batch, _blocks(rows, block), _blocks(cols, block)), torch.float32)
    return Call("block_norms", {"in": in_, "out": out, "block": block}, {"out": out})


def block_means(x: Tensor, block: int) -> Tensor:
    """The mean of each `block` rows."""
    return _block_means(x.detach(), block)


def block_norms(x: Tensor | Sparse, block: int) -> Tensor:
    """The Frobenius norm of each block, in float32."""
    values, storage, topology = parts(x)
    return _block_norms(values.detach(), storage, topology, block)
