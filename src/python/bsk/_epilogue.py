"""What plain and grouped products share: scales, a bias, activations and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._array import DENSE, Array, Shape, element_of
from ._library import Error

ACTIVATIONS = ("none", "relu", "gelu", "silu")
GATES = {"swiglu": "silu", "geglu": "gelu"}


def spread(name: str, vector: Array | None, options: Sequence[tuple[Shape, Any]]) -> Any:
    """The bsk_spread that a scale's or a bias's shape stands for."""
    if vector is None:
        return None
    if name != "bias":
        vector.require(name, torch.float32, vector.shape)
    for shape, value in options:
        if vector.shape == shape:
            return value
    shapes = " or ".join(str(shape) for shape, _ in options)
    raise Error(f"{name} has the shape {vector.shape}; it must have {shapes}")


def result_type(element: torch.dtype, asked: torch.dtype | None) -> torch.dtype:
    if asked is None and element.itemsize == 1:
        raise Error(f"the inputs are {element}; give the result's dtype")
    return asked or element


def refuse_quantised(call: Any, a_storage: str = DENSE) -> None:
    element = element_of(call.a.dtype, a_storage)
    if call.a_scale is not None or call.b_scale is not None or element.itemsize == 1:
        raise Error("a product with scales or 8-bit inputs has no gradient")


def before_activation(call: Any, d_out: Tensor, d_kept: Tensor | None) -> Tensor:
    """The gradient of the activation's input. The library has it only inside another product."""
    if call.activation == "none":
        gradient = d_out
    elif call.second_output is None:
        raise Error("the product did not keep its activation's input, so it has no gradient")
    elif call.activation in GATES:
        kind, (gate, up) = GATES[call.activation], call.second_output.chunk(2, -1)
        d_up = d_out * getattr(torch.nn.functional, kind)(gate)
        gradient = torch.cat([_derivative(kind, d_out * up, gate), d_up], -1)
    else:
        gradient = _derivative(call.activation, d_out, call.second_output)
    return gradient if d_kept is None else gradient + d_kept


def _derivative(activation: str, d_out: Tensor, x: Tensor) -> Tensor:
    if activation == "relu":
        return torch.ops.aten.threshold_backward(d_out, x, 0)
    return getattr(torch.ops.aten, f"{activation}_backward")(d_out, x)
