"""Gather and scatter between dense and sparse matrices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ._array import Array, extents_of, layout_of, require_topology
from ._launch import Call
from ._library import Error, choice, lib
from ._operator import Gradients, operator
from ._sparse import Pattern, Sparse, like, parts, pattern_parts, wrap


def _axis(dim: int, rank: int) -> Any:
    if not -rank <= dim < rank:
        raise Error(f"dim is {dim}, but the matrices have {rank} dimensions")
    axes = [lib.BSK_AXIS_BATCH, lib.BSK_AXIS_HEAD][: rank - 2]
    return [*axes, lib.BSK_AXIS_ROW, lib.BSK_AXIS_COL][dim]


def _collapsed(index: Array) -> Array:
    """An expanded index with extents of 1 instead, which lets the library move whole rows."""
    if layout_of(index.storage) or not index.strides or 0 in index.shape:
        return index
    pairs = zip(index.shape, index.strides, strict=True)
    short = replace(index, shape=tuple(extent if stride else 1 for extent, stride in pairs))
    return short if short.is_describable else index


def _read_index(index: Array, storage: str, topology: Array | None, other: Array) -> Array:
    index = index.read_as("index", storage, topology)
    if len(index.extents) != len(other.extents):
        raise Error(f"index is {index.extents} and x is {other.extents}; they need one rank")
    return index


@operator("out", unsaved="in_ out")
def _gather(
    in_: Array,
    in_storage: str,
    in_topology: Array | None,
    index: Array,
    index_storage: str,
    out_storage: str,
    out_topology: Array | None,
    dim: int,
) -> Call:
    in_ = in_.read_as("x", in_storage, in_topology)
    index = _read_index(index, index_storage, out_topology, in_)
    require_topology("the result", out_storage, out_topology)
    out = Array.holding(index.extents, in_.dtype, out_storage)
    axis = _axis(dim, len(in_.extents))
    params = {"in": in_, "index": _collapsed(index), "out": out, "axis": axis}
    return Call("gather", params, {"out": out})


@operator("out")
def _scatter(
    in_: Array,
    in_storage: str,
    in_topology: Array | None,
    index: Array,
    index_storage: str,
    out_storage: str,
    out_topology: Array | None,
    dim: int,
    batch: int,
    heads: int,
    rows: int,
    cols: int,
    reduction: str,
) -> Call:
    in_ = in_.read_as("x", in_storage, in_topology)
    index = _read_index(index, index_storage, in_topology, in_)
    if index.extents != in_.extents:
        raise Error(f"index is {index.extents} and x is {in_.extents}; they must be equal")
    require_topology("the result", out_storage, out_topology)
    rank = len(in_.extents)
    if rank != 2 + (batch >= 0) + (heads >= 0):
        raise Error(f"x is {in_.extents}; shape must have as many dimensions")
    out = Array.holding((*(batch, heads)[: rank - 2], rows, cols), in_.dtype, out_storage)
    params = {
        "in": in_,
        "index": _collapsed(index),
        "out": out,
        "axis": _axis(dim, rank),
        "reduction": choice("reduction", reduction, ("none", "sum", "max")),
    }
    return Call("scatter", params, {"out": out})


def _four(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The batch, the heads, the rows and the columns, with -1 for a level that is left out."""
    return (*(*shape[:-2], -1, -1)[:2], *shape[-2:])


@_gather.backward
def _gather_gradient(call: Any, d_out: Tensor) -> Gradients:
    listed = d_out, call.out_storage, call.out_topology, call.index, call.index_storage
    extents = _four(extents_of(call.in_.shape, call.in_storage))
    d_in = _scatter(*listed, call.in_storage, call.in_topology, call.dim, *extents, "sum")
    return {"in_": d_in}


@_scatter.backward
def _scatter_gradient(call: Any, d_out: Tensor) -> Gradients:
    index = call.index, call.index_storage
    listed, addressed = (call.in_storage, call.in_topology), (call.out_storage, call.out_topology)

    def picked(values: Tensor) -> Tensor:
        return _gather(values, *addressed, *index, *listed, call.dim)

    if call.reduction != "max":
        return {"in_": picked(d_out)}
    # Equal maxima share the gradient, as in torch.scatter_reduce.
    wins = call.in_ == picked(call.out)
    extents = call.batch, call.heads, call.rows, call.cols
    ties = _scatter(wins.float(), *listed, *index, *addressed, call.dim, *extents, "sum")
    return {"in_": torch.where(wins, picked((d_out / ties).to(d_out.dtype)), 0)}


def gather(x: Tensor | Sparse, dim: int, index: Tensor | Sparse) -> Tensor | Sparse:
    """torch.gather, in the pattern of `index`. Absent blocks and indices out of range read as 0."""
    indices, storage, topology = parts(index)
    return like(index, _gather(*parts(x), indices, storage, storage, topology, dim))


def scatter(
    x: Tensor | Sparse,
    dim: int,
    index: Tensor | Sparse,
    shape: tuple[int, ...],
    pattern: Pattern | None = None,
    *,
    reduction: str = "sum",
) -> Tensor | Sparse:
    """Sends each element of x to its index along `dim`, in a new matrix of `shape`.

    The reduction is "sum", "max", or "none" to overwrite. Places that no index reaches are 0, and
    an index that is out of range or outside `pattern` drops its element.
    """
    indices, storage, _ = parts(index)
    if not 2 <= len(shape) <= 4:
        raise Error(f"shape is {tuple(shape)}; it must have from 2 to 4 dimensions")
    rest = *pattern_parts(pattern), dim, *_four(shape), reduction
    return wrap(_scatter(*parts(x), indices, storage, *rest), pattern)
