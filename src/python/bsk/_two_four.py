"""2:4 sparsity: pruning, compressing and decompressing."""

from __future__ import annotations

from torch import Tensor

from ._array import Array, compression_of, transposed
from ._launch import Call
from ._layout import Layout
from ._library import Error, choice
from ._operator import Step, at_once, operator
from ._sparse import Sparse, TwoFour, like, parts


@operator("out")
def _prune(in_: Array, storage: str, pruning: str) -> Call:
    in_ = in_.read_as("x", storage)
    params = {
        "in": in_,
        "out": in_.like(),
        "pruning": choice("pruning", pruning, ("strip", "tile")),
    }
    return Call("prune", params, {"out": in_.like()})


@operator("out")
def _compress(in_: Array, in_storage: str, out_storage: str) -> Call:
    in_ = in_.read_as("x", in_storage, may_turn=True)
    out = Array.holding(in_.extents, in_.dtype, out_storage)
    return Call("compress", {"in": in_, "out": out}, {"out": out})


@operator("out")
def _decompress(in_: Array, storage: str) -> Call:
    in_ = in_.read_as("x", storage)
    out = Array.holding(in_.extents, in_.element, storage.partition(" ")[0])
    return Call("decompress", {"in": in_, "out": out}, {"out": out})


def uncompressed(values: Tensor, storage: str, step: Step = at_once) -> tuple[Tensor, str]:
    """Any matrix in a form that a product can take in either orientation."""
    if not compression_of(storage):
        return values, storage
    plain = storage.partition(" ")[0]
    if storage.endswith(" T"):
        return step(_decompress)(values, transposed(storage)), transposed(plain)
    return step(_decompress)(values, storage), plain


def prune_two_four(x: Tensor | Sparse, *, pruning: str = "strip") -> Tensor | Sparse:
    """Zeros for the smaller half of each group. With "tile" the transpose is 2:4 as well."""
    values, storage, _ = parts(x)
    return like(x, _prune(values.detach(), storage, pruning))


def compress(x: Tensor | Sparse) -> TwoFour:
    """Keeps the larger half of each group along the rows. No gradient passes."""
    values, storage, _ = parts(x)
    layout = None
    if isinstance(x, Sparse):
        if not isinstance(x.pattern, Layout):
            raise Error("x has a topology; only an ordinary layout can be compressed")
        layout = x.pattern.transpose() if x.is_transposed else x.pattern
    rows, cols = (layout or values).shape[-2:]
    result = TwoFour(values, values.dtype, (int(rows), int(cols)), layout)
    result.values = _compress(values.detach(), storage, result.storage)
    return result


def decompress(x: TwoFour) -> Tensor | Sparse:
    values, _ = uncompressed(x.values, x.storage)
    if x.pattern is None:
        return values.mT if x.is_transposed else values
    return Sparse(values, x.pattern, x.is_transposed)
