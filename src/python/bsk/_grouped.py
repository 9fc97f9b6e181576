"""Grouped products: ragged groups of tokens, gathered rows, gates and fp8 block scales."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ._array import DENSE, Array, require_topology, transposed
from ._epilogue import ACTIVATIONS, GATES, before_activation, refuse_quantised, result_type, spread
from ._gather import _scatter
from ._launch import Call
from ._library import Error, choice, element_type, lib
from ._operator import Gradients, Step, at_once, operator
from ._sparse import Matrix, Sparse, like, parts
from ._two_four import uncompressed

_FORWARD = (*ACTIVATIONS, *GATES)
_ALL = (*_FORWARD, *(f"{name}_gradient" for name in _FORWARD[1:]))


def _scale_blocks(extent: int) -> int:
    return (extent + 127) // 128


def _token_count(tokens: Array, sources: Array | None) -> int:
    if len(tokens.shape) != 2:
        raise Error(f"x has the shape {tokens.shape}; it must be (tokens, features)")
    if sources is None:
        return tokens.shape[0]
    sources.require("sources", torch.int32, sources.shape[:1] or (1,))
    return sources.shape[0]


@operator("out second_output?", casts="a b", unsaved="bias out")
def _grouped_matmul(
    a: Array,
    b: Array,
    b_storage: str,
    b_topology: Array | None,
    offsets: Array | None,
    sources: Array | None,
    activation: str,
    keeps_input: bool,
    saved_input: Array | None,
    zeroed: bool,
    bias: Array | None,
    a_scale: Array | None,
    b_scale: Array | None,
    dtype: torch.dtype | None,
) -> Call:
    m, b = _token_count(a, sources), b.read_as("weight", b_storage, b_topology, may_turn=True)
    groups, (k, n) = b.extents[:-2], b.extents[-2:]
    if len(groups) != (offsets is not None):
        raise Error(f"weight has a batch of {groups}; it needs (groups,) with offsets, else none")
    if offsets:
        offsets.require("offsets", torch.int32, (groups[0] + 1,))
    gated, ungated = activation in GATES, activation.removesuffix("_gradient") in GATES
    width = n // 2 if gated else 2 * n if ungated else n
    out = Array((m, width), result_type(a.dtype, dtype), is_zeroed=zeroed and offsets is not None)
    if saved_input:
        saved_input.require("saved_input", out.dtype, out.shape)

    of_weights = [(groups, lib.BSK_PER_TENSOR), ((*groups, n), lib.BSK_PER_COL)]
    tiles = ((*groups, _scale_blocks(n), _scale_blocks(k)), lib.BSK_PER_128X128)
    b_spread = spread("weight_scale", b_scale, [*of_weights, tiles])
    of_tokens = [((), lib.BSK_PER_TENSOR), ((a.shape[0], 1), lib.BSK_PER_ROW)]
    if b_spread == lib.BSK_PER_128X128:
        if b.is_turned or not b_storage.endswith(" T"):
            raise Error("weight has block scales, so it must be stored as (..., out, in)")
        of_tokens = [((a.shape[0], _scale_blocks(k)), lib.BSK_PER_1X128)]
    params = {
        "a": a,
        "b": b,
        "out": out,
        "ragged": offsets and lib.BSK_RAGGED_M,
        "gathered": sources and lib.BSK_GATHERED_A,
        "a_scale": spread("x_scale", a_scale, of_tokens),
        "b_scale": b_spread,
        "bias": spread("bias", bias, of_weights[1:]),
        "bias_type": bias and element_type(bias.dtype),
        "activation": choice("activation", activation, _ALL),
        "second_output": keeps_input,
    }
    kept = replace(out, shape=(m, n)) if keeps_input else None
    return Call("matmul", params, {"out": out, "second_output": kept})


@operator("out")
def _grouped_outer(
    a: Array,
    b: Array,
    offsets: Array,
    sources: Array | None,
    out_storage: str,
    out_topology: Array | None,
) -> Call:
    """a[group].mT @ b[sources[group]] for each group: the gradient of the weights."""
    _token_count(b, sources)
    _token_count(a, None)
    if sources:
        sources.require("sources", torch.int32, a.shape[:1])
    offsets.require("offsets", torch.int32, offsets.shape[:1] or (1,))
    require_topology("the result", out_storage, out_topology)
    out = Array.holding((offsets.shape[0] - 1, a.shape[1], b.shape[1]), a.dtype, out_storage)
    params = {
        "a": a.read_as("a", transposed(DENSE)),
        "b": b,
        "out": out,
        "ragged": lib.BSK_RAGGED_K,
        "gathered": sources and lib.BSK_GATHERED_B,
    }
    return Call("matmul", params, {"out": out})


def input_gradient(
    d_sums: Tensor,
    weight: tuple[Tensor, str, Tensor | None],
    offsets: Tensor | None,
    activation: str = "none",
    saved_input: Tensor | None = None,
    zeroed: bool = False,
    step: Step = at_once,
) -> Tensor:
    """d_sums @ weight, and on through the activation that made the input."""
    if activation != "none":
        activation += "_gradient"
    stored = *uncompressed(*weight[:2], step), weight[2]
    rest = activation, False, saved_input, zeroed, None, None, None, None
    return step(_grouped_matmul)(d_sums, *stored, offsets, None, *rest)[0]


@_grouped_matmul.backward
def _grouped_gradients(call: Any, d_out: Tensor, d_kept: Tensor | None) -> Gradients:
    refuse_quantised(call)
    if call.saved_input is not None:
        raise Error("the gradient of an activation has no gradient")
    d_sums = before_activation(call, d_out, d_kept).to(call.a.dtype)
    weight = call.b, transposed(call.b_storage), call.b_topology
    offsets, rows = call.offsets, d_sums.shape[0]
    if offsets is None:
        offsets = torch.arange(2, dtype=torch.int32, device=d_sums.device) * rows
    gradients: Gradients = {}
    if "a" in call.needs:
        d_a = input_gradient(d_sums, weight, call.offsets, zeroed=True)
        if call.sources is not None:
            index = call.sources[:, None].expand_as(d_a), DENSE
            d_a = _scatter(d_a, DENSE, None, *index, DENSE, None, 0, -1, -1, *call.a.shape, "sum")
        gradients["a"] = d_a
    if "b" in call.needs:
        gradients["b"] = _grouped_outer(d_sums, call.a, offsets, call.sources, *weight[1:])
    if "bias" in call.needs:
        ones = d_sums.new_ones(rows, 8)  # rows of 16 bytes, which the fast kernels need
        sums = _grouped_outer(d_sums, ones, offsets, None, DENSE, None)
        gradients["bias"] = sums[..., 0]
    return gradients


def grouped_linear(
    x: Tensor,
    weight: Matrix,
    offsets: Tensor | None = None,
    *,
    sources: Tensor | None = None,
    bias: Tensor | None = None,
    activation: str = "none",
    x_scale: Tensor | None = None,
    weight_scale: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """activation(x @ weight[g].mT + bias[g]) for the rows from offsets[g] to offsets[g + 1].

    Rows outside all groups are 0. Without offsets there is one weight. With `sources`, row i is
    x[sources[i]]. Both are int32. The activation may also be "swiglu" or "geglu", with the gate's
    rows first in the weight. The scales may be those that `quantise` gives.
    """
    values, storage, topology = parts(weight)
    keeps_input = activation != "none" and torch.is_grad_enabled()
    rest = activation, keeps_input, None, True, bias, x_scale, weight_scale, dtype
    return _grouped_matmul(x, values, transposed(storage), topology, offsets, sources, *rest)[0]


@operator("out scales")
def _quantise(in_: Array, storage: str, tile_rows: int, dtype: torch.dtype) -> Call:
    in_ = in_.read_as("x", storage)
    *batch, rows, cols = in_.extents
    spread = choice("per", f"{tile_rows}x128", ("1x128", "128x128"))
    out = replace(in_.like(), dtype=dtype)
    shape = (*batch, rows if tile_rows == 1 else _scale_blocks(rows), _scale_blocks(cols))
    results: dict[str, Array | None] = {"out": out, "scales": Array(shape, torch.float32)}
    return Call("quantise", {"in": in_, "out": out, "spread": spread}, results)


def quantise(
    x: Tensor | Sparse, tile_rows: int, dtype: torch.dtype = torch.float8_e4m3fn
) -> tuple[Tensor | Sparse, Tensor]:
    """fp8, and a scale for each tile of 128 columns by 1 row (tokens) or 128 rows (weights)."""
    values, storage, _ = parts(x)
    out, scales = _quantise(values.detach(), storage, tile_rows, dtype)
    return like(x, out), scales
