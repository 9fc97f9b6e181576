"""Packing, unpacking and transposing."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._array import DENSE, Array, layout_of, require_topology
from ._launch import Call
from ._layout import Layout
from ._library import Error
from ._operator import Gradients, operator
from ._sparse import Pattern, Sparse, parts, pattern_parts


@operator("out", unsaved="in_ out")
def _move(
    in_: Array,
    in_storage: str,
    in_topology: Array | None,
    out_storage: str,
    out_topology: Array | None,
    fill: float,
    dtype: torch.dtype | None,
) -> Call:
    in_ = in_.read_as("x", in_storage, in_topology, may_turn=True)
    require_topology("the result", out_storage, out_topology)
    out = Array.holding(in_.extents, dtype or in_.dtype, out_storage)
    return Call("move", {"in": in_, "out": out}, {"out": out}, {"fill": fill})


@_move.backward
def _move_backward(call: Any, d_out: Tensor) -> Gradients:
    back = call.out_storage, call.out_topology, call.in_storage, call.in_topology
    return {"in_": _move(d_out, *back, 0.0, call.in_.dtype)}


def without_padding(values: Tensor, storage: str, topology: Tensor | None) -> Tensor:
    """Zeros in the padding of edge blocks, where a gradient from PyTorch may have anything."""
    layout = layout_of(storage)
    if layout and (layout.shape[-2] % layout.block[0] or layout.shape[-1] % layout.block[1]):
        return _move(values, storage, topology, storage, topology, 0.0, None)
    return values


def pack(x: Tensor | Sparse, pattern: Pattern, *, dtype: torch.dtype | None = None) -> Sparse:
    """The pattern's blocks of a dense matrix, or of a sparse one with any pattern and block."""
    return Sparse(_move(*parts(x), *pattern_parts(pattern), 0.0, dtype), pattern)


def unpack(x: Sparse, *, fill: float = 0.0, dtype: torch.dtype | None = None) -> Tensor:
    """The dense matrix, with `fill` for the absent blocks."""
    return _move(*parts(x), DENSE, None, fill, dtype)


@torch.compiler.assume_constant_result
def _find_transpose(name: str) -> bool:
    """Runs outside torch.compile's tracing, which cannot follow a call into the library."""
    layout = Layout.named(name)
    if layout.transposed is None:
        layout.transposed = layout.transpose()
    return True


def transpose(x: Sparse) -> Sparse:
    """A copy that stores the transpose. `x.mT` serves every operator without one."""
    if not isinstance(x.pattern, Layout):
        raise Error("x has a topology; pack x.mT into the topology of its transpose instead")
    if x.is_transposed:
        return pack(x.mT, x.pattern)
    _find_transpose(x.pattern.name)
    assert x.pattern.transposed is not None
    return pack(x.mT, x.pattern.transposed)
