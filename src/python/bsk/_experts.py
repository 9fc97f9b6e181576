"""A mixture-of-experts layer: routing, two grouped products and combining."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._array import Array, Shape, extents_of, transposed
from ._chain import Chain
from ._grouped import _grouped_matmul, _grouped_outer, input_gradient
from ._launch import Call
from ._library import Error
from ._operator import Gradients, composite, operator
from ._sparse import Matrix, parts


def _require_matrices(**arrays: Array | None) -> None:
    for name, array in arrays.items():
        if array and len(array.shape) != 2:
            raise Error(f"{name} has the shape {array.shape}; it must have two dimensions")


@operator("offsets rows sources")
def _route(ids: Array, experts: int) -> Call:
    _require_matrices(ids=ids)
    results: dict[str, Array | None] = {
        "offsets": Array((experts + 1,), torch.int32),
        "rows": Array(ids.shape, torch.int32),
        "sources": Array((ids.shape[0] * ids.shape[1],), torch.int32),
    }
    return Call("route", {"ids": ids, "experts": experts}, results)


@operator("out", unsaved="out")
def _combine(in_: Array, rows: Array, weights: Array | None) -> Call:
    _require_matrices(x=in_, rows=rows, weights=weights)
    out = Array((rows.shape[0], in_.shape[1]), in_.dtype)
    return Call("combine", {"in": in_, "rows": rows, "weights": weights, "out": out}, {"out": out})


@operator("d_in d_weights?")
def _combine_backward(
    d_out: Array, in_: Array | None, rows: Array, weights: Array | None, in_rows: int, zeroed: bool
) -> Call:
    _require_matrices(d_out=d_out, rows=rows, weights=weights)
    d_in = Array((in_rows, d_out.shape[1]), d_out.dtype, is_zeroed=zeroed)
    if in_:
        in_.require("x", d_in.dtype, d_in.shape)
    d_weights = weights and weights.like()
    params = {"in": d_in, "rows": rows, "weights": d_weights, "out": d_out.like()}
    results = {"d_in": d_in, "d_weights": in_ and d_weights}
    return Call("combine_backward", params, results, planner="combine")


@_combine.backward
def _combine_gradients(call: Any, d_out: Tensor) -> Gradients:
    read, count = call.in_ if "weights" in call.needs else None, call.in_.shape[0]
    d_in, d_weights = _combine_backward(d_out, read, call.rows, call.weights, count, True)
    return {"in_": d_in, "weights": d_weights}


def _extents(name: str, weight: Tensor, storage: str) -> Shape:
    extents = extents_of(weight.shape, storage)
    if len(extents) != 3:
        raise Error(f"{name} has the shape {extents}; it must be a matrix for each expert")
    return extents


@composite("y kept", casts="x up down", unsaved="y")
def _experts(
    x: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    up: Tensor,
    up_storage: str,
    up_topology: Tensor | None,
    down: Tensor,
    down_storage: str,
    down_topology: Tensor | None,
    activation: str,
    keeps_gates: bool,
    *,
    chain: Chain,
) -> tuple[Any, ...]:
    if x.shape[:1] != ids.shape[:1]:
        raise Error(f"x is {tuple(x.shape)} and ids {tuple(ids.shape)}; each has a row per token")
    offsets, rows, sources = chain.step(_route)(ids, _extents("up", up, up_storage)[0])
    plain = None, False, None, None, None, None
    weight = up, transposed(up_storage), up_topology
    product = chain.step(_grouped_matmul)
    middle, gates = product(x, *weight, offsets, sources, activation, keeps_gates, *plain)
    weight = down, transposed(down_storage), down_topology
    results, _ = product(middle, *weight, offsets, None, "none", False, *plain)
    y = chain.step(_combine)(results, rows, weights)
    return y, (rows, sources, results, middle, gates, offsets)


@composite("d_x? d_weights? d_up? d_down?")
def _experts_backward(
    d_y: Tensor,
    kept: Tensor,
    x: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    up: Tensor,
    up_storage: str,
    up_topology: Tensor | None,
    down: Tensor,
    down_storage: str,
    down_topology: Tensor | None,
    activation: str,
    keeps_gates: bool,
    needs: str,
    *,
    chain: Chain,
) -> tuple[Tensor | None, ...]:
    experts, up_width, _ = _extents("up", up, up_storage)
    _, hidden, width = _extents("down", down, down_storage)
    count = ids.shape[0] * ids.shape[1]
    widths = (hidden, width, up_width) if keeps_gates else (hidden, width)
    rows, sources, results, middle, *gates, offsets = chain.members(
        "kept",
        kept,
        Array(tuple(ids.shape), torch.int32),
        Array((count,), torch.int32),
        *(Array((count, columns), x.dtype) for columns in widths),
        Array((experts + 1,), torch.int32),
    )

    wanted, step, d_x, d_up, d_down = needs.split(), chain.step, None, None, None
    read = results if "weights" in wanted else None
    d_results, d_weights = step(_combine_backward)(d_y, read, rows, weights, count, False)
    if "down" in wanted:
        d_down = step(_grouped_outer)(d_results, middle, offsets, None, down_storage, down_topology)
    if "x" in wanted or "up" in wanted:
        weight = down, down_storage, down_topology
        saved = gates[0] if gates else None
        d_gates = input_gradient(d_results, weight, offsets, activation, saved, step=step)
    if "up" in wanted:
        d_up = step(_grouped_outer)(d_gates, x, offsets, sources, up_storage, up_topology)
    if "x" in wanted:
        d_rows = input_gradient(d_gates, (up, up_storage, up_topology), offsets, step=step)
        d_x = step(_combine)(d_rows, rows, None)
    return d_x, d_weights, d_up, d_down


@_experts.backward
def _experts_gradients(call: Any, d_y: Tensor, *_: Tensor | None) -> Gradients:
    arguments = (getattr(call, name) for name in _experts.arguments)
    needs = " ".join(sorted(call.needs))
    gradients = _experts_backward(d_y, call.kept, *arguments, needs)
    return dict(zip(("x", "weights", "up", "down"), gradients, strict=True))


def route(ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """Gives each of the (tokens, choices) ids a row, so that an expert's rows are adjacent.

    Returns each expert's offset, each choice's row and each row's token. An id that is no expert
    is dropped: its row is -1.
    """
    offsets, rows, sources = _route(ids, experts)
    return offsets, rows, sources


def combine(x: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """For each token t, the sum of weights[t, j] * x[rows[t, j]]. No row may be named twice."""
    return _combine(x, rows, weights)


def experts(
    x: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    up: Matrix,
    down: Matrix,
    *,
    activation: str = "swiglu",
) -> Tensor:
    """For each token, the sum over its choices of weight * down[id] @ activation(up[id] @ x).

    x is (tokens, hidden), and ids and weights are (tokens, choices). `up` is (experts, width,
    hidden), with twice the rows for a gate, and `down` is (experts, hidden, width). An id of -1
    is dropped.
    """
    keeps_gates = activation != "none" and torch.is_grad_enabled()
    return _experts(x, ids, weights, *parts(up), *parts(down), activation, keeps_gates)[0]
