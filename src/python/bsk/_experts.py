"""A mixture-of-experts layer: routing, two grouped products and combining."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._array import Array, extents_of, transposed
from ._grouped import _grouped_matmul, _grouped_outer, input_gradient
from ._launch import Call
from ._library import Error
from ._operator import Gradients, Operator, composite, operator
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


def _uncombine(
    call: Any, d_out: Tensor, combined: Tensor, zeroed: bool
) -> tuple[Tensor, Tensor | None]:
    read = combined if "weights" in call.needs else None
    count = combined.shape[0]
    d_in, d_weights = _combine_backward(d_out, read, call.rows, call.weights, count, zeroed)
    return d_in, d_weights


@_combine.backward
def _combine_gradients(call: Any, d_out: Tensor) -> Gradients:
    d_in, d_weights = _uncombine(call, d_out, call.in_, zeroed=True)
    return {"in_": d_in, "weights": d_weights}


def _expert_count(shape: torch.Size, storage: str) -> int:
    extents = extents_of(shape, storage)
    if len(extents) != 3:
        raise Error(f"up has the shape {extents}; it must be (experts, width, hidden)")
    return extents[0]


@composite("y offsets rows sources gates? middle results", casts="x up down", unsaved="y")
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
    step: Callable[[Operator], Callable[..., Any]],
) -> tuple[Tensor | None, ...]:
    if x.shape[:1] != ids.shape[:1]:
        raise Error(f"x is {tuple(x.shape)} and ids {tuple(ids.shape)}; each has a row per token")
    offsets, rows, sources = step(_route)(ids, _expert_count(up.shape, up_storage))
    plain = None, False, None, None, None, None
    weight = up, transposed(up_storage), up_topology
    product = step(_grouped_matmul)
    middle, gates = product(x, *weight, offsets, sources, activation, keeps_gates, *plain)
    weight = down, transposed(down_storage), down_topology
    results, _ = product(middle, *weight, offsets, None, "none", False, *plain)
    return step(_combine)(results, rows, weights), offsets, rows, sources, gates, middle, results


@_experts.backward
def _experts_gradients(call: Any, d_y: Tensor, *_: Tensor | None) -> Gradients:
    up = call.up, call.up_storage, call.up_topology
    down = call.down, call.down_storage, call.down_topology
    d_results, d_weights = _uncombine(call, d_y, call.results, zeroed=False)
    gradients: Gradients = {"weights": d_weights}
    if "down" in call.needs:
        gradients["down"] = _grouped_outer(d_results, call.middle, call.offsets, None, *down[1:])
    if call.needs & {"x", "up"}:
        d_gates = input_gradient(d_results, down, call.offsets, call.activation, call.gates)
        if "up" in call.needs:
            gradients["up"] = _grouped_outer(d_gates, call.x, call.offsets, call.sources, *up[1:])
        if "x" in call.needs:
            gradients["x"] = _combine(input_gradient(d_gates, up, call.offsets), call.rows, None)
    return gradients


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
