"""Products in which each operand may be dense, block-sparse or 2:4."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._array import DENSE, Array, broadcast, element_of, layout_of, require_topology, transposed
from ._epilogue import ACTIVATIONS, before_activation, refuse_quantised, result_type, spread
from ._launch import Call
from ._library import Error, choice, element_type, lib
from ._move import without_padding
from ._operator import Gradients, operator
from ._rows import _reduce
from ._sparse import Matrix, Pattern, Sparse, parts, pattern_parts, wrap
from ._two_four import uncompressed


def _tokens(a: Array, b: Array, out: Array) -> tuple[str, str, str] | None:
    """Which extent counts the tokens, in the three products of a linear layer."""
    layouts = [layout_of(array.storage) for array in (a, b, out)]
    if any(layout and layout.is_dynamic for layout in layouts):
        return None  # their tiles are dealt for the planned extents
    if len(out.extents) == 2 and a.storage == out.storage == DENSE:
        return "m", "a", "out"
    if len(out.extents) == 2 and transposed(a.storage) == b.storage == DENSE:
        return "k", "a", "b"
    return None


@operator("out second_output?", casts="a b", unsaved="bias out")
def _matmul(
    a: Array,
    a_storage: str,
    a_topology: Array | None,
    b: Array,
    b_storage: str,
    b_topology: Array | None,
    out_storage: str,
    out_topology: Array | None,
    alpha: float,
    precision: str,
    dtype: torch.dtype | None,
    bias: Array | None,
    a_scale: Array | None,
    b_scale: Array | None,
    activation: str,
    keeps_input: bool,
) -> Call:
    a = a.read_as("a", a_storage, a_topology, may_turn=True)
    b = b.read_as("b", b_storage, b_topology, may_turn=True)
    require_topology("the result", out_storage, out_topology)
    (m, k), (b_rows, n) = a.extents[-2:], b.extents[-2:]
    if k != b_rows:
        raise Error(f"a is {m} x {k} and b is {b_rows} x {n}; they must be m x k and k x n")
    batch = broadcast(a.extents[:-2], b.extents[:-2])
    out = Array.holding((*batch, m, n), result_type(a.element, dtype), out_storage)
    spreads = [((), lib.BSK_PER_TENSOR), ((m, 1), lib.BSK_PER_ROW), ((n,), lib.BSK_PER_COL)]
    params = {
        "a": a,
        "b": b,
        "out": out,
        "precision": choice("precision", precision, ("full", "tf32", "fast_fp8")),
        "a_scale": spread("a_scale", a_scale, spreads[:2]),
        "b_scale": spread("b_scale", b_scale, spreads[::2]),
        "bias": spread("bias", bias, spreads),
        "bias_type": bias and element_type(bias.dtype),
        "activation": choice("activation", activation, ACTIVATIONS),
        "second_output": keeps_input,
    }
    results = {"out": out, "second_output": out if keeps_input else None}
    return Call("matmul", params, results, {"alpha": alpha}, tokens=_tokens(a, b, out))


def _flipped(matrix: tuple[Tensor, str, Tensor | None]) -> tuple[Tensor, str, Tensor | None]:
    return matrix[0], transposed(matrix[1]), matrix[2]


@_matmul.backward
def _matmul_gradients(call: Any, d_out: Tensor, d_kept: Tensor | None) -> Gradients:
    refuse_quantised(call, call.a_storage)
    where = call.out_storage, call.out_topology
    d_sums = before_activation(call, d_out, d_kept)
    gradients: Gradients = {}
    if "bias" in call.needs:
        per_col = len(call.bias.shape) == 1
        storage = transposed(call.out_storage) if per_col else call.out_storage
        sums = _reduce(d_sums, storage, call.out_topology, "sum", torch.float32)
        gradients["bias"] = sums.mT if per_col else sums

    element = element_of(call.a.dtype, call.a_storage)
    d = without_padding(d_sums.to(element), *where), *where
    plain = call.alpha, call.precision, None, None, None, None, "none", False
    if "a" in call.needs:
        b = *uncompressed(call.b, call.b_storage), call.b_topology
        gradients["a"] = _matmul(*d, *_flipped(b), call.a_storage, call.a_topology, *plain)[0]
    if "b" in call.needs:
        a = *uncompressed(call.a, call.a_storage), call.a_topology
        if call.b_storage.endswith(" T"):  # as a layer's weights are: write them as they are stored
            factors = *_flipped(d), *a, transposed(call.b_storage)
        else:
            factors = *_flipped(a), *d, call.b_storage
        gradients["b"] = _matmul(*factors, call.b_topology, *plain)[0]
    return gradients


def matmul(
    a: Matrix,
    b: Matrix,
    pattern: Pattern | None = None,
    *,
    bias: Tensor | None = None,
    activation: str = "none",
    alpha: float = 1.0,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    dtype: torch.dtype | None = None,
    precision: str = "full",
) -> Tensor | Sparse:
    """activation(alpha * a_scale * b_scale * a @ b + bias), on the blocks of `pattern` if given.

    The scales and the bias have the shape (), (m, 1) or (n,). The activation is "none", "relu",
    "gelu" or "silu", and the precision "full", "tf32" or "fast_fp8".
    """
    keeps_input = activation != "none" and torch.is_grad_enabled()
    rest = alpha, precision, dtype, bias, a_scale, b_scale, activation, keeps_input
    return wrap(_matmul(*parts(a), *parts(b), *pattern_parts(pattern), *rest)[0], pattern)


def linear(
    x: Tensor, weight: Matrix, bias: Tensor | None = None, *, activation: str = "none"
) -> Tensor:
    """activation(x @ weight.mT + bias), for x of shape (..., features)."""
    values, storage, topology = parts(weight)
    keeps_input = activation != "none" and torch.is_grad_enabled()
    rest = DENSE, None, 1.0, "full", None, bias, None, None, activation, keeps_input
    rows = x if x.ndim == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    y = _matmul(rows, DENSE, None, values, transposed(storage), topology, *rest)[0]
    return y if x.ndim == 2 else y.view(*x.shape[:-1], y.shape[-1])
