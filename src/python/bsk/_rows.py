"""Softmax, sums and maxima along rows."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._array import Array, extents_of, require_topology
from ._launch import Call
from ._library import choice, lib
from ._operator import Gradients, operator
from ._sparse import Sparse, like, parts


@operator("y", unsaved="x")
def _softmax(
    x: Array, storage: str, topology: Array | None, scale: float, causal: bool, diagonal: int
) -> Call:
    x = x.read_as("x", storage, topology)
    params = {"x": x, "y": x.like(), "mask": causal, "diagonal": diagonal}
    return Call("softmax", params, {"y": x.like()}, {"scale": scale})


@operator("dx")
def _softmax_backward(
    y: Array,
    dy: Array,
    storage: str,
    topology: Array | None,
    scale: float,
    causal: bool,
    diagonal: int,
) -> Call:
    dx = y.read_as("y", storage, topology).like()
    dy.require("dy", y.dtype, y.shape)
    params = {"x": dx, "y": dx, "mask": causal, "diagonal": diagonal}
    return Call("softmax_backward", params, {"dx": dx}, {"scale": scale}, planner="softmax")


@_softmax.backward
def _softmax_gradient(call: Any, dy: Tensor) -> Gradients:
    rest = call.storage, call.topology, call.scale, call.causal, call.diagonal
    return {"x": _softmax_backward(call.y, dy, *rest)}


@operator("out", unsaved="out")
def _reduce(
    in_: Array, storage: str, topology: Array | None, reduction: str, dtype: torch.dtype | None
) -> Call:
    in_ = in_.read_as("x", storage, topology, may_turn=True)
    out = Array((*in_.extents[:-1], 1), dtype or in_.dtype)
    params = {"in": in_, "out": out, "reduction": choice("reduction", reduction, ("sum", "max"))}
    return Call("reduce", params, {"out": out})


@operator("out", unsaved="a b out")
def _fill_rows(a: Array, b: Array, storage: str, topology: Array | None, cols: int) -> Call:
    """a + b in a storage's blocks, where a has a value for each row and b is one value."""
    require_topology("the result", storage, topology)
    out = Array.holding((*a.shape[:-1], cols), b.dtype, storage)
    params = {"a": a.read_as("a"), "b": b.read_as("b"), "out": out, "arithmetic": lib.BSK_ADD}
    return Call("elementwise", params, {"out": out})


@_reduce.backward
def _reduce_gradient(call: Any, d_out: Tensor) -> Gradients:
    x, where = call.in_, (call.storage, call.topology)
    cols = extents_of(x.shape, call.storage)[-1]

    def spread(column: Tensor) -> Tensor:
        return _fill_rows(column, x.new_zeros(1, 1), *where, cols)

    if call.reduction == "sum":
        return {"in_": spread(d_out)}
    # Equal maxima share the gradient, as in torch.amax. The result may have been rounded.
    wins = x == spread(_reduce(x.detach(), *where, "max", None))
    ties = _reduce(wins.to(x.dtype), *where, "sum", torch.float32)
    return {"in_": torch.where(wins, spread(d_out / ties), 0)}


def softmax(
    x: Tensor | Sparse, *, scale: float = 1.0, causal: bool = False, diagonal: int = 0
) -> Tensor | Sparse:
    """softmax(scale * x) over each row's stored elements.

    With `causal`, row i sees the columns up to i + diagonal.
    """
    return like(x, _softmax(*parts(x), scale, causal, diagonal))


def row_sum(x: Tensor | Sparse, *, dtype: torch.dtype | None = None) -> Tensor:
    """The sum of each row's stored elements, as (..., rows, 1). For columns, pass `x.mT`."""
    return _reduce(*parts(x), "sum", dtype)


def row_max(x: Tensor | Sparse, *, dtype: torch.dtype | None = None) -> Tensor:
    """The maximum of each row's stored elements, as (..., rows, 1); -inf if there is none."""
    return _reduce(*parts(x), "max", dtype)
